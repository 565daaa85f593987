"""Reading many tiny files as one batch. Alone, each would cost as much as 100 kB of text.

Whatever is at all unusual is left to its format's `read`, so the documents are the same.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.part import Part, Records
from tokenflow.sources.retrying import content_of

_MOST_BYTES, _MOST_FILES = 32 << 10, 256


class Run(NamedTuple):
    parts: Sequence[Part]
    records: Records
    sizes: Array  # the number of records in each Part


def runs(parts: Sequence[Part], reading: Reading, columns: Sequence[str]) -> Iterator[Run | Part]:
    """In order: the Parts that could be read together, and those that are still to be read."""
    is_simple = not (reading.chat or reading.has_rules or reading.dedup or reading.encoding)
    most = min(_MOST_BYTES, reading.max_record_size) if is_simple else -1

    def format_if_tiny(part: Part) -> str | None:
        file = part.file
        is_tiny = part.size == file.size <= most and not file.compressed
        return file.format if is_tiny and formats.FORMATS[file.format].joins else None

    for format, group in groupby(parts, format_if_tiny):
        alike = list(group)
        if not format or len(alike) == 1:
            yield from alike
            continue
        for start in range(0, len(alike), _MOST_FILES):
            yield from _read(alike[start : start + _MOST_FILES], format, reading, columns)


def _read(
    parts: list[Part], format: str, reading: Reading, columns: Sequence[str]
) -> Iterator[Run | Part]:
    reader, files = formats.module(format), [part.file for part in parts]
    each = storage.each if storage.is_remote(files[0].path) else map
    cut = [reader.cut_tiny(content, reading) for content in each(content_of, files)]
    for is_usual, group in groupby(zip(parts, cut, strict=True), lambda pair: pair[1] is not None):
        own, rows = zip(*group, strict=True)
        found = reader.read_tiny(rows, reading, columns) if is_usual else None
        yield from [Run(own, *found)] if found else own
