"""The order of an epoch's rows: a function of the seed and the epoch, so it needs no table."""

import functools

import numpy as np
import xxhash

from tokenflow.ragged import Array, offsets_of

# A reader keeps the boundaries of the documents that are shuffled together. This shapes the order,
# so it may not depend on the machine.
GROUP_DOCUMENTS = 1 << 24
_AHEAD = 1 << 14  # places worked out at a time
_ROUNDS = 12  # fewer would leave some orders of a handful of rows likelier than others


class Order:
    """Shards are dealt into groups at random, and the rows of each group are permuted."""

    def __init__(self, first_rows: Array, documents: Array, key: str) -> None:
        """`first_rows` and `documents` say where each shard's rows begin, and what it holds."""
        shards = permuted(np.arange(len(documents)), len(documents), key)
        self._key, self._first_rows = key, first_rows[shards]
        self._first_places = offsets_of(np.diff(first_rows)[shards])
        # Groups of one size, lest the last be a single shard.
        total = int(documents.sum())
        size = -(-total // -(-total // GROUP_DOCUMENTS))
        groups = offsets_of(documents[shards]) // size
        firsts = np.flatnonzero(np.diff(groups[:-1], prepend=-1))
        self._groups = self._first_places[np.append(firsts, len(shards))]
        self._block = functools.lru_cache(2)(self._work_out)

    def rows(self, start: int, stop: int) -> Array:
        """The rows at these places of the epoch, or at those of them that exist."""
        blocks = [self._block(n) for n in range(start // _AHEAD, (stop - 1) // _AHEAD + 1)]
        rows = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return rows[start % _AHEAD :][: stop - start]

    def _work_out(self, block: int) -> Array:
        places = np.arange(block * _AHEAD, min((block + 1) * _AHEAD, self._groups[-1]))
        groups = self._groups.searchsorted(places, "right") - 1
        for group in np.unique(groups).tolist():
            (first, stop), own = self._groups[group : group + 2].tolist(), groups == group
            places[own] = first + permuted(
                places[own] - first, stop - first, f"{self._key} {group}"
            )
        shards = self._first_places.searchsorted(places, "right") - 1
        return self._first_rows[shards] + places - self._first_places[shards]


def permuted(numbers: Array, count: int, key: str) -> Array:
    """Where a random permutation of `range(count)` sends these numbers.

    A Feistel network permutes all numbers of so many bits. Any that it sends past the count go
    through it again (Black and Rogaway, 2002).
    """
    half = np.uint64(max(2, ((count - 1).bit_length() + 1) // 2))
    keys = [np.uint64(xxhash.xxh3_64_intdigest(key.encode(), seed)) for seed in range(_ROUNDS)]
    values, waiting = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(waiting):
        left, right = np.divmod(values[waiting], np.uint64(1) << half)
        for round_key in keys:
            mixed = (right + round_key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            left, right = right, left ^ mixed >> (np.uint64(64) - half)
        values[waiting] = left << half | right
        waiting = waiting[values[waiting] >= count]
    return values.astype(np.int64)
