"""Counts in BatchBPE's CSV layout: a header, `chunk,count` rows, and last `PATTERN,0`."""

import csv
import re
from collections.abc import Iterable

import numpy as np

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import patterns
from tokenflow.settings.base import parse_count
from tokenflow.sources import listing
from tokenflow.sources.formats import delimited
from tokenflow.sources.formats.helpers.streams import open_text
from tokenflow.sources.formats.helpers.unicode import NOT_UTF8, invalid_utf8
from tokenflow.sources.part import BATCH_BYTES, File

_MAX_ROW_BYTES = 2_000_000_000


def read(location: str, encoding: str | None = None) -> tuple[Ragged, Array, str | None]:
    """Chunks, which may repeat; their counts; and the pattern, if the file names one."""
    file = listing.one_file(location)
    chunks, counts = [Ragged.from_bytes([])], [np.empty(0, np.int64)]
    with open_text(file, encoding) as stream:
        start = stream.data.read(BATCH_BYTES)
        header = delimited.find_header(start, file, delimited.counts_columns)
        if not header.found:
            raise DataError(f"{file.name} is not a counts CSV: its header is not text_chunk,count.")
        chunk, count = delimited.counts_columns(header.cells)
        for rows in delimited.rows_below(header, start, stream, _MAX_ROW_BYTES):
            offsets = rows.fields.offsets
            rows = rows[
                (offsets[rows.firsts + rows.widths] > offsets[rows.firsts]) | (rows.faults > 0)
            ]
            problems = rows.problems(header)
            if not problems:
                invalid = invalid_utf8(rows.fields.values, offsets)[rows.firsts + chunk]
                problems = dict.fromkeys(np.flatnonzero(invalid).tolist(), NOT_UTF8)
            if problems:
                row = min(problems)
                raise DataError(f"{file.name}, line {rows.lines[row]}: {problems[row]}")
            chunks.append(rows.column(chunk))
            counts.append(_numbers(rows.column(count), rows.lines, file))
            if (empty := chunks[-1].lengths == 0).any():
                raise DataError(
                    f"{file.name}, line {rows.lines[empty][0]}: the chunk is empty. "
                    "The program that saved the file may have trimmed its spaces."
                )
    all_chunks, all_counts = Ragged.concatenate(chunks), np.concatenate(counts)
    pattern = _pattern(all_chunks.take(np.flatnonzero(all_counts == 0)), file)
    if len(all_counts) > 2 and all_chunks[-1].tobytes().strip().lower() in (b"total", b"sum"):
        *others, last = all_counts.tolist()
        if last == sum(others):
            raise DataError(f"{file.name}: the last row is a total, and not a chunk. Remove it.")
    kept = np.flatnonzero(all_counts)
    return all_chunks.take(kept), all_counts[kept], pattern


def write(path: storage.Location, pieces: Iterable[tuple[Ragged, Array]], pattern: str) -> None:
    """`pattern` is a regex, or the name of one."""
    pattern = patterns.canonical(pattern)
    regex = patterns.BATCHBPE_GPT4 if pattern == "gpt4" else patterns.as_regex(pattern)
    with (
        storage.creating(storage.absolute(path)) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        # No text holds a surrogate. Without an escape character, Python 3.10 refuses NUL.
        writer = csv.writer(file, escapechar="\ud800")
        writer.writerow(["text_chunk", "count"])
        try:
            for chunks, counts in pieces:
                writer.writerows(
                    zip(map(bytes.decode, chunks.to_bytes()), counts.tolist(), strict=True)
                )
        except UnicodeDecodeError:
            raise UsageError(
                "A CSV file cannot hold these counts, since some chunks are not UTF-8. "
                "Save them as .parquet, or name the text's --encoding."
            ) from None
        writer.writerow([regex, 0])


def _numbers(cells: Ragged, lines: Array, file: File) -> Array:
    lengths, numbers = cells.lengths, np.zeros(len(cells), np.int64)
    odd = (lengths == 0) | (lengths > 18)
    for place in range(min(18, lengths.max(initial=0))):
        rows = np.flatnonzero(lengths > place)
        digits = cells.values[cells.offsets[rows] + place] - np.uint8(ord("0"))
        numbers[rows] = numbers[rows] * 10 + digits
        odd[rows] |= digits > 9
    for row in np.flatnonzero(odd).tolist():
        cell = cells[row].tobytes()[:40].decode(errors="replace")
        try:
            if re.fullmatch(r"\s*\d{1,3}\.\d{3}\s*", cell):  # thousands, or decimals?
                raise ValueError
            numbers[row] = parse_count(re.sub("[\xa0\u202f]", " ", cell))
        except (ValueError, OverflowError):
            raise DataError(
                f"{file.name}, line {lines[row]}: {cell!r} is not a count. Write digits only."
            ) from None
    return numbers


def _pattern(uncounted: Ragged, file: File) -> str | None:
    """The pattern is the row counted zero times, wherever sorting has put it."""
    rows = [row.decode() for row in uncounted.to_bytes()]
    regexes = {row for row in rows if row in patterns.NAMED or re.search(r"[\\[+*|].", row)}
    regexes = regexes or {row for row in rows[-1:] if not row.strip().isalnum()}
    try:
        found = {patterns.canonical(regex) for regex in regexes}
    except ValueError as error:
        raise DataError(f"{file.name}: the pattern in its last row is wrong: {error}.") from None
    if len(found) > 1:
        raise DataError(f"{file.name} names more than one pattern, in rows whose count is 0.")
    if not found:
        log.warning(f"{file.name} lacks the last row, which names the pattern. Is it cut short?")
    return found.pop() if found else None
