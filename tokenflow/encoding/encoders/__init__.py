"""Rules for turning chunks into a vocabulary's ids. Each is a module with a `build` function."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import Vocabulary

# A row of uint32 ids for each chunk. Threads share one, so it keeps no state.
ChunkEncoder = Callable[[Ragged], Ragged]
Sampler = Callable[[Ragged, Array], Ragged]  # the same, given a uint64 seed for each chunk


def build(name: str, vocabulary: Vocabulary) -> ChunkEncoder:
    return import_module(f"{__name__}.{name}").build(vocabulary)


def build_sampler(name: str, vocabulary: Vocabulary, strength: float) -> Sampler:
    return import_module(f"{__name__}.{name}").build_sampler(vocabulary, strength)


def from_kernel(kernel: Callable[..., object], *tables: object) -> ChunkEncoder:
    """For a kernel that takes the chunks, these tables, and room for the ids and their ends."""

    def encode(chunks: Ragged) -> Ragged:
        ids = np.empty(len(chunks.flat), np.uint32)  # untouched memory is free
        ends = np.zeros(len(chunks) + 1, np.int64)
        kernel(chunks.values, chunks.offsets, *tables, ids, ends)
        return Ragged(ids, ends)

    return encode
