"""Files on local disk or in a bucket. A location is a path or a URL, always as `str`."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import xxhash

from tokenflow.errors import DataError, UsageError
from tokenflow.storage import buckets, pinned

Location = str | os.PathLike[str]
T = TypeVar("T")
R = TypeVar("R")


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: Location) -> str:
    """The spelling that means the same to a worker in another directory."""
    if not isinstance(location, str | os.PathLike):
        raise UsageError(f"Name one file or folder, not a {type(location).__name__}.")
    location = os.fspath(location).removeprefix("file://")
    if not location:  # as from a shell variable that is not set
        raise UsageError("A location's name is empty. For the working directory, write a dot.")
    return (
        location.rstrip("/") if is_remote(location) else str(Path(location).expanduser().absolute())
    )


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def open_binary(location: str) -> IO[bytes]:
    """Open for reading, with seeks and no decompression."""
    if is_remote(location):
        changed = partial(DataError, f"{location} changed while it was read. Try again.")
        return buckets.ask(location, lambda _: pinned.Patient(location, changed)).buffered()
    return Path(location).open("rb")


def read(location: str) -> bytes:
    if is_remote(location):
        return buckets.ask(location, lambda system: system.cat_file(location))
    return Path(location).read_bytes()


def read_range(location: str, start: int, size: int) -> bytes:
    """From a bucket, in one request that fetches nothing more."""
    if is_remote(location) and size:
        return buckets.ask(
            location, lambda system: system.cat_file(location, start=start, end=start + size)
        )
    with open_binary(location) as file:
        file.seek(start)
        return file.read(size)


def exists(location: str) -> bool:
    return _kind(location) is not None if is_remote(location) else Path(location).exists()


def size(location: str) -> int:
    if is_remote(location):
        return buckets.ask(location, lambda system: system.size(location))
    return Path(location).stat().st_size


def is_folder(location: str) -> bool:
    return _kind(location) == "directory" if is_remote(location) else Path(location).is_dir()


def check_output_folder(output: str) -> None:
    if exists(folder := absolute(output)) and not is_folder(folder):
        raise UsageError(f"{output} is a file. The output is a folder.")


def _kind(location: str) -> str | None:
    # fsspec's own `exists` and `isdir` say no when the truth is that they could not ask.
    with suppress(FileNotFoundError):
        return buckets.ask(location, lambda system: system.info(location))["type"]
    return None


def names_in(folder: str) -> list[str]:
    """What a folder holds directly, sorted; nothing if it does not exist."""
    with suppress(FileNotFoundError):
        if not is_remote(folder):
            return sorted(path.name for path in Path(folder).iterdir())
        listed = buckets.ask(folder, lambda system: system.ls(folder, detail=False))
        paths = {path.rstrip("/") for path in listed}
        # A console's "Create folder" leaves an empty object under the folder's own name.
        paths.discard(buckets.filesystem(folder)._strip_protocol(folder).rstrip("/"))
        return sorted(path.rpartition("/")[2] for path in paths)
    return []


@contextmanager
def creating(location: str) -> Iterator[Path]:
    """Yield a local path to fill. It appears at `location` whole, or not at all."""
    buckets.check_writable(location)
    remote = is_remote(location)
    folder = Path(tempfile.gettempdir()) if remote else Path(location).parent
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".tokenflow-{uuid.uuid4().hex}.tmp"
    try:
        yield draft
        if remote:
            buckets.upload(draft, location)
        else:
            draft.replace(location)
    finally:
        draft.unlink(missing_ok=True)


def write(location: str, data: bytes) -> None:
    with creating(location) as draft:
        draft.write_bytes(data)


def move(source: str, target: str) -> None:
    """Replace `target`: by renaming on one disk, and elsewhere by copying and then deleting."""
    if is_remote(source) and source.partition("://")[0] == target.partition("://")[0]:
        buckets.copy(source, target)
        _delete(source)
    elif is_remote(source) or is_remote(target) or not _renamed(Path(source), Path(target)):
        with open_binary(source) as old, creating(target) as draft, draft.open("wb") as new:
            shutil.copyfileobj(old, new)
        remove(source)


def _renamed(source: Path, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def remove(location: str) -> None:
    """Delete a file, or a folder and all in it, if it exists."""
    with suppress(FileNotFoundError):
        if is_remote(location):
            # Not fsspec's `rm`, which takes a name with [ or * for a pattern.
            paths = buckets.ask(location, lambda system: system.find(location))
            each(_delete, map(buckets.filesystem(location).unstrip_protocol, paths))
        elif Path(location).is_dir() and not Path(location).is_symlink():
            while Path(location).exists():  # it gives up if a file goes from under it
                with suppress(FileNotFoundError):
                    shutil.rmtree(location)
        else:
            Path(location).unlink()


def _delete(location: str) -> None:
    with suppress(FileNotFoundError):
        buckets.ask(location, lambda system: system.rm_file(location))


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map on many threads, for calls that mostly wait for a bucket to answer."""
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(function, items))


def checksum(location: Location) -> str:
    """XXH3 with 128 bits, as `xxhsum -H2` prints it."""
    digest = xxhash.xxh3_128()
    with open_binary(os.fspath(location)) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
