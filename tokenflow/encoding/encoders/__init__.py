"""Rules for turning chunks into a vocabulary's ids. Each is a module with a `build` function."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenflow.ragged import Array, Ragged
    from tokenflow.vocabulary import Vocabulary

# A row of uint32 ids for each chunk. Threads share one, so it keeps no state.
ChunkEncoder = Callable[["Ragged"], "Ragged"]
Sampler = Callable[["Ragged", "Array"], "Ragged"]  # the same, given a uint64 seed for each chunk


def build(name: str, vocabulary: Vocabulary) -> ChunkEncoder:
    return import_module(f"{__name__}.{name}").build(vocabulary)


def build_sampler(name: str, vocabulary: Vocabulary, strength: float) -> Sampler:
    return import_module(f"{__name__}.{name}").build_sampler(vocabulary, strength)
