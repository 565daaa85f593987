"""Reading one version of a file in a bucket, whatever is written there meanwhile."""

import io
from collections.abc import Callable
from datetime import datetime
from typing import IO, Any

from tokenflow.errors import DataError
from tokenflow.storage import buckets, faults

_STAMPS = ("ETag", "etag", "md5Hash", "blob_id", "generation", "mtime", "LastModified", "created")
_BLOCK_BYTES = 4 << 20  # s3fs would fetch 50 MB for any read: more than a task's whole range


def stamp_of(info: dict[str, Any]) -> str:
    """What tells a file's version, among all that fsspec says of it."""
    return next((str(info[key]) for key in _STAMPS if info.get(key)), "")


def version_of(location: str) -> tuple[int, str]:
    """The size and the stamp that a file has now."""
    info = buckets.ask(location, lambda system: system.info(location))
    return info["size"], stamp_of(info)


def encoding_of(info: dict[str, Any]) -> str | None:
    """How an object in Cloud Storage is packed, by its own account. Its size is the packed one."""
    return None if (encoding := info.get("contentEncoding")) == "identity" else encoding


class Pinned(io.RawIOBase):
    """The bytes as they are stored. `version` is a size and a stamp; by default, those of now."""

    def __init__(
        self,
        location: str,
        changed: Callable[[], Exception],
        version: tuple[int, str] | None = None,
    ) -> None:
        self._location, self._changed, self._position = location, changed, 0
        self._system = buckets.filesystem(location)
        self._service = buckets.service(location)
        if self._service == "s3":  # which asks for the ETag of its `details` in every request
            self._opened = self._system.open(location, "rb", cache_type="none")
        self._info = self._opened.details if self._service == "s3" else self._system.info(location)
        self._size: int
        self._size, self._stamp = version or (self._info["size"], stamp_of(self._info))
        self._check(self._info)

    def buffered(self) -> IO[bytes]:
        return io.BufferedReader(self, min(_BLOCK_BYTES, self._size + 1))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if start >= stop:
            return 0
        buffer[: stop - start] = self.fetch(start, stop)
        self._position = stop
        return stop - start

    def fetch(self, start: int, stop: int) -> bytes:
        try:
            data = self._request(start, stop)
        except Exception:
            self._check(self._system.info(self._location))  # a version that is gone fails too
            raise
        if not self._service:  # no request can name a version, so see that it is still there
            self._check(self._system.info(self._location))
        if len(data) == stop - start:
            return data
        if encoding := encoding_of(self._info):
            raise DataError(
                f"{self._location} has Content-Encoding: {encoding}, and its server does not "
                "send it as it is stored. Store it without that header."
            )
        raise ConnectionError("the server sent other bytes than were asked for")

    def _request(self, start: int, stop: int) -> bytes:
        if self._service == "s3":
            self._opened.seek(start)
            return self._opened.read(stop - start)
        if self._service != "gs":
            return self._system.cat_file(self._location, start=start, end=stop)
        system, headers = self._system, {"Range": f"bytes={start}-{stop - 1}"}
        if encoding_of(self._info):  # neither Google nor aiohttp may unpack it
            system = buckets.filesystem(self._location, session_kwargs={"auto_decompress": False})
            headers["Accept-Encoding"] = "gzip"
        url, generation = system.url(self._location), self._info.get("generation")
        return system.call("GET", url, headers=headers, generation=generation)[1]

    def _check(self, info: dict[str, Any]) -> None:
        # Some libraries spell a stamp in one way for a folder's files and in another for one file.
        stamps = [info[key] for key in _STAMPS if info.get(key)]
        stamps += [stamp.timestamp() for stamp in stamps if isinstance(stamp, datetime)]
        spellings = {str(stamp).strip('"') for stamp in stamps} or {self._stamp.strip('"')}
        if info["size"] != self._size or self._stamp.strip('"') not in spellings | {""}:
            raise self._changed()


class Patient(Pinned):
    """For readers that do not try again by themselves."""

    def fetch(self, start: int, stop: int) -> bytes:
        with buckets.reaching(self._location):
            return faults.patiently(lambda: Pinned.fetch(self, start, stop), self._location)
