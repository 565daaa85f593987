"""Noticing that an output has been replaced under its reader."""

import os
from collections.abc import Callable
from typing import TypeVar

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.shards.manifest import NAME, Manifest
from tokenflow.storage import pinned

T = TypeVar("T")


def changed(location: str) -> DataError:
    return DataError(
        f"The shards in {location} have changed since they were opened. Open them again."
    )


class Edition:
    """The shards that one manifest lists. More may be appended, but none may be replaced.

    A writer withdraws the manifest before it touches a shard. So check after reading.
    """

    def __init__(self, folder: str, manifest: Manifest) -> None:
        self._folder, self._shards = folder, manifest.shards
        self._location, self.is_local = storage.join(folder, NAME), not storage.is_remote(folder)
        self._seen: object = None

    def check(self) -> None:
        try:
            if (stamp := self._stamp()) == self._seen:
                return
            now = Manifest.from_json(storage.read(self._location), self._location)
        except FileNotFoundError:
            raise changed(self._folder) from None
        if now.shards[: len(self._shards)] != self._shards:
            raise changed(self._folder)
        self._seen = stamp

    def checking(self, opener: Callable[[int], T]) -> Callable[[int], T]:
        """Also if opening fails, since a replaced file would be taken for a damaged one."""

        def checked(number: int) -> T:
            try:
                return opener(number)
            finally:
                self.check()

        return checked

    def _stamp(self) -> object:
        if self.is_local:
            status = os.stat(self._location)  # noqa: PTH116 (for every read, a Path is slow)
            return status.st_ino, status.st_mtime_ns, status.st_size
        return pinned.version_of(self._location)
