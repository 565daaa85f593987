"""The languages that parity balances: their names, and their parallel text."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Any

import xxhash

from tokenflow import sources
from tokenflow.console import readable_size
from tokenflow.errors import DataError, UsageError, suggest
from tokenflow.settings import Reading, TrainSettings
from tokenflow.sources.part import Ledger, Part

MOST_DEV_BYTES = 100_000_000  # for each language. They travel with the settings.


class _Texts(tuple[bytes, ...]):
    """What has been read already."""

    @property
    def checksum(self) -> str:
        return xxhash.xxh3_128_hexdigest(b"\xff".join(self))


def with_dev_read(settings: TrainSettings) -> TrainSettings:
    if not settings.dev:
        return settings
    reading = Reading(**settings.model_dump(include={"text_column", "separator", "encoding"}))
    dev = {name: _read(name, inputs, reading) for name, inputs in settings.dev.items()}
    return settings.model_copy(update={"dev": dev})


def _read(name: str, inputs: Any, reading: Reading) -> _Texts:
    if isinstance(inputs, _Texts):
        return inputs
    ledger, texts = Ledger(), []
    with tempfile.TemporaryDirectory() as folder:
        for file in sources.find(inputs, reading, folder).files:
            for documents in sources.read(Part(file, 0, file.size), reading, ledger):
                texts += documents.texts.to_bytes()
                if ledger.text_bytes > MOST_DEV_BYTES:
                    raise UsageError(
                        f"The dev text of {name} is over {readable_size(MOST_DEV_BYTES)}. "
                        "A thousand sentences are enough."
                    )
    sources.account(ledger, reading)
    if not texts:
        raise DataError(f"The dev input of {name} holds no text.")
    return _Texts(texts)


def names_of(inputs: Sequence[Any]) -> list[str]:
    """Inputs go by their files' names, or else by the first part in which their paths differ."""
    paths = [os.fspath(item) for item in inputs if isinstance(item, str | os.PathLike)]
    stems = [PurePath(path).name.partition(".")[0] for path in paths]
    for parts in (stems, *zip(*(re.split("[/.]", path) for path in paths), strict=False)):
        names = [re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-_") for name in parts]
        if len({name.lower() for name in names if name}) == len(inputs):
            return names
    raise UsageError(
        "Each input of parity is a language, and these cannot be told apart by name. "
        "Name the sources, in a config or a dict."
    )


def check(names: Collection[str], settings: TrainSettings) -> None:
    for flag, given in (("--dev", settings.dev), ("--ratio", settings.ratios)):
        if unknown := [name for name in given if name not in names]:
            raise UsageError(
                f"{flag} names {unknown[0]!r}, but the languages with text are {', '.join(names)}."
                f"{suggest(unknown[0], names)}"
            )
    if settings.dev and (lacking := [name for name in names if name not in settings.dev]):
        raise UsageError(f"Give the same dev text in every language: add --dev {lacking[0]}=PATH.")


def advice(names: Collection[str], settings: TrainSettings) -> str | None:
    if len(names) < 2:
        return "parity has only one language to serve. Give it an input or a source for each."
    if not (settings.dev or settings.ratios):
        return (
            "Without --dev or --ratio, parity gives each language the same bytes per token. "
            "That is unfair to scripts that need more bytes for the same words."
        )
    return None
