"""Files on local disk or in a bucket. A location is a path or a URL, always as `str`."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import xxhash

from tokenflow.errors import UsageError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location = str | os.PathLike[str]


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: Location) -> str:
    """The spelling that means the same to a worker in another directory."""
    location = os.fspath(location).removeprefix("file://")
    return (
        location.rstrip("/") if is_remote(location) else str(Path(location).expanduser().absolute())
    )


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def filesystem(location: str) -> AbstractFileSystem:
    import fsspec

    scheme = location.partition("://")[0] if is_remote(location) else "file"
    try:
        return fsspec.filesystem(scheme)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {location}: {error}") from None


def open_binary(location: str) -> IO[bytes]:
    """Open for reading, with seeks and no decompression."""
    if is_remote(location):
        return filesystem(location).open(location, "rb")
    return Path(location).open("rb")


def read(location: str) -> bytes:
    with open_binary(location) as file:
        return file.read()


def exists(location: str) -> bool:
    return filesystem(location).exists(location) if is_remote(location) else Path(location).exists()


def is_folder(location: str) -> bool:
    return filesystem(location).isdir(location) if is_remote(location) else Path(location).is_dir()


def names_in(folder: str) -> list[str]:
    """What a folder holds directly, sorted; nothing if it does not exist."""
    try:
        paths = filesystem(folder).ls(folder, detail=False)
    except FileNotFoundError:
        return []
    return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)


@contextmanager
def creating(location: str) -> Iterator[Path]:
    """Yield a local path to fill. It appears at `location` whole, or not at all."""
    remote = is_remote(location)
    folder = Path(tempfile.gettempdir()) if remote else Path(location).parent
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".tokenflow-{uuid.uuid4().hex}.tmp"
    try:
        yield draft
        if remote:
            filesystem(location).put_file(str(draft), location)
        else:
            draft.replace(location)
    finally:
        draft.unlink(missing_ok=True)


def write(location: str, data: bytes) -> None:
    with creating(location) as draft:
        draft.write_bytes(data)


def move(source: str, target: str) -> None:
    """Rename within one file system, replacing `target`. In a bucket: copy, then delete."""
    if is_remote(source):
        filesystem(source).cp_file(source, target)
        filesystem(source).rm_file(source)
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)


def remove(location: str) -> None:
    """Delete a file, or a folder and all in it, if it exists."""
    with suppress(FileNotFoundError):
        if is_remote(location):
            filesystem(location).rm(location, recursive=True)
        elif Path(location).is_dir() and not Path(location).is_symlink():
            shutil.rmtree(location)
        else:
            Path(location).unlink()


def checksum(location: Location) -> str:
    """XXH3 with 128 bits, as `xxhsum -H2` prints it."""
    digest = xxhash.xxh3_128()
    with open_binary(os.fspath(location)) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
