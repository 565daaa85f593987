"""Common Crawl's WET files: WARC records (ISO 28500), each with the text of one page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tokenflow import spill
from tokenflow.errors import DataError
from tokenflow.kernels.records import PADDING
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers import names
from tokenflow.sources.formats.helpers.blocks import too_large
from tokenflow.sources.formats.helpers.streams import Stream, open_text
from tokenflow.sources.formats.helpers.unicode import invalid_utf8, strings
from tokenflow.sources.part import BATCH_BYTES, OWN_ID, File, Part, Records

_MAX_HEADER_BYTES = 1 << 20
_NAMES_OF_THE_URI = {OWN_ID, "id", "uri", "url"}
_ENDINGS = {ending * count for ending in (b"\r\n", b"\n") for count in range(3)}  # fewer at the end

_Header = dict[bytes, bytes]  # by names in lower case


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    if part.start:
        return
    if reading.chat:
        raise DataError(f"{part.file.name} holds pages of text, and no chats. Leave out --chat.")
    if names.loose(reading.text_column) != "text":
        raise DataError(
            f"{part.file.name}: {names.missing(reading.text_column, ['text'], reading)}"
        )
    with open_text(part.file, None) as stream:  # lengths count bytes, so none may be converted
        if stream.plain:
            stream = stream.replaced_by(stream.pieces())  # to read lines from a buffer
        pages: list[tuple[_Header, Array]] = []
        size = 0
        for header, text in _pages(stream, reading.max_record_size):
            pages.append((header, text))
            if (size := size + len(text) + 512) >= BATCH_BYTES:
                yield _records(pages, stream, columns)
                pages, size = [], 0
        if pages:
            yield _records(pages, stream, columns)


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, Any]:
    import pyarrow as pa

    return dict.fromkeys(["url", *filter(_field, wanted)], pa.large_string())


def _field(column: str) -> bytes | None:
    """The field of the header that a column stands for."""
    if (name := names.loose(column)) in _NAMES_OF_THE_URI:
        return b"warc-target-uri"
    return name.encode() if name.startswith(("warc-", "content-")) else None


def _pages(stream: Stream, limit: int) -> Iterator[tuple[_Header, Array]]:
    file, number = stream.stored.file, 0
    while line := stream.data.readline(_MAX_HEADER_BYTES):
        if not line.strip():
            continue
        number += 1
        if not line.removeprefix(b"\xef\xbb\xbf").startswith(b"WARC/"):
            raise DataError(
                f"{file.name}, record {number}: it does not begin with WARC/. The file is not WET, "
                "or is damaged, or its line ends or encoding were changed. Fetch it again."
            )
        header = _header(stream, f"{file.name}, record {number}")
        kind, length = header.get(b"warc-type", b"").lower(), int(header[b"content-length"])
        if kind not in (b"conversion", b"warcinfo"):
            raise DataError(
                f"{file.name} holds {kind.decode('latin-1')[:20]!r} records, as WARC and WAT files "
                "do, and not the text of pages. Use the crawl's WET files."
            )
        if length > limit:
            raise too_large(file, limit)
        new = spill.in_file if length > spill.MOST_IN_MEMORY else np.empty
        text = new(length, np.uint8)
        if stream.data.readinto(text) < length:
            raise DataError(f"{file.name} is cut short: record {number} lacks its end.")
        if stream.data.readline(2) + stream.data.readline(2) not in _ENDINGS:
            raise DataError(
                f"{file.name}, record {number}: it is not as long as its Content-Length says. "
                "The file is damaged, or its line ends or encoding were changed. Fetch it again."
            )
        if kind == b"conversion":
            yield header, text


def _header(stream: Stream, place: str) -> _Header:
    header, name, room = {b"": b""}, b"", _MAX_HEADER_BYTES
    while (line := stream.data.readline(room)) not in (b"\r\n", b"\n"):
        if not line:
            fault = "is cut short" if room else "is longer than 1 MiB"
            raise DataError(f"{place}: its header {fault}, or its lines do not end in CRLF.")
        room -= len(line)
        if line[0] in b" \t":  # a value may go on over several lines
            header[name] += b" " + line.strip()
        else:
            name, _, value = line.partition(b":")
            header[name := name.strip().lower()] = value.strip()
    length = header.get(b"content-length", b"")
    if not length.isdigit() or len(length) > 20:
        raise DataError(f"{place}: its header has no Content-Length. The file is damaged.")
    return header


def _records(pages: list[tuple[_Header, Array]], stream: Stream, columns: Sequence[str]) -> Records:
    headers, texts = zip(*pages, strict=True)
    values = spill.concatenate([*texts, np.zeros(PADDING, np.uint8)])
    rows = Ragged(values, offsets_of(list(map(len, texts))))
    noted = Counter(invalid_utf8=int(invalid_utf8(rows.values, rows.offsets).sum()))
    labels = {}
    for name in {OWN_ID, *columns}:
        if not (field := _field(name)):
            raise DataError(
                f"{stream.stored.file.name}: there is no column {name!r}; it has 'url', "
                "and headers such as 'WARC-Record-ID' and 'WARC-Date'."
            )
        brackets = b"<>" if field == b"warc-target-uri" else b""  # WARC 1.0 allows them
        found = [header.get(field, b"").strip(brackets) for header in headers]
        labels[name] = strings(Ragged.from_bytes(found), np.array([not v for v in found]))
    return Records(rows, stream.stored.tell(), labels, noted=noted)
