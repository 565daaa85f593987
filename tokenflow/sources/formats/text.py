"""Plain text: one document to a file, or documents between separators."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tokenflow.errors import DataError
from tokenflow.kernels import records
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.formats.helpers.blocks import block_of, blocks, whole
from tokenflow.sources.formats.helpers.streams import Stream, is_as_stored, open_text
from tokenflow.sources.formats.helpers.unicode import invalid_utf8, null_strings, strings
from tokenflow.sources.part import File, Part, Records

_ARCHIVES = re.compile(
    rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|.{257}ustar(\x0000|  \0)", re.S
)
_LIKE_JSON = re.compile(rb'(.{0,200}\n)?\{"')  # perhaps below a comment
_LIKE_UTF16 = re.compile(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}")


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    with open_text(part.file, reading.encoding) as stream:
        is_text = reading.encoding != "binary"
        if other := _other_format(stream, reading):
            yield from formats.module(other).read(part, reading, columns)
            return
        noted = Counter(_doubts(stream.head, reading) if is_text and not part.start else ())
        for texts in _texts(stream, part, reading, noted):
            if is_text:
                noted["invalid_utf8"] = int(invalid_utf8(texts.values, texts.offsets).sum())
            labels = _labels(texts, reading, columns)
            yield Records(texts, stream.stored.tell(), labels, noted=noted.copy())
            noted.clear()


def cut_tiny(content: bytes, reading: Reading) -> list[bytes] | None:
    if not is_as_stored(content) or formats.by_magic(content) or _ARCHIVES.match(content):
        return None
    if _doubts(content, reading):
        return None
    if not reading.separator:
        return [content]
    rows = content.split(reading.separator.encode(errors="surrogateescape"))
    return None if b"\r" in content else rows if rows[-1] else rows[:-1]


def read_tiny(
    files: Sequence[list[bytes]], reading: Reading, columns: Sequence[str]
) -> tuple[Records, Array]:
    block = block_of([row for rows in files for row in rows])
    texts = Ragged(block.data, np.append(0, block.ends))
    noted = Counter(invalid_utf8=int(invalid_utf8(texts.values, texts.offsets).sum()))
    labels = _labels(texts, reading, columns)
    return Records(texts, 0, labels, noted=noted), np.array(list(map(len, files)))


def _labels(texts: Ragged, reading: Reading, columns: Sequence[str]) -> dict[str, Any]:
    """The text is the only column, and it may be kept."""
    own = set(reading.keep_column) & {reading.text_column}
    return {name: strings(texts) if name in own else null_strings(len(texts)) for name in columns}


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, Any]:
    """None, unless the content is of another format."""
    with open_text(file, reading.encoding) as stream:
        name = _other_format(stream, reading)
    return formats.module(name).columns_of(file, reading, wanted) if name else {}


def _other_format(stream: Stream, reading: Reading) -> str | None:
    if reading.encoding != "binary" and (name := formats.by_magic(stream.head)):
        return name
    if reading.encoding != "binary" and _ARCHIVES.match(stream.head):
        raise DataError(f"{stream.stored.file.name} is an archive, and not text. Unpack it first.")
    # Chats may come from a pipe, say, whose name tells nothing.
    return "jsonl" if reading.chat and not reading.separator else None


def _texts(stream: Stream, part: Part, reading: Reading, noted: Counter[str]) -> Iterator[Ragged]:
    if not reading.separator:
        if not part.start:
            yield whole(stream, reading.max_record_size)
        return
    separator = reading.separator.encode(errors="surrogateescape")
    for block in blocks(stream, part, separator, reading.max_record_size):
        offsets = offsets_of(block.ends - block.starts)
        records.close_gaps(block.data, block.starts, offsets)
        noted["unseparated"] = int(block.alone and offsets[-1] > 1 << 20)
        yield Ragged(block.data, offsets)


def _doubts(head: bytes, reading: Reading) -> list[str]:
    separator = reading.separator or ""
    doubts = {
        "like_utf16": _LIKE_UTF16.match(head),
        "like_json": _LIKE_JSON.match(head)
        and f'"{reading.text_column}":' in head.decode("latin-1"),
        "like_separated": not separator and head.count(b"<|endoftext|>") > 1,
        "cr_alone": "\n" in separator and b"\n" not in head and b"\r" in head[:-1],
    }
    return [doubt for doubt, holds in doubts.items() if holds]
