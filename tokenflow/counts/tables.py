"""Counts while a job runs, in memory or in its work folder, in buckets by a hash of the chunk."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import xxhash

from tokenflow import storage
from tokenflow.chunks.numbering import BLOCK, hashes
from tokenflow.counts.chunk_counts import ChunkCounts, CountsBuilder, check_alike
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.weighing import multiplied
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Splitting
from tokenflow.sources.part import Ledger
from tokenflow.storage import checked

# A table may fill this part of a worker's memory: when it doubles, it is briefly there twice.
_SHARE_OF_MEMORY = 1 / 4


@dataclass(frozen=True)
class CountTable:
    """A small reference to counts in a file: their int64 counts and offsets, then their text."""

    path: str
    start: int
    size: int
    rows: int
    checksum: str
    factor: int = 1  # by which the counts are multiplied as they are loaded

    def __len__(self) -> int:
        return self.rows

    def load(self, splitting: Splitting) -> ChunkCounts:
        data = storage.read_range(self.path, self.start, self.size)
        checked.verified(data, self.checksum, self.path)
        numbers = np.frombuffer(data, np.int64, 2 * self.rows + 1)
        text = np.frombuffer(data, np.uint8, offset=numbers.nbytes)
        counts = ChunkCounts(Ragged(text, numbers[self.rows :]), numbers[: self.rows], splitting)
        return multiplied(counts, self.factor)


Table = CountTable | ChunkCounts


def weighted(table: Table, factor: int) -> Table:
    if isinstance(table, CountTable):
        return replace(table, factor=factor)
    return multiplied(table, factor)


@dataclass(frozen=True)
class CountBucket:
    """The totals of one range of hashes."""

    number: int
    tables: Sequence[Table]  # narrower ranges, the lowest first
    histogram: CountHistogram
    splitting: Splitting
    ledger: Ledger  # the first bucket has that of the whole corpus
    source: tuple[int, str] | None = None  # its place and name, where sources are kept apart

    @staticmethod
    def joined(buckets: Iterable["CountBucket"], add_up: bool = True) -> "CountBucket":
        """One for all hashes. Unless they `add_up`, a chunk of two corpora is there twice."""
        buckets = sorted(buckets, key=lambda bucket: bucket.number)
        check_alike({f"counts number {n}": own.splitting for n, own in enumerate(buckets, 1)})
        tables = [table for bucket in buckets for table in bucket.tables]
        histogram = CountHistogram.sum(bucket.histogram for bucket in buckets)
        if add_up and len({bucket.number for bucket in buckets}) < len(buckets):
            total = ChunkCounts.sum([bucket.load() for bucket in buckets])
            tables, histogram = [total], CountHistogram.of(total)
        ledger = sum((bucket.ledger for bucket in buckets), Ledger())
        return CountBucket(0, tables, histogram, buckets[0].splitting, ledger)

    @staticmethod
    def by_source(buckets: Iterable["CountBucket"]) -> dict[str, "CountBucket"]:
        """One for each source that was kept apart, in order."""
        groups = defaultdict(list)
        for bucket in buckets:
            if bucket.source:
                groups[bucket.source].append(bucket)
        return {name: CountBucket.joined(groups[place, name]) for place, name in sorted(groups)}

    def pieces(self, cutoff: int = 1) -> Iterator[tuple[Ragged, Array]]:
        """The chunks that a cutoff leaves, and their counts, one table at a time."""
        for table in self.tables:
            piece = _loaded(table, self.splitting).cut(cutoff)
            yield piece.chunks, piece.counts

    def load(self, cutoff: int = 1) -> ChunkCounts:
        nothing = Ragged.from_bytes([]), np.empty(0, np.int64)
        chunks, counts = zip(nothing, *self.pieces(cutoff), strict=True)
        return ChunkCounts(
            Ragged.concatenate(chunks), np.concatenate(counts), self.splitting, cutoff
        )


def _loaded(table: Table, splitting: Splitting) -> ChunkCounts:
    return table.load(splitting) if isinstance(table, CountTable) else table


def _fetched(tables: Sequence[Table], splitting: Splitting, memory: int) -> Iterator[ChunkCounts]:
    """Each table, in order. In a bucket, the wait for an answer is most of a small one's cost."""
    sizes = [t.size for t in tables if isinstance(t, CountTable) and storage.is_remote(t.path)]
    load = partial(_loaded, splitting=splitting)
    together = int(_SHARE_OF_MEMORY * memory) // max(sizes) if sizes else 0
    if together < 2:
        return map(load, tables)
    groups = (tables[at : at + together] for at in range(0, len(tables), together))
    return chain.from_iterable(storage.each(load, group) for group in groups)


def bounded(blocks: Iterable[tuple[Ragged, Array]], memory: int) -> Iterator[ChunkCounts]:
    """Add up blocks of chunks, and begin anew whenever the sum would outgrow `memory`."""
    total = CountsBuilder()
    for chunks, counts in blocks:
        total.add(chunks, counts)
        if total.nbytes > _SHARE_OF_MEMORY * memory:
            yield total.to_counts(Splitting())
            total = CountsBuilder()
    yield total.to_counts(Splitting())


def summed(
    tables: Sequence[Table],
    splitting: Splitting,
    memory: int,
    on_progress: Callable[[], None],
    low: int = 0,
    high: int = 2**64 - 1,
) -> Iterator[ChunkCounts]:
    """Sum the chunks in a range of hashes, halving the range until they fit in `memory`."""
    total = CountsBuilder()
    for piece in (pieces := _fetched(tables, splitting, memory)):
        on_progress()
        if high - low < 2**64 - 1:
            found = hashes(piece.chunks)
            piece = piece.take(np.flatnonzero((found >= low) & (found <= high)))
        total.add(piece.chunks, piece.counts)
        if total.nbytes > _SHARE_OF_MEMORY * memory and len(total) > BLOCK:
            middle = int(np.median(hashes(total.to_counts(splitting).chunks[:BLOCK])))
            del total, piece, pieces
            yield from summed(tables, splitting, memory, on_progress, low, middle)
            yield from summed(tables, splitting, memory, on_progress, middle + 1, high)
            return
    yield total.to_counts(splitting)


def kept(pieces: Iterable[ChunkCounts], folder: str | None) -> list[Table]:
    """A table for each piece. Given a folder, they go in a new file that no retry will touch."""
    if not folder:
        return list(pieces)
    path = storage.join(folder, "tables", f"{uuid.uuid4().hex}.counts")
    tables: list[Table] = []
    with storage.creating(path) as draft, draft.open("wb") as file:
        for piece in pieces:
            start, digest = file.tell(), xxhash.xxh3_128()
            offsets = piece.chunks.offsets
            for array in (piece.counts, offsets - offsets[0], piece.chunks.flat):
                file.write(array.data)
                digest.update(array.data)
            tables.append(
                CountTable(path, start, file.tell() - start, len(piece), digest.hexdigest())
            )
    return tables


def into_buckets(counts: ChunkCounts, buckets: int) -> Iterable[ChunkCounts]:
    """A piece for each bucket. Each bucket is a range of hashes, the lowest first."""
    top = hashes(counts.chunks) >> np.uint64(32)
    homes = (top * np.uint64(buckets) >> np.uint64(32)).astype(np.uint16)
    order = np.argsort(homes, kind="stable")
    ends = np.cumsum(np.bincount(homes, minlength=buckets))
    return map(counts.take, np.split(order, ends[:-1]))
