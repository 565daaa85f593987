"""A file's bytes as they are stored, read again when the disk or the network fails for a moment."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from tokenflow import storage
from tokenflow.errors import DataError, TokenflowError, UnreachableError
from tokenflow.sources import places, web
from tokenflow.sources.part import File
from tokenflow.storage import faults, pinned

T = TypeVar("T")


def retrying(action: Callable[[], T], name: str) -> T:
    """Call `action`, which reads the input `name`. Only a lasting fault is the input's."""
    try:
        return faults.patiently(action, name)
    except (TokenflowError, MemoryError):
        raise
    except Exception as error:
        failure = f"Cannot read {name}: {faults.reason(error)}."
        if faults.is_lasting(error):
            raise DataError(failure) from None
        raise UnreachableError(f"{failure} Run the same command later to resume.") from None


def content_of(file: File) -> bytes:
    """All of a small file. On a disk, that takes a quarter of a RetryingFile's time."""
    if not storage.is_remote(file.path):
        with suppress(OSError), io.FileIO(file.path) as opened:
            content = opened.read(file.size)
            _check_local(file, opened)
            if len(content) == file.size:
                return content
    with RetryingFile(file) as stored:
        return stored.read()


class RetryingFile(io.RawIOBase):
    """Reads give all that was asked for, unless the file ends."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._opened: IO[bytes] | None = None
        self._origin = self._position = 0

    def hide(self, count: int) -> None:
        """Start again, as if the first `count` bytes were not there."""
        self._origin = self._position = count

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._origin, self._position, self.file.size)[whence]
        return self._position - self._origin

    def read(self, size: int = -1) -> bytes:
        # Sizes found in a damaged file must not become allocations.
        left = max(0, self.file.size - self._position)
        size = left if size < 0 else min(size, left)
        pieces = []
        while size:
            pieces.append(piece := self._attempt(lambda opened, size=size: opened.read(size)))
            size -= self._advance(len(piece))
        return b"".join(pieces)

    def readinto(self, buffer: Any) -> int:
        wanted = room = memoryview(buffer)[: max(0, self.file.size - self._position)]
        while room:
            count = self._attempt(lambda opened, room=room: opened.readinto(room))
            room = room[self._advance(count) :]
        return len(wanted)

    def close(self) -> None:
        self._drop()
        super().close()

    def _advance(self, count: int) -> int:
        if not count:
            raise self.file.changed()
        self._position += count
        return count

    def _attempt(self, action: Callable[..., T]) -> T:
        def attempt() -> T:
            try:
                if self._opened is None:
                    self._opened = _open(self.file)
                self._opened.seek(self._position)
                result = action(self._opened)
                if not storage.is_remote(self.file.path):
                    _check_local(self.file, self._opened)
                return result
            except Exception:
                self._drop()
                raise

        if self._position < 0:
            raise DataError(f"{self.file.name} is damaged: it points outside itself.")
        return retrying(attempt, self.file.name)

    def _drop(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            with suppress(OSError):
                opened.close()


def _open(file: File) -> Any:
    if places.is_url(file.path) or places.on_hub(file.path):
        return web.Body(file)
    if storage.is_remote(file.path):
        return pinned.Pinned(file.path, file.changed, (file.size, _stored_stamp(file))).buffered()
    return storage.open_binary(file.path)


def _check_local(file: File, opened: IO[bytes]) -> None:
    """After a read, since a write changes the file's time before its bytes."""
    status = os.fstat(opened.fileno())
    if status.st_size != file.size or _stored_stamp(file) not in ("", str(status.st_mtime_ns)):
        raise file.changed()


def _stored_stamp(file: File) -> str:
    """A staged file's stamp is its hash, which names it. Its storage knows nothing of that."""
    return "" if len(file.stamp) == 32 and f"/input-{file.stamp}" in file.path else file.stamp
