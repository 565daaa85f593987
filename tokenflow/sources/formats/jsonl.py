"""JSON Lines, a JSON array, or JSON objects spread over many lines each."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.errors import DataError
from tokenflow.kernels import json as kernel
from tokenflow.ragged import Array, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers import names
from tokenflow.sources.formats.helpers.blocks import Block, block_of, blocks
from tokenflow.sources.formats.helpers.json_values import (
    NOT_JSON,
    extract_labels,
    extract_rows,
    extract_texts,
    types_of_keys,
)
from tokenflow.sources.formats.helpers.streams import Stream, open_text
from tokenflow.sources.formats.helpers.unicode import strings
from tokenflow.sources.part import BadRecord, File, Part, Records, without_empty_rows

if TYPE_CHECKING:
    import pyarrow as pa

_ARRAY = re.compile(rb"\s*\[(?![^\n]*\]\s*\n\s*[\[{])")  # and not a first line that is one
_SPREAD_OBJECT = re.compile(rb'\s*\{\s*\n\s*"')
_ENDS_IN_CR = re.compile(rb'\}[ \t]*\r[ \t\r]*(\{\s*"|$)')
_STRIDE = 32 << 20
_SEARCHED_BYTES = 64_000_000  # for a key that few records have


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    with open_text(part.file, reading.encoding) as stream:
        found, is_array, by_line = _blocks(stream, part, reading)
        line = 1
        for block in found:
            if reading.chat or not reading.text_column:
                texts = extract_rows(block, reading)
            else:
                texts = extract_texts(block, reading, bare=is_array)
            if texts.problems and part.start:
                line = 1 + _lines_before(part.file, block.position + int(block.starts[0]))
            lines = line + (
                np.arange(len(block.starts) + 1) if by_line else _lines(block, is_array)
            )
            line = int(lines[-1])
            bad = [
                BadRecord(part.file.name, f"line {lines[row]}", reason)
                for row, reason in texts.problems.items()
            ]
            if not by_line and (broken := [r for r in bad if r.reason.startswith(NOT_JSON)]):
                raise DataError(str(broken[0]))  # it may have swallowed its neighbours
            kept = np.flatnonzero(texts.kinds != kernel.BLANK)
            yield Records(
                without_empty_rows(texts.rows, kept),
                stream.stored.tell(),
                _labels(block, kept, columns, reading),
                nulls=int((texts.kinds == kernel.NULL).sum()),
                bad=bad,
                noted=texts.noted,
                place=functools.partial(_place, part, block, kept, lines),
            )


def cut_tiny(content: bytes, reading: Reading) -> list[bytes] | None:
    if _SPREAD_OBJECT.match(content):
        return [content]
    return content.removesuffix(b"\n").split(b"\n") if content.startswith(b'{"') else None


def read_tiny(
    files: Sequence[list[bytes]], reading: Reading, columns: Sequence[str]
) -> tuple[Records, Array] | None:
    block = block_of([row for rows in files for row in rows], b"\n")
    if (texts := extract_texts(block, reading, bare=False)).problems:
        return None
    kept = np.flatnonzero(texts.kinds != kernel.BLANK)
    labels, nulls = _labels(block, kept, columns, reading), int((texts.kinds == kernel.NULL).sum())
    records = Records(without_empty_rows(texts.rows, kept), 0, labels, nulls, noted=texts.noted)
    return records, np.diff(kept.searchsorted(offsets_of(list(map(len, files)))))


def _labels(
    block: Block, kept: Array, columns: Sequence[str], reading: Reading
) -> dict[str, pa.Array]:
    found = {name: extract_labels(block, name, reading) for name in columns}
    return {
        name: strings(without_empty_rows(own.rows, kept), own.kinds[kept] > kernel.LITERAL)
        for name, own in found.items()
    }


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, pa.DataType]:
    """Those of the first records, and of the first that have each of the `wanted` keys."""
    types: dict[str, pa.DataType] = {}
    with open_text(file, reading.encoding) as stream:
        for block in _blocks(stream, Part(file, 0, file.size), reading)[0]:
            types = types_of_keys(block, [n for n in wanted if not names.match(n, types)]) | types
            if all(names.match(n, types) for n in wanted) or block.position > _SEARCHED_BYTES:
                break
    return types


def _blocks(stream: Stream, part: Part, reading: Reading) -> tuple[Iterator[Block], bool, bool]:
    """Also whether the file is an array, and whether each record is a line."""
    if b"\0" in stream.head[:4]:
        raise DataError(f"{part.file.name} is not JSON in UTF-8. For UTF-16, set --encoding.")
    if b"\n" not in stream.head and _ENDS_IN_CR.search(stream.head):
        stream = stream.replaced_by(piece.replace(b"\r", b"\n") for piece in stream.pieces())
    is_array = bool(_ARRAY.match(stream.head))
    by_line = not is_array and not _SPREAD_OBJECT.match(stream.head)
    if not by_line:
        stream = stream.replaced_by(_marked(stream, is_array))
    separator = b"\n" if by_line else bytes([kernel.RECORD_END])
    return blocks(stream, part, separator, reading.max_record_size), is_array, by_line


def _place(part: Part, block: Block, kept: Array, lines: Array, row: int) -> str:
    first = block.position + int(block.starts[0])
    line = 1 + _lines_before(part.file, first) + kept[row] if part.start else lines[kept[row]]
    return f"line {line}"


def _marked(stream: Stream, is_array: bool) -> Iterator[Array]:
    state = np.zeros(3, np.int64)
    for piece in stream.pieces():
        data = np.frombuffer(piece, np.uint8).copy()
        kernel.mark_records(data, is_array, state)
        yield data
    if state.any():
        name = stream.stored.file.name
        raise DataError(f"{name} is cut short or damaged: its brackets or quotes do not close.")


def _lines(block: Block, is_array: bool) -> Array:
    """How many lines of the block precede each record's first character, and the block's end."""
    breaks = np.flatnonzero(block.data[: block.ends[-1]] == ord("\n"))
    firsts = np.append(block.starts, block.ends[-1])
    kernel.skip_spaces(block.data, firsts, block.ends)
    marks = 0 if is_array else np.arange(len(firsts))  # which stand in for line feeds
    return np.searchsorted(breaks, firsts) + marks


def _lines_before(file: File, position: int) -> int:
    """Counted only for bad records, and in strides so that later Parts can reuse the counts."""
    starts = range(0, position, _STRIDE)
    return sum(_lines_in(file, start, min(_STRIDE, position - start)) for start in starts)


@functools.lru_cache(1 << 16)
def _lines_in(file: File, start: int, size: int) -> int:
    with open_text(file, None) as stream:
        stream.data.seek(start)
        return stream.data.read(size).count(b"\n")
