"""The folder where a job keeps unfinished work, so that running it again resumes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import xxhash

from tokenflow import storage
from tokenflow.errors import TokenflowError
from tokenflow.storage.lease import lease

NAME = ".tokenflow-work"


def fingerprint(*facts: object) -> str:
    """A name for work that depends on these facts, whose `repr` must be whole and stable."""
    return xxhash.xxh3_128_hexdigest(ascii(facts).encode())


@contextmanager
def holding(folder: str | None) -> Iterator[str]:
    """Hold `folder` against other runs. It is removed on success and kept on failure.

    Without a folder there is nothing to resume, and a temporary one serves.
    """
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="tokenflow-") as temporary:
            yield temporary
        return
    with lease(f"{folder}.lock") if storage.is_remote(folder) else _locked(folder):
        try:
            yield folder
        except BaseException:
            with suppress(OSError):
                Path(folder).rmdir()  # only if it holds nothing to resume from
            raise
        storage.remove(folder)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    # The system drops the lock when its process dies, so kill -9 leaves no stale one.
    lock = filelock.FileLock(f"{folder}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TokenflowError(
            f"Another run is writing to {Path(folder).parent}. Wait, or choose another output."
        ) from None
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
