"""Texts and keys as 128-bit hashes. Among a trillion, the odds that two collide are 1 in 10^15."""

from itertools import pairwise

import numpy as np
import xxhash

from tokenflow.ragged import Array, Ragged, read_only

BYTES_EACH = 32  # of a table, for each digest that it has room for


def digests(rows: Ragged) -> Array:
    """XXH3 of each row's bytes, as two words."""
    data, bounds = rows.values.data, pairwise(rows.offsets.tolist())
    joined = b"".join([xxhash.xxh3_128_digest(data[start:stop]) for start, stop in bounds])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


class DigestTable:
    """Numbers digests from zero as they are added, and remembers the first number of each."""

    def __init__(self, room: int) -> None:
        self._slots, self._added = np.zeros((room + room // 3 + 1, 3), np.uint64), 0

    def add(self, digests: Array) -> Array:
        """The number of an earlier one that equals each; -1 where it is new."""
        self._added += len(digests)
        return self._probe(digests, self._added - len(digests))

    def find(self, digests: Array) -> Array:
        return self._probe(digests, -1)

    def _probe(self, digests: Array, first: int) -> Array:
        from tokenflow.kernels.digests import probe

        found = np.empty(len(digests), np.int64)
        probe(self._slots, read_only(digests), first, found)
        return found
