"""A file's bytes as they are stored, read again when the disk or the network fails for a moment."""

import errno
import io
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError, TokenflowError, UnreachableError
from tokenflow.sources import web
from tokenflow.sources.part import File

T = TypeVar("T")

RETRY_SECONDS = (0.2, 1, 3, 10)
_LASTING = {errno.ENOSPC, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}


def retrying(action: Callable[[], T], name: str) -> T:
    """Call `action`, which reads `name`, until it succeeds or there is no hope."""
    waits = iter(RETRY_SECONDS)
    while True:
        try:
            return action()
        except (TokenflowError, MemoryError):
            raise
        except Exception as error:  # every storage library has exceptions of its own
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if _is_lasting(error) or (wait := next(waits, None)) is None:
                kind = DataError if _is_lasting(error) else UnreachableError
                raise kind(f"Cannot read {name}: {reason.rstrip('.')}.") from None
            log.warning(f"Cannot read {name} ({reason}); trying again.")
            time.sleep(wait)


def _is_lasting(error: Exception) -> bool:
    kinds = FileNotFoundError | PermissionError | IsADirectoryError | ValueError | ImportError
    return isinstance(error, kinds) or getattr(error, "errno", None) in _LASTING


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
                return action(self._opened)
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
    if web.is_url(file.path):
        return web.Body(file)
    if storage.is_remote(file.path):  # some buckets would read 50 MB ahead of every seek
        return storage.filesystem(file.path).open(file.path, "rb", block_size=4 << 20)
    opened = storage.open_binary(file.path)
    if opened.seek(0, io.SEEK_END) != file.size:
        opened.close()
        raise file.changed()
    return opened
