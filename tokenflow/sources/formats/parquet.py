"""Parquet. A Part holds the row groups that begin in its share of the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenflow.errors import DataError
from tokenflow.ragged import Ragged
from tokenflow.rules import syntax
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers.columns import Columns, parsing, types_in
from tokenflow.sources.formats.helpers.streams import open_seekable
from tokenflow.sources.part import BATCH_BYTES, File, Part, Records

_MAX_BATCH_ROWS = 1 << 16


def read(part: Part, reading: Reading, labels: Sequence[str]) -> Iterator[Records]:
    file = part.file
    with _open(file) as table:
        if _holds_counts(table):
            raise DataError(f"{file.name} holds counts, among files of text. Name it by itself.")
        columns = Columns(table.schema_arrow, file.name, reading, labels)
        textless = reading.model_copy(update={"text_column": ""})
        beside = Columns(table.schema_arrow, file.name, textless, labels)
        groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
        if sum(group.num_rows for group in groups) != table.metadata.num_rows:
            raise ValueError("its row groups do not add up")
        # Shares follow from sizes, and not from offsets that might point anywhere.
        ends = [0, *accumulate(max(1, group.total_byte_size) for group in groups)]
        spans = pairwise(file.size * end // max(1, ends[-1]) for end in ends)
        firsts = [0, *accumulate(group.num_rows for group in groups)]
        for index, (start, stop) in enumerate(spans):
            if not part.start <= start < part.stop:
                continue
            total, done, position = groups[index].num_rows, 0, start
            if (nulls := _ruled_out(table, index, beside, reading)) is not None:
                yield from _unread(total, nulls, stop)
                continue
            is_unread = _none_can_match(table, index, beside, reading)
            for batch in _batches(table, index, beside if is_unread else columns):
                before = partial(int, firsts[index] + done)
                done += len(batch)
                reached = start + (stop - start) * done // max(1, total)
                if is_unread:
                    yield Records(_blank(len(batch)), reached, beside.values(batch), unread=True)
                else:
                    yield from columns.records(batch, file, (position, reached), before)
                position = reached
            if done != total:
                raise ValueError(f"row group {index} has {done:,} rows, and claims {total:,}")


def _ruled_out(table: pq.ParquetFile, index: int, beside: Columns, reading: Reading) -> int | None:
    """If statistics prove that no row of a group meets --where, how many a null leaves open."""
    rows = table.metadata.row_group(index).num_rows
    if reading.join or not (reading.where and rows):  # a join looks at every row's key first
        return None
    from tokenflow.rules import bounds, conditions  # Arrow's compute functions are slow to import
    from tokenflow.sources.formats.helpers.statistics import bounds_in

    tested = syntax.columns_in(reading.where)
    known = bounds_in(table, index, {n: path for n, path in beside.labels.items() if n in tested})
    try:
        return bounds.open_rows(syntax.parse(reading.where), known, rows)
    except conditions.WrongTypeError:
        return None  # filtering reports it


def _unread(rows: int, nulls: int, reached: int) -> Iterator[Records]:
    for count, reason in (nulls, "filtered_on_null"), (rows - nulls, "filtered"):
        for done in range(0, count, _MAX_BATCH_ROWS):
            yield Records(_blank(min(count - done, _MAX_BATCH_ROWS)), reached, left_out=reason)


def _blank(rows: int) -> Ragged:
    return Ragged(np.empty(0, np.uint8), np.zeros(rows + 1))


def _none_can_match(table: pq.ParquetFile, index: int, beside: Columns, reading: Reading) -> bool:
    """Whether a row group fails --where by its small columns, so that its text can stay unread."""
    condition = syntax.part_on(reading.where, set(beside.labels))
    if not condition.terms:
        return False
    from tokenflow.rules import conditions

    # A test of the text might turn a null's open answer into a plain no, which is counted apart.
    tests_text = reading.text_column in syntax.columns_in(reading.where)
    try:
        answers = (
            conditions.judge(condition, beside.values(batch))
            for batch in _batches(table, index, beside)
        )
        return not any((true | open & tests_text).any() for true, open in answers)
    except conditions.WrongTypeError:
        return False  # filtering reports it, unless those rows are left out for another reason


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, pa.DataType]:
    with _open(file) as table:
        return types_in(table.schema_arrow)


def holds_counts(file: File, reading: Reading) -> bool:
    with _open(file) as table:
        return _holds_counts(table)


def stated_text_bytes(file: File, reading: Reading) -> float:
    """About the size of the text column before compression, by what the footer states."""
    with _open(file) as table:
        leaves = _leaves(table, Columns(table.schema_arrow, file.name, reading, ()).texts)
        groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
        # Asked about a damaged column, pyarrow aborts the process. Reading it first raises instead.
        if next(table.reader.iter_batches(1, [0], leaves, use_threads=False), None) is None:
            return 0
        text = sum(groups[0].column(i).total_uncompressed_size for i in leaves)
        return text / max(1, groups[0].total_byte_size) * sum(g.total_byte_size for g in groups)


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


def _batches(table: pq.ParquetFile, index: int, columns: Columns) -> Iterator[pa.RecordBatch]:
    group = table.metadata.row_group(index)
    # The footer understates texts that repeat, so batches begin small and grow by what is seen.
    rows = min(64, max(1, BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
    rows = rows if columns.texts else 1024
    leaves = _leaves(table, columns.paths)
    for batch in table.reader.iter_batches(rows, [index], leaves, use_threads=False):
        yield batch
        fitting = BATCH_BYTES * len(batch) // max(1, batch.get_total_buffer_size())
        rows = max(1, min(8 * rows, fitting, _MAX_BATCH_ROWS))
        table.reader.set_batch_size(rows)
