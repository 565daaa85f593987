"""Saved counts: Parquet with a `chunk` and a `count` column, or BatchBPE's CSV."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokenflow import storage
from tokenflow.chunks.numbering import hashes
from tokenflow.console import log
from tokenflow.counts import csv as counts_csv
from tokenflow.counts.chunk_counts import ChunkCounts, CountsBuilder
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.base import Positive, Settings
from tokenflow.settings.splitting import Splitting
from tokenflow.storage.arrow import to_arrow
from tokenflow.storage.versions import parse_versioned

FORMAT, VERSION = "tokenflow.counts", 1
ROWS_PER_GROUP = 1 << 19

_SCHEMA = pa.schema(
    [pa.field("chunk", pa.large_binary(), False), pa.field("count", pa.int64(), False)]
)


class _Header(Settings):
    splitting: Splitting
    cutoff: Positive


@dataclass(frozen=True)
class RowGroup:
    """Some rows of a Parquet file of counts, which a worker can read alone."""

    path: str
    number: int
    size: int  # in bytes, once decompressed

    def read(self) -> tuple[Ragged, Array]:
        with _parquet(self.path) as file:
            table = file.read_row_group(self.number, use_threads=False)
            table.validate(full=True)
            chunks, counts = (column.combine_chunks() for column in table.columns)
            return Ragged.from_arrow(chunks), np.from_dlpack(counts)


def survey(path: str) -> tuple[list[RowGroup], Splitting, int]:
    """A Parquet file's row groups, settings and cutoff."""
    with _parquet(path) as file:
        header = (file.schema_arrow.metadata or {}).get(FORMAT.encode(), b"null")
        saved = _Header.parse(parse_versioned(header, FORMAT, VERSION, path))
        if not file.schema_arrow.equals(_SCHEMA):
            raise UsageError("its columns must be chunk (large binary) and count (int64)")
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        if sum(group.num_rows for group in groups) != file.metadata.num_rows:
            raise UsageError("rows are missing")
        sizes = [group.total_byte_size for group in groups]
    return [RowGroup(path, *group) for group in enumerate(sizes)], saved.splitting, saved.cutoff


def is_parquet(path: str) -> bool:
    with storage.open_binary(path) as file:
        return file.read(4) == b"PAR1"


def holds_counts(path: str) -> bool:
    """Whether a file is sound enough to be known as counts."""
    try:
        return bool(survey(path)) if is_parquet(path) else counts_csv.is_counts_csv(path)
    except DataError:
        return False


def load(path: str) -> ChunkCounts:
    if not storage.exists(path) or storage.is_folder(path):
        raise DataError(f"There is no counts file at {path}.")
    if is_parquet(path):
        groups, splitting, cutoff = survey(path)
        return CountsBuilder.of(group.read() for group in groups).to_counts(splitting, cutoff)
    return read_csv(path)[0]


def read_csv(path: str, encoding: str | None = None) -> tuple[ChunkCounts, bool]:
    """The counts, and whether the file names their pattern."""
    chunks, counts, pattern = counts_csv.read(path, encoding)
    splitting = Splitting.parse({"pattern": pattern} if pattern else {}, path)
    return CountsBuilder.of([(chunks, counts)]).to_counts(splitting), bool(pattern)


def check_target(path: str, splitting: Splitting) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise UsageError(f"Counts are saved as .parquet or .csv, and {path} is neither.")
    if suffix == ".csv" and (others := sorted(set(splitting.to_saved()) - {"pattern"})):
        raise UsageError(f"A CSV file cannot record the setting {others[0]}. Save as .parquet.")


def save(path: str, pieces: Iterable[ChunkCounts], splitting: Splitting, cutoff: int) -> None:
    """Pieces are ranges of hashes, the lowest first. How they are cut leaves no trace."""
    check_target(path, splitting)
    groups = _in_groups(map(_in_order, pieces))
    if path.lower().endswith(".csv"):
        if cutoff > 1:
            log.warning("A CSV file cannot record its cutoff: add it to no other counts.")
        counts_csv.write(path, groups, splitting.pattern)
    else:
        with storage.creating(path) as draft:
            _write_parquet(draft, groups, splitting, cutoff)


def _write_parquet(
    path: Path, groups: Iterable[tuple[Ragged, Array]], splitting: Splitting, cutoff: int
) -> None:
    header = {"format": FORMAT, "version": VERSION, "splitting": splitting.to_saved()}
    schema = _SCHEMA.with_metadata({FORMAT: json.dumps(header | {"cutoff": cutoff})})
    with pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=["count"], write_page_checksum=True
    ) as writer:
        for chunks, counts in groups:
            writer.write_batch(pa.record_batch([chunks.to_arrow(), to_arrow(counts)], schema))


def _in_order(piece: ChunkCounts) -> ChunkCounts:
    keys = pa.record_batch([to_arrow(hashes(piece.chunks)), piece.chunks.to_arrow()], ["a", "b"])
    return piece.take(
        np.from_dlpack(pc.sort_indices(keys, [("a", "ascending"), ("b", "ascending")]))
    )


def _in_groups(pieces: Iterable[ChunkCounts]) -> Iterator[tuple[Ragged, Array]]:
    chunks, counts = Ragged.from_bytes([]), np.empty(0, np.int64)
    for piece in pieces:
        chunks, counts = Ragged.concatenate([chunks, piece.chunks]), np.append(counts, piece.counts)
        while len(counts) >= ROWS_PER_GROUP:
            yield chunks[:ROWS_PER_GROUP], counts[:ROWS_PER_GROUP]
            chunks, counts = chunks[ROWS_PER_GROUP:], counts[ROWS_PER_GROUP:]
    if len(counts):
        yield chunks, counts


@contextmanager
def _parquet(path: str) -> Iterator[pq.ParquetFile]:
    with storage.open_binary(path) as file:
        try:
            yield pq.ParquetFile(file, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError, UsageError) as error:
            reason = str(error).strip().rstrip(".")
            raise DataError(f"{path} is damaged: {reason}. Restore it or count again.") from None
