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
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import xxhash

from tokenflow.errors import UsageError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location = str | os.PathLike[str]
T = TypeVar("T")
R = TypeVar("R")

_BUCKET_EXTRAS = {"gs": "gs", "gcs": "gs", "s3": "s3", "s3a": "s3"}


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: Location) -> str:
    """The spelling that means the same to a worker in another directory."""
    location = os.fspath(location).removeprefix("file://")
    if not location:  # as from a shell variable that is not set
        raise UsageError("A location's name is empty. For the working directory, write a dot.")
    return (
        location.rstrip("/") if is_remote(location) else str(Path(location).expanduser().absolute())
    )


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def filesystem(location: str) -> AbstractFileSystem:
    import fsspec

    scheme = location.partition("://")[0] if is_remote(location) else "file"
    extra = _BUCKET_EXTRAS.get(scheme)
    # Other machines write to the same buckets, so a remembered listing is soon wrong.
    options: dict[str, Any] = {"use_listings_cache": False} if extra else {}
    if extra == "gs" and os.environ.get("STORAGE_EMULATOR_HOST"):
        options["token"] = "anon"  # as Google's own clients do
    try:
        return fsspec.filesystem(scheme, **options)
    except (ImportError, ValueError) as error:
        remedy = f"install tokenflow with its [{extra}] extra."
        reason = remedy if extra and isinstance(error, ImportError) else error
        raise UsageError(f"Cannot open {location}: {reason}") from None


@contextmanager
def reaching(location: str) -> Iterator[AbstractFileSystem]:
    """The location's file system. Whatever its library raises becomes an OSError that names it."""
    system = filesystem(location)
    try:
        yield system
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such file or bucket", location) from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise OSError(getattr(error, "errno", None), reason.rstrip("."), location) from error


def open_binary(location: str) -> IO[bytes]:
    """Open for reading, with seeks and no decompression."""
    if is_remote(location):
        with reaching(location) as system:
            # Left alone, s3fs fetches 50 MB for any read: more than a task's whole range.
            return system.open(location, "rb", block_size=4 << 20)
    return Path(location).open("rb")


def read(location: str) -> bytes:
    if is_remote(location):
        with reaching(location) as system:
            return system.cat_file(location)
    return Path(location).read_bytes()


def read_range(location: str, start: int, size: int) -> bytes:
    """From a bucket, in one request that fetches nothing more."""
    if is_remote(location) and size:
        with reaching(location) as system:
            return system.cat_file(location, start=start, end=start + size)
    with open_binary(location) as file:
        file.seek(start)
        return file.read(size)


def exists(location: str) -> bool:
    return _kind(location) is not None if is_remote(location) else Path(location).exists()


def size(location: str) -> int:
    if is_remote(location):
        with reaching(location) as system:
            return system.size(location)
    return Path(location).stat().st_size


def is_folder(location: str) -> bool:
    return _kind(location) == "directory" if is_remote(location) else Path(location).is_dir()


def _kind(location: str) -> str | None:
    # fsspec's own `exists` and `isdir` say no when the truth is that they could not ask.
    with suppress(FileNotFoundError), reaching(location) as system:
        return system.info(location)["type"]
    return None


def names_in(folder: str) -> list[str]:
    """What a folder holds directly, sorted; nothing if it does not exist."""
    with suppress(FileNotFoundError):
        if not is_remote(folder):
            return sorted(path.name for path in Path(folder).iterdir())
        with reaching(folder) as system:
            paths = {path.rstrip("/") for path in system.ls(folder, detail=False)}
            # A console's "Create folder" leaves an empty object under the folder's own name.
            paths.discard(system._strip_protocol(folder).rstrip("/"))
        return sorted(path.rpartition("/")[2] for path in paths)
    return []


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
            with reaching(location) as system:
                system.put_file(str(draft), location)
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
        with reaching(source) as system:
            system.cp_file(source, target)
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
            with reaching(location) as system:
                files = [system.unstrip_protocol(path) for path in system.find(location)]
            each(_delete, files)
        elif Path(location).is_dir() and not Path(location).is_symlink():
            shutil.rmtree(location)
        else:
            Path(location).unlink()


def _delete(location: str) -> None:
    with suppress(FileNotFoundError), reaching(location) as system:
        system.rm_file(location)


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
