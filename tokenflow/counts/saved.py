"""Saved counts, in either kind of file. They come and go as blocks of chunks with their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenflow import storage
from tokenflow.chunks.numbering import hashes
from tokenflow.console import log
from tokenflow.counts import csv, parquet
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading, Splitting
from tokenflow.sources import formats, listing
from tokenflow.storage.arrow import to_arrow

ROWS_PER_GROUP = 1 << 19


@dataclass(frozen=True)
class Block:
    """Rows at hand, which are read as a RowGroup is."""

    chunks: Ragged
    counts: Array

    @property
    def size(self) -> int:
        return len(self.chunks.flat)

    def read(self) -> tuple[Ragged, Array]:
        return self.chunks, self.counts


@dataclass(frozen=True)
class Contents:
    blocks: Sequence[Block | parquet.RowGroup]  # in which a chunk may come more than once
    splitting: Splitting | None = None  # unless the file does not say
    cutoff: int = 1


def contents(path: str, encoding: str | None = None) -> Contents:
    if not storage.exists(path) or storage.is_folder(path):
        raise DataError(f"There is no counts file at {path}.")
    if parquet.is_parquet(path):
        return Contents(*parquet.survey(path))
    chunks, counts, pattern = csv.read(path, encoding)
    splitting = Splitting.parse({"pattern": pattern}, path) if pattern else None
    return Contents([Block(chunks, counts)], splitting)


def holds_counts(path: str) -> bool:
    """Whether a file is sound enough to be known as counts."""
    try:
        if parquet.is_parquet(path):
            return bool(parquet.survey(path))
        return formats.holds_counts(listing.one_file(path), Reading())
    except DataError:
        return False


def check_target(path: str, splitting: Splitting) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise UsageError(f"Counts are saved as .parquet or .csv, and {path} is neither.")
    if suffix == ".csv" and (others := sorted(set(splitting.to_saved()) - {"pattern"})):
        raise UsageError(f"A CSV file cannot record the setting {others[0]}. Save as .parquet.")


def save(
    path: str, pieces: Iterable[tuple[Ragged, Array]], splitting: Splitting, cutoff: int
) -> None:
    """Pieces are ranges of hashes, the lowest first. How they are cut leaves no trace."""
    check_target(path, splitting)
    if path.lower().endswith(".csv"):
        if cutoff > 1:
            log.warning("A CSV file cannot record its cutoff: add it to no other counts.")
        csv.write(path, _in_groups(pieces), splitting.pattern)
    else:
        parquet.write(path, _in_groups(pieces), splitting, cutoff)


def _in_groups(pieces: Iterable[tuple[Ragged, Array]]) -> Iterator[tuple[Ragged, Array]]:
    """Rows by rising hash, in groups of one size."""
    chunks, counts = Ragged.from_bytes([]), np.empty(0, np.int64)
    for more, numbers in pieces:
        keys = pa.record_batch([to_arrow(hashes(more)), more.to_arrow()], ["a", "b"])
        order: Array = np.from_dlpack(
            pc.sort_indices(keys, [("a", "ascending"), ("b", "ascending")])
        )
        chunks = Ragged.concatenate([chunks, more.take(order)])
        counts = np.append(counts, numbers[order])
        while len(counts) >= ROWS_PER_GROUP:
            yield chunks[:ROWS_PER_GROUP], counts[:ROWS_PER_GROUP]
            chunks, counts = chunks[ROWS_PER_GROUP:], counts[ROWS_PER_GROUP:]
    if len(counts):
        yield chunks, counts
