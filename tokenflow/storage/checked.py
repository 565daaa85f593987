"""Work files that are never trusted: whoever reads one checks it against its checksum.

So a crash may tear any of them, and only what is delivered to the user is flushed to the disk.
"""

import errno
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from tokenflow import storage
from tokenflow.errors import DataError

BLOCK = 1 << 18  # bytes that have a checksum of their own, in a file that is read in ranges
_SUM = 32  # the length of a checksum
SUMMED: deque[tuple[str, tuple[int, ...]]] = deque(maxlen=1 << 17)  # checksums and versions
_RETIRING: deque[str] = deque(maxlen=8)

checksum = xxhash.xxh3_128_hexdigest


def damaged(location: str) -> DataError:
    return DataError(f"The work file {location} is damaged. Run the job again to make it anew.")


def verified(data: Any, expected: str, location: str) -> Any:
    if checksum(data) != expected:
        raise damaged(location)
    return data


def check_file(path: str, expected: str) -> None:
    """Check a local file without holding it in memory, unless it is as it was last time."""
    status = Path(path).stat()
    _check_version(path, expected, (status.st_ino, status.st_ctime_ns, status.st_size))


@functools.lru_cache(maxsize=4096)
def _check_version(path: str, expected: str, version: object) -> None:
    if storage.checksum(path) != expected:
        raise damaged(path)


def write_sealed(location: str, data: bytes) -> None:
    """For a file that no record describes: it begins with its own checksum."""
    storage.write(location, checksum(data).encode() + data)


def read_sealed(location: str) -> bytes:
    data = storage.read(location)
    return verified(data[_SUM:], data[:_SUM].decode("latin-1"), location)


def checksums(path: Path) -> tuple[str, bytes]:
    """That of a whole file, and those of its blocks, end to end."""
    whole, blocks, version = xxhash.xxh3_128(), [], _version(path)
    with path.open("rb", buffering=0) as file:
        while block := file.read(BLOCK):
            whole.update(block)
            blocks.append(checksum(block))
    SUMMED.append((whole.hexdigest(), version))
    return whole.hexdigest(), "".join(blocks).encode()


def untouched() -> Callable[[str, str], bool]:
    """Tells whether a local file is one that this job summed so, and no one has written since.

    Reading every shard back to publish it would add a fifth to an encoding.
    """
    summed = set(SUMMED.copy())
    return lambda path, expected: Path(path).exists() and (expected, _version(Path(path))) in summed


def _version(path: Path) -> tuple[int, ...]:
    """Moving the file does not change it."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_range(location: str, sums: bytes, start: int, size: int) -> memoryview:
    """Some of a file, given its blocks' `checksums`. The blocks at both ends are read whole."""
    first, last = start // BLOCK, -(-(start + size) // BLOCK)
    data = memoryview(storage.read_range(location, first * BLOCK, (last - first) * BLOCK))
    found = "".join(checksum(data[n * BLOCK : (n + 1) * BLOCK]) for n in range(last - first))
    if found.encode() != sums[first * _SUM : last * _SUM]:
        raise damaged(location)
    return data[start - first * BLOCK :][:size]


def is_intact(location: str, extents: Iterable[tuple[int, int, str]]) -> bool:
    """Whether a file consists of these: each a start, a size and a checksum."""
    with suppress(FileNotFoundError), storage.open_binary(location) as file:
        for start, size, expected in sorted(extents):
            digest, _ = xxhash.xxh3_128(), file.seek(start)
            while size and (block := file.read(min(size, BLOCK))):
                digest.update(block)
                size -= len(block)
            if digest.hexdigest() != expected:
                return False
        return not file.read(1)
    return False


def deliver(draft: str, target: str) -> None:
    """Move a finished file into place, so that even a loss of power leaves it whole or absent."""
    flush(draft)
    storage.move(draft, target)
    flush(target.rpartition("/")[0] or "/")


def flush(location: str) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if not storage.is_remote(location):
        _tell_disk(location, os.fsync)


def begin_flush(path: str) -> None:
    """Have the disk write while the job goes on, so that `flush` will hardly wait."""
    if hasattr(os, "posix_fadvise"):  # only pages that are on the disk already leave the cache
        _tell_disk(path, lambda file: os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED))


def retire(path: str) -> None:
    """Let a local file that the job will not read again leave the system's cache.

    Later files then reuse its pages, where they would take fresh ones or push the input out.
    Nothing waits for the disk: the system is reminded as each of the next few files retires.
    """
    for earlier in _RETIRING.copy():
        with suppress(OSError):  # it may be another job's, and gone
            begin_flush(earlier)
    _RETIRING.append(path)


def _tell_disk(path: str, call: Callable[[int], None]) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            call(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # some file systems cannot flush, which is no reason to fail
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES):
            raise
