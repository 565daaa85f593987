"""Rules for turning chunks into a vocabulary's ids. Each is a module with a `build` function."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from tokenflow.errors import UsageError, suggest

if TYPE_CHECKING:
    from tokenflow.ragged import Ragged
    from tokenflow.vocabulary import Vocabulary

GENERAL = ("longest", "fewest", "ungreedy2", "ungreedy3")  # these run any vocabulary
NAMES = ("merges", *GENERAL)

# A row of uint32 ids for each chunk. Threads share one, so it keeps no state.
Encoder = Callable[["Ragged"], "Ragged"]


def check(name: str) -> str:
    if name not in NAMES:
        raise UsageError(f"Unknown encoder {name!r}: use {', '.join(NAMES)}.{suggest(name, NAMES)}")
    return name


def own(vocabulary: Vocabulary) -> str:
    """The rule that uses all that the vocabulary knows."""
    return "merges" if len(vocabulary.merges) else "viterbi" if vocabulary.scores else "longest"


def build(name: str, vocabulary: Vocabulary) -> Encoder:
    return import_module(f"{__name__}.{name}").build(vocabulary)
