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
        encoding, mark = _marked(stream.head) or (encoding, b"")
        if stream.plain:
            stored.hide(len(mark))
        else:
            stream.data.read(len(mark))
        stream = Stream(stream.data, stored, stream.head[len(mark) :])
        if encoding and encoding != "utf-8":
            stream = stream.replaced_by(_as_utf8(stream, encoding))
        yield stream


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


def is_as_stored(head: bytes) -> bool:
    """Whether a file that begins so needs no unpacking, and has no byte-order mark."""
    return not (codec_of(head) or _marked(head))


def _unpacked(stored: RetryingFile, sniff: bool = True) -> Stream:
    stream = Stream(stored, stored, stored.read(_HEAD_BYTES))
    stored.seek(0)
    codec = codec_of(stream.head) if sniff else None
    return stream.replaced_by(decompress(stored, codec)) if codec else stream


def _marked(head: bytes) -> tuple[str, bytes] | None:
    """The encoding that a byte-order mark names, and the mark."""
    if head[:4].isascii():  # which spares most jobs the import
        return None
    from charset_normalizer.utils import identify_sig_or_bom

    name, mark = identify_sig_or_bom(head)
    if name in ("utf_16", "utf_32"):
        return name.replace("_", "-") + ("-be" if mark.endswith(b"\xff") else "-le"), mark
    return ("utf-8", mark) if name == "utf_8" else None


def _as_utf8(stream: Stream, encoding: str) -> Iterator[bytes]:
    if encoding in ("utf-16", "utf-32"):  # with no mark, the order is that of Windows
        encoding += "-le"
    line = 1
    try:
        for text in codecs.iterdecode(stream.pieces(), encoding):
            yield text.encode()
            line += text.count("\n")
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
