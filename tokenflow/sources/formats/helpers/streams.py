"""A file's content: decompressed, and as UTF-8 if it is text in another encoding."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tokenflow.errors import DataError
from tokenflow.sources.formats.helpers.compression import codec_of, decompress
from tokenflow.sources.part import File
from tokenflow.sources.retrying import RetryingFile

_HEAD_BYTES = 4096
_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class Stream:
    data: Any  # a binary file, whose reads fall short only at its end
    stored: RetryingFile
    head: bytes  # how `data` begins

    @property
    def plain(self) -> bool:
        """Whether reading can begin in the middle."""
        return self.data is self.stored

    def pieces(self) -> Iterator[bytes]:
        return iter(lambda: self.data.read(1 << 18), b"")

    def replaced_by(self, pieces: Iterator[Any]) -> "Stream":
        joined = io.BufferedReader(_Joined(pieces), _HEAD_BYTES)
        return Stream(joined, self.stored, joined.peek(_HEAD_BYTES))


@contextmanager
def open_text(file: File, encoding: str | None) -> Iterator[Stream]:
    """A byte-order mark is dropped, and overrules any `encoding` but binary."""
    with RetryingFile(file) as stored:
        binary = encoding == "binary"
        stream = _unpacked(stored, sniff=file.compressed or not binary)
        if file.compressed and stream.plain and file.size:
            raise DataError(
                f"{file.name} is not compressed as its name says. Rename it, unless it is damaged."
            )
        if file.compressed and not file.size:
            raise DataError(f"{file.name} is cut short: it is empty.")
        if binary:
            yield stream
            return
        mark = next((mark for mark in _MARKS if stream.head.startswith(mark)), b"")
        if stream.plain:
            stored.hide(len(mark))
        else:
            stream.data.read(len(mark))
        stream = Stream(stream.data, stored, stream.head[len(mark) :])
        encoding = _MARKS.get(mark, encoding)
        if encoding in (None, "utf-8"):
            yield stream
        else:
            yield stream.replaced_by(_transcode(stream, str(encoding)))


@contextmanager
def open_seekable(file: File) -> Iterator[Any]:
    """For formats that compress themselves. One compressed again is unpacked to disk."""
    with RetryingFile(file) as stored:
        stream = _unpacked(stored)
        if stream.plain:
            yield stored
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream.data, copy)
            copy.seek(0)
            yield copy


def _unpacked(stored: RetryingFile, sniff: bool = True) -> Stream:
    stream = Stream(stored, stored, stored.read(_HEAD_BYTES))
    stored.seek(0)
    codec = codec_of(stream.head) if sniff else None
    return stream.replaced_by(decompress(stored, codec)) if codec else stream


def _transcode(stream: Stream, encoding: str) -> Iterator[bytes]:
    if encoding in ("utf-16", "utf-32"):  # with no mark, the order is that of Windows
        encoding += "-le"
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for piece in stream.pieces():
            text = decoder.decode(piece).encode()
            line += text.count(b"\n")
            yield text
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise DataError(
            f"{stream.stored.file.name}, line {line}: this is not {encoding}. "
            "The file is damaged, or needs another --encoding."
        ) from None


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[Any]) -> None:
        self._pieces, self._piece = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)
        while room:
            if not self._piece:
                if (piece := next(self._pieces, None)) is None:
                    break
                self._piece = memoryview(piece)
            count = min(len(room), len(self._piece))
            room[:count] = self._piece[:count]
            room, self._piece = room[count:], self._piece[count:]
        return len(buffer) - len(room)
