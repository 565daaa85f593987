"""Files behind http(s) URLs."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tokenflow.errors import DataError
from tokenflow.sources.part import File

if TYPE_CHECKING:
    from requests import Response

_TIMEOUT_SECONDS = 60


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def public_name(location: str) -> str:
    """What messages and manifests call a location: a URL loses its password and its query."""
    if not is_url(location):
        return location
    try:
        url = urlsplit(location)
        _ = url.port  # this fails if a password was cut short, and so taken for a port
    except ValueError:
        raise DataError(
            "An input is not a valid URL. In a password, write / as %2F, ? as %3F and # as %23."
        ) from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def describe(url: str) -> tuple[int, str] | None:
    """The size and stamp of a file that can be read in ranges; None if it must be downloaded."""
    with _get(url, 0) as response:
        size = response.headers.get("Content-Range", "").rpartition("/")[2]
        if response.status_code != 206 or not size.isdigit() or not _stamp(response):
            return None
        return None if _is_encoded(response) else (int(size), _stamp(response))


def download(url: str) -> Iterator[bytes]:
    with _get(url, None) as response:
        yield from response.iter_content(1 << 20)


class Body(io.RawIOBase):
    """One request serves for as long as reading is sequential."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0
        self._response: Response | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if offset != self._position:
            self.close()
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        if self._response is None:
            self._response = response = _get(self._file.path, self._position)
            size = self._file.size
            sent = response.headers.get("Content-Range", "")
            as_asked = sent.startswith(f"bytes {self._position}-") and sent.endswith(f"/{size}")
            if not as_asked or _stamp(response) != self._file.stamp:
                raise self._file.changed()
        count = self._response.raw.readinto(buffer)
        if not count:
            raise ConnectionError("the server sent less than the whole file")
        self._position += count
        return count

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None


def _get(url: str, start: int | None) -> Response:
    import requests

    headers = {"Accept-Encoding": "identity"}
    if start is not None:
        headers["Range"] = f"bytes={start}-"
    try:
        response = requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    except requests.ConnectionError:  # its own message is long, and repeats any secret in the URL
        raise ConnectionError("the server cannot be reached") from None
    except ValueError:
        raise FileNotFoundError("it is not a valid URL") from None
    if not response.ok and response.status_code != 416:  # an empty file has no ranges
        response.close()
        answer = f"the server answered {response.status_code} {response.reason}"
        raise requests.HTTPError(answer, response=response)
    return response


def _stamp(response: Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified", "")


def _is_encoded(response: Response) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"
