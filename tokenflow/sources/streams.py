"""A file's bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tokenflow import storage
from tokenflow.sources.part import File


@dataclass(frozen=True)
class Stream:
    data: IO[bytes]
    stored: IO[bytes]

    @property
    def plain(self) -> bool:
        return self.data is self.stored


@contextmanager
def open_text(file: File, encoding: str | None) -> Iterator[Stream]:
    with storage.open_binary(file.path) as stored:
        yield Stream(stored, stored)
