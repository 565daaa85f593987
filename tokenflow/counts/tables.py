"""Counts on disk while a job runs, shared out among buckets by a hash of the chunk."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash

from tokenflow import storage
from tokenflow.chunks.numbering import hashes
from tokenflow.counts.chunk_counts import ChunkCounts
from tokenflow.errors import DataError
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting


@dataclass(frozen=True)
class CountTable:
    """A small reference to counts in a file: their int64 counts and offsets, then their text."""

    path: str
    start: int
    size: int
    rows: int
    checksum: int

    def load(self, splitting: Splitting) -> ChunkCounts:
        data = storage.read_range(self.path, self.start, self.size)
        if xxhash.xxh3_64_intdigest(data) != self.checksum:
            raise DataError(f"{self.path} is damaged. Remove its folder, and run the job again.")
        numbers = np.frombuffer(data, np.int64, 2 * self.rows + 1)
        text = np.frombuffer(data, np.uint8, offset=numbers.nbytes)
        return ChunkCounts(Ragged(text, numbers[self.rows :]), numbers[: self.rows], splitting)


def spill(pieces: Iterable[ChunkCounts], folder: str) -> list[CountTable]:
    """Write a table for each piece, in a new file that no retry of the work will touch."""
    path = storage.join(folder, f"{uuid.uuid4().hex}.counts")
    tables = []
    with storage.creating(path) as draft, draft.open("wb") as file:
        for piece in pieces:
            start, digest = file.tell(), xxhash.xxh3_64()
            offsets = piece.chunks.offsets
            for array in (piece.counts, offsets - offsets[0], piece.chunks.flat):
                file.write(array.data)
                digest.update(array.data)
            tables.append(
                CountTable(path, start, file.tell() - start, len(piece), digest.intdigest())
            )
    return tables


def into_buckets(counts: ChunkCounts, buckets: int) -> Iterable[ChunkCounts]:
    """A piece for each bucket. Each bucket is a range of hashes, the lowest first."""
    top = hashes(counts.chunks) >> np.uint64(32)
    homes = (top * np.uint64(buckets) >> np.uint64(32)).astype(np.uint16)
    order = np.argsort(homes, kind="stable")
    ends = np.cumsum(np.bincount(homes, minlength=buckets))
    return map(counts.take, np.split(order, ends[:-1]))
