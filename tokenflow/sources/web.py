"""Files behind http(s) URLs, and those of the Hugging Face Hub."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from tokenflow.sources import places
from tokenflow.sources.part import File

if TYPE_CHECKING:
    from requests import Response

_TIMEOUT_SECONDS = 60
_HEAD_BYTES = 1 << 16
_SKIPPED_BYTES = 1 << 20  # fetching this much for nothing is quicker than a new request
_OPEN_REPLIES = 8  # the columns of a Parquet file are read in turns
_STORED_AT: dict[places.OnHub, str] = {}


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


@dataclass(eq=False)
class _Reply:
    response: Response
    position: int  # in the file, of the next byte that it will give

    def readinto(self, buffer: Any) -> int:
        if not (count := self.response.raw.readinto(buffer)):
            raise ConnectionError("the server sent less than the whole file")
        self.position += count
        return count


class Body(io.RawIOBase):
    """Servers limit requests, so one serves for as long as reading goes forward."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0
        self._head = b""  # which is read twice: first to tell the format
        self._replies: list[_Reply] = []  # the last used comes last

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        if known := self._head[self._position : self._position + len(buffer)]:
            count = len(known)
            buffer[:count] = known
        else:
            count = self._reply().readinto(buffer)
            if not self._position:
                self._head = bytes(buffer[: min(count, _HEAD_BYTES)])
        self._position += count
        return count

    def close(self) -> None:
        while self._replies:
            self._replies.pop().response.close()

    def _reply(self) -> _Reply:
        near = [r for r in self._replies if 0 <= self._position - r.position <= _SKIPPED_BYTES]
        if near:
            self._replies.remove(reply := max(near, key=lambda reply: reply.position))
        else:
            reply = self._ask()
        self._replies.append(reply)
        if len(self._replies) > _OPEN_REPLIES:
            self._replies.pop(0).response.close()
        while gap := self._position - reply.position:
            reply.readinto(bytearray(min(gap, _SKIPPED_BYTES)))
        return reply

    def _ask(self) -> _Reply:
        file, address = self._file, places.on_hub(self._file.path)
        start = self._position
        response = _get_from_hub(address, start) if address else _get(file.path, start)
        if response.status_code == 200:  # a server is free to send it all
            start, as_asked = 0, response.headers.get("Content-Length") == str(file.size)
        else:
            sent = response.headers.get("Content-Range", "")
            as_asked = sent.startswith(f"bytes {start}-") and sent.endswith(f"/{file.size}")
        if not as_asked or not (address or _stamp(response) == file.stamp):  # a commit is a version
            response.close()
            raise file.changed()
        return _Reply(response, start)


def _get_from_hub(address: places.OnHub, start: int) -> Response:
    """The Hub counts each request that it sends on to its storage, so remember where that is."""
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers

    if stored := _STORED_AT.get(address):
        with suppress(OSError):  # such an address expires
            return _get(stored, start)
    repository = address.repository.removeprefix("models/")
    url = f"{constants.ENDPOINT}/{repository}/resolve/{address.revision}{quote(address.path)}"
    response = _get(url, start, build_hf_headers())
    if urlsplit(response.url).netloc != urlsplit(url).netloc:
        _STORED_AT[address] = response.url
    return response


def _get(url: str, start: int | None, extra: Mapping[str, str] | None = None) -> Response:
    import requests

    headers = {"Accept-Encoding": "identity", **(extra or {})}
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
