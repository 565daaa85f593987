"""Parquet. A Part holds the row groups that begin in its share of the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import pyarrow.parquet as pq

from tokenflow.errors import DataError
from tokenflow.settings import Reading
from tokenflow.sources.blocks import too_large
from tokenflow.sources.columns import Columns, parsing
from tokenflow.sources.part import BATCH_BYTES, File, Part, Records
from tokenflow.sources.streams import open_seekable

_MAX_BATCH_ROWS = 1 << 16


def read(part: Part, reading: Reading, labels: Sequence[str]) -> Iterator[Records]:
    file = part.file
    with _open(file) as table:
        if _holds_counts(table):
            raise DataError(f"{file.name} holds counts, among files of text. Name it by itself.")
        columns = Columns(table.schema_arrow, file.name, reading, labels)
        groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
        if sum(group.num_rows for group in groups) != table.metadata.num_rows:
            raise ValueError("its row groups do not add up")
        # Shares follow from sizes, and not from offsets that might point anywhere.
        ends = [0, *accumulate(max(1, group.total_byte_size) for group in groups)]
        spans = pairwise(file.size * end // max(1, ends[-1]) for end in ends)
        for index, (start, stop) in enumerate(spans):
            if part.start <= start < part.stop:
                yield from _read_group(table, index, columns, file, reading, start, stop)


def holds_counts(file: File) -> bool:
    with _open(file) as table:
        return _holds_counts(table)


def column_bytes(file: File, reading: Reading) -> int:
    """The size of the text column before compression, as the footer states it."""
    with _open(file) as table:
        columns = Columns(table.schema_arrow, file.name, reading, ())
        return sum(_text_size(table, index, columns) for index in range(table.num_row_groups))


@contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    with open_seekable(file) as data, parsing(file, "Parquet"):
        # With a buffer, a column is read page by page and not a row group at a time.
        yield pq.ParquetFile(
            data, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True
        )


def _holds_counts(table: pq.ParquetFile) -> bool:
    return b"tokenflow.counts" in (table.metadata.metadata or {})


def _leaves(table: pq.ParquetFile, paths: Sequence[tuple[str, ...]]) -> list[int]:
    leaves = enumerate(table.reader.column_paths)
    return [i for i, leaf in leaves if any(tuple(leaf[: len(path)]) == path for path in paths)]


def _text_size(table: pq.ParquetFile, index: int, columns: Columns) -> int:
    group = table.metadata.row_group(index)
    return sum(group.column(i).total_uncompressed_size for i in _leaves(table, [columns.text]))


def _read_group(
    table: pq.ParquetFile,
    index: int,
    columns: Columns,
    file: File,
    reading: Reading,
    start: int,
    stop: int,
) -> Iterator[Records]:
    total, done = table.metadata.row_group(index).num_rows, 0
    row_bytes = max(1, _text_size(table, index, columns) // max(1, total))
    if row_bytes > reading.max_record_size + 4096:
        raise too_large(file, reading.max_record_size)
    # The footer understates texts that repeat, so batches begin small and grow by what is seen.
    rows = min(64, max(1, BATCH_BYTES // row_bytes))
    leaves = _leaves(table, columns.paths)
    for batch in table.reader.iter_batches(rows, [index], leaves, use_threads=False):
        if done + len(batch) > total:
            break
        ends = (start + (stop - start) * count // total for count in (done, done + len(batch)))
        yield from columns.records(batch, file, (next(ends), next(ends)))
        done += len(batch)
        seen = max(row_bytes, batch.get_total_buffer_size() // max(1, len(batch)))
        rows = max(1, min(8 * rows, BATCH_BYTES // seen, _MAX_BATCH_ROWS))
        table.reader.set_batch_size(rows)
    else:
        if done == total:
            return
    raise ValueError(f"row group {index} does not have the {total:,} rows that it claims")
