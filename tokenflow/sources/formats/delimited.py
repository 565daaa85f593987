"""CSV and TSV, as programs and spreadsheets write them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tokenflow import spill
from tokenflow.console import plural
from tokenflow.errors import DataError
from tokenflow.kernels import delimited as kernel
from tokenflow.kernels.records import PADDING
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.formats.helpers import chat_rows, names
from tokenflow.sources.formats.helpers.blocks import too_large
from tokenflow.sources.formats.helpers.streams import Stream, open_text
from tokenflow.sources.formats.helpers.unicode import NOT_UTF8, invalid_utf8, strings
from tokenflow.sources.part import BATCH_BYTES, BadRecord, File, Part, Records

_MAX_TITLE_ROWS = 20
_MAX_FIELDS = 1 << 20
_COUNTS_HEADERS = [("text_chunk", "count"), ("str", "int")]
_FAULTS = {
    kernel.STRAY_QUOTE: 'text follows a closing quote; inside a field, a quote is written "".',
    kernel.OPEN_QUOTE: "a quote opens here and never closes; the file may be cut short.",
}


@dataclass(frozen=True)
class Rows:
    fields: Ragged  # of all rows, end to end
    firsts: Array
    widths: Array
    lines: Array
    faults: Array

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, chosen: slice | Array) -> Rows:
        arrays = self.firsts, self.widths, self.lines, self.faults
        return Rows(self.fields, *(array[chosen] for array in arrays))

    def cells(self, row: int) -> list[str]:
        first = int(self.firsts[row])
        cells = self.fields[first : first + int(self.widths[row])].to_bytes()
        return [cell.decode(errors="replace") for cell in cells]

    def without_blanks(self) -> Rows:
        """In a table of several columns, a line of spaces is no row."""
        kept = np.ones(len(self), bool)
        for row in np.flatnonzero((self.widths == 1) & (self.faults == 0)).tolist():
            kept[row] = bool(self.cells(row)[0].strip())
        return self[kept]

    def column(self, index: int, blank: Array | bool = False) -> Ragged:
        """One field of each row; empty where the row lacks it or is marked in `blank`."""
        # The field after the last is an empty one.
        absent = blank | (index >= self.widths)
        return self.fields.take(np.where(absent, len(self.fields) - 1, self.firsts + index))

    def problems(self, header: Header) -> dict[int, str]:
        """What is wrong with rows. Spreadsheets add and drop empty cells at the end, harmlessly."""
        width = len(header.cells)
        named = max(i + 1 for i, cell in enumerate(header.cells) if cell.strip())
        ends = self.fields.offsets[self.firsts + self.widths]
        spare = ends - self.fields.offsets[self.firsts + np.minimum(self.widths, width)]
        return {
            row: _FAULTS.get(self.faults[row])
            or f"the header has {plural(width, 'field')}, and this row has {self.widths[row]}."
            for row in np.flatnonzero(self.faults | spare | (self.widths < named)).tolist()
        }


@dataclass(frozen=True)
class Header:
    delimiter: int
    row: int
    cells: list[str]
    found: bool

    @property
    def spaced(self) -> bool:
        """Whether it was typed as `id, text`."""
        return all(cell.startswith(" ") for cell in self.cells[1:])


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    if part.start:  # a line break may lie inside quotes, so only the start is a safe place
        return
    with open_text(part.file, reading.encoding) as stream:
        start = stream.data.read(BATCH_BYTES)
        if not start.strip():
            return
        if not reading.text_column:  # a side file
            reading = reading.model_copy(update={"text_column": columns[0]})
        header = find_header(start, part.file, partial(_text_columns, reading))
        wanted = _text_columns(reading, header.cells) or [reading.text_column]
        if reading.chat and not header.found:
            raise DataError(f"{part.file.name}: {chat_rows.missing(header.cells, reading)}")
        texts = {name: _place(name, header, part, reading) for name in wanted}
        others = [_place(name, header, part, reading) for name in columns]
        noted = Counter(title=int(header.row > 0))
        for rows in rows_below(header, start, stream, reading.max_record_size):
            problems = rows.problems(header)
            for row in np.flatnonzero(rows.faults).tolist():
                if "\n" in "".join(rows.cells(row)).rstrip():  # it may have swallowed other rows
                    raise DataError(f"{part.file.name}, line {rows.lines[row]}: {problems[row]}")
            invalid = invalid_utf8(rows.fields.values, rows.fields.offsets)
            for text in texts.values():
                at = rows.firsts + np.minimum(text, rows.widths - 1)
                problems = dict.fromkeys(np.flatnonzero(invalid[at]).tolist(), NOT_UTF8) | problems
            bad = np.isin(np.arange(len(rows)), list(problems))
            yield Records(
                _chats(rows, texts, bad, reading) if reading.chat else rows.column(text, bad),
                stream.stored.tell(),
                {name: strings(rows.column(i)) for name, i in zip(columns, others, strict=True)},
                bad=[
                    BadRecord(part.file.name, f"line {rows.lines[row]}", reason)
                    for row, reason in sorted(problems.items())
                ],
                noted=noted,
                place=partial(_line, rows),
            )
            noted = Counter()


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, Any]:
    import pyarrow as pa

    def is_header(cells: list[str]) -> bool:
        return any(names.match(name, cells) for name in wanted)

    with open_text(file, reading.encoding) as stream:
        start = stream.data.read(BATCH_BYTES)
    finder = partial(_text_columns, reading) if reading.text_column else is_header
    cells = find_header(start, file, finder).cells if start.strip() else []
    return dict.fromkeys(cells, pa.large_string())


def _text_columns(reading: Reading, cells: list[str]) -> list[str]:
    if reading.chat:
        return chat_rows.columns(cells, reading)
    return [name] if (name := names.match(reading.text_column, cells)) else []


def _chats(rows: Rows, places: dict[str, int], bad: Array, reading: Reading) -> Ragged:
    cells = zip(*(rows.column(place, bad).to_bytes() for place in places.values()), strict=True)
    found = (dict(zip(places, map(bytes.decode, row), strict=True)) for row in cells)
    return Ragged.from_bytes(chat_rows.as_json(row, reading) * any(row.values()) for row in found)


def _line(rows: Rows, row: int) -> str:
    return f"line {rows.lines[row]}"


def holds_counts(file: File, reading: Reading) -> bool:
    """Whether the header is that of counts, unless the user named its chunks as the text."""
    if reading.text_column in dict(_COUNTS_HEADERS):
        return False
    with open_text(file, reading.encoding) as stream:
        return find_header(stream.head, file, counts_columns).found


def counts_columns(cells: list[str]) -> list[int]:
    """Which columns hold the chunk and the count; none unless this is a header of counts."""
    cells = [re.sub(r"[ -]", "_", names.loose(cell)) for cell in cells]
    known = (pair for pair in _COUNTS_HEADERS if all(cells.count(name) == 1 for name in pair))
    return [] if "text" in cells else [cells.index(name) for name in next(known, ())]


def find_header(start: bytes, file: File, is_header: Callable[[list[str]], object]) -> Header:
    """The first row that passes for the header, under any delimiter; or else the likeliest."""
    delimiters = b"\t,;|" if formats.extension(file.name)[0] == "tsv" else b",\t;|"
    tables = {
        delimiter: _split(start[: 1 << 18], delimiter, False, True, 1)[0][: _MAX_TITLE_ROWS + 1]
        for delimiter in delimiters
    }
    headers = []
    for delimiter, rows in tables.items():
        above = 0
        for row in range(len(rows)):
            cells = rows.cells(row)
            filled = sum(bool(cell.strip()) for cell in cells)
            # A title is narrower than its table. Without that rule a row of data might pass.
            apart = row > 0 and rows.lines[row] > rows.lines[row - 1] + 1
            if is_header(cells) and (above < filled or (above == 1 and apart)):
                headers.append(Header(delimiter, row, cells, True))
                break
            above = max(above, filled)
    widest = max(tables, key=lambda delimiter: tables[delimiter].widths[:1].sum())
    cells = tables[widest].cells(0) if len(tables[widest]) else []
    likeliest = Header(widest, 0, cells, False)
    return min(headers, key=lambda header: (header.row, -len(header.cells)), default=likeliest)


def rows_below(header: Header, start: bytes, stream: Stream, limit: int) -> Iterator[Rows]:
    """The rows of a stream of which `start` has been read."""
    data, line, skip = np.frombuffer(start, np.uint8), 1, header.row + 1
    while len(data):
        step = max(BATCH_BYTES, len(data) - BATCH_BYTES)
        more = (spill.in_file if len(data) > spill.MOST_IN_MEMORY else np.empty)(step, np.uint8)
        more = more[: stream.data.readinto(more)]
        rows, size, lines = _split(data, header.delimiter, header.spaced, not len(more), line)
        if size < 0:
            name = stream.stored.file.name
            raise DataError(f"{name}, line {line}: a row has more than {_MAX_FIELDS:,} fields.")
        longest = rows.fields.lengths.max() if size else len(data)
        if longest > limit or not (size or len(more)):
            raise too_large(stream.stored.file, limit)
        if len(rows) > skip:
            yield rows[skip:].without_blanks() if len(header.cells) > 1 else rows[skip:]
        is_long = len(data) - size + len(more) > spill.MOST_IN_MEMORY
        data = (spill.concatenate if is_long else np.concatenate)([data[size:], more])
        line, skip = line + lines, max(0, skip - len(rows))


def _split(
    data: bytes | Array, delimiter: int, spaced: bool, ended: bool, line: int
) -> tuple[Rows, int, int]:
    """Also the bytes and lines that the rows took. The bytes are -1 if the first is too wide."""
    text = spill.empty(len(data) + PADDING, np.uint8, data)
    offsets = np.zeros(min(len(data), _MAX_FIELDS) + 3, np.int64)
    rows = np.empty((len(offsets), 4), np.int64)
    source, offsets[-2] = read_only(np.frombuffer(data, np.uint8)), -1
    count, size, lines = kernel.split_fields(
        source, delimiter, spaced, ended, text, offsets[:-1], rows
    )
    if not count and offsets[-2] >= 0 and len(data) > _MAX_FIELDS:
        size = -1
    firsts, widths, row_lines, faults = rows[:count].T
    used = int(firsts[-1] + widths[-1]) if count else 0
    offsets[used + 1] = offsets[used]
    fields = Ragged(text, offsets[: used + 2])
    return Rows(fields, firsts, widths, row_lines + line, faults), size, lines


def _place(wanted: str, header: Header, part: Part, reading: Reading) -> int:
    name = names.match(wanted, header.cells)
    if name is None:
        hint = " If it is UTF-16, set --encoding." if "\0" in "".join(header.cells) else ""
        raise DataError(f"{part.file.name}: {names.missing(wanted, header.cells, reading)}{hint}")
    if header.cells.count(name) > 1:
        raise DataError(f"{part.file.name} has two columns named {name!r}. Rename one.")
    return header.cells.index(name)
