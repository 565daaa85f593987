"""Counts in Parquet, with a `chunk` and a `count` column."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenflow import storage
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.base import Positive, Settings
from tokenflow.settings.splitting import SavedSplitting, Splitting
from tokenflow.storage.arrow import to_arrow
from tokenflow.storage.versions import parse_versioned

FORMAT, VERSION = "tokenflow.counts", 1

_SCHEMA = pa.schema(
    [pa.field("chunk", pa.large_binary(), False), pa.field("count", pa.int64(), False)]
)


class _Header(Settings):
    splitting: SavedSplitting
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


def write(
    path: str, groups: Iterable[tuple[Ragged, Array]], splitting: Splitting, cutoff: int
) -> None:
    header = {"format": FORMAT, "version": VERSION, "splitting": splitting.to_saved()}
    schema = _SCHEMA.with_metadata({FORMAT: json.dumps(header | {"cutoff": cutoff})})
    options = {"compression": "zstd", "use_dictionary": ["count"], "write_page_checksum": True}
    with (
        storage.creating(path) as draft,
        draft.open("wb") as file,
        pq.ParquetWriter(file, schema, **options) as writer,
    ):
        for chunks, counts in groups:
            writer.write_batch(pa.record_batch([chunks.to_arrow(), to_arrow(counts)], schema))


@contextmanager
def _parquet(path: str) -> Iterator[pq.ParquetFile]:
    with storage.open_binary(path) as file:
        try:
            yield pq.ParquetFile(file, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError, UsageError) as error:
            reason = str(error).strip().rstrip(".")
            raise DataError(f"{path} is damaged: {reason}. Restore it or count again.") from None
