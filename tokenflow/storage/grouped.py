"""A file of rows of 64-bit words in numbered groups, of which a reader fetches only some.

It begins with a pair of words for each group and one more: where the group starts, in bytes, and
its XXH3. Words are little-endian.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.ragged import Array, offsets_of

_ENTRY = 16


@dataclass(frozen=True)
class Grouped:
    path: str
    size: int
    checksum: str

    @staticmethod
    def of(rows: Array, counts: Sequence[int] | Array, path: str) -> "Grouped":
        """`counts` holds the number of rows in each group."""
        rows, bounds = np.ascontiguousarray(rows, "<u8"), offsets_of(counts)
        head = np.zeros((len(bounds), 2), "<u8")
        head[:, 0] = head.nbytes + bounds * 8 * rows.shape[1]
        groups = (rows[a:b].data for a, b in pairwise(bounds.tolist()))
        head[:-1, 1] = list(map(xxhash.xxh3_64_intdigest, groups))
        with storage.creating(path) as draft:
            with draft.open("wb") as file:
                file.writelines([head.data, rows.data])
            return Grouped(path, head.nbytes + rows.nbytes, storage.checksum(draft))

    def entries(self, groups: range) -> Array:
        """Those of these groups and of the next, for `read`."""
        size = _ENTRY * (len(groups) + 1)
        head = storage.read_range(self.path, _ENTRY * groups.start, size)
        entries = np.frombuffer(head[:size].ljust(size, b"\xff"), "<u8").reshape(-1, 2)
        if entries[-1, 0] > self.size or (entries[:-1, 0] > entries[1:, 0]).any():
            raise self._damaged()
        return entries

    def read(self, entries: Array) -> Array:
        """The words of the groups that have these entries."""
        start, stop = int(entries[0, 0]), int(entries[-1, 0])
        data = memoryview(
            storage.read_range(self.path, start, stop - start) if stop > start else b""
        )
        for (a, checksum), (b, _) in pairwise(entries.tolist()):
            if xxhash.xxh3_64_intdigest(data[a - start : b - start]) != checksum:
                raise self._damaged()
        return np.frombuffer(data, "<u8")

    def _damaged(self) -> DataError:
        return DataError(f"{self.path} is damaged. Run the job again, with --overwrite if need be.")
