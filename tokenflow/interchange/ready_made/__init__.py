"""The vocabularies that come with the package. A name keeps its ids for good."""

from pathlib import Path

from tokenflow.errors import UsageError, suggest

PREFIX = "tokenflow:"
FOLDER = Path(__file__).parent
NAMES = ("tokenflow:english-32k", "tokenflow:code-32k", "tokenflow:multilingual-64k")


def path(name: str) -> str:
    if name not in NAMES:
        raise UsageError(
            f"There is no ready-made vocabulary {name!r}: use {', '.join(NAMES)}."
            f"{suggest(name, NAMES)}"
        )
    return str(FOLDER / f"{name.removeprefix(PREFIX)}.json")
