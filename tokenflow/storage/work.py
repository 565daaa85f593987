"""The folder where a job keeps unfinished work, so that running it again resumes."""

import functools
import io
import json
import tempfile
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np
import xxhash
from pydantic import BaseModel, TypeAdapter

from tokenflow import storage
from tokenflow.errors import TokenflowError
from tokenflow.ragged import Array
from tokenflow.storage import checked, lease
from tokenflow.storage.versions import __version__

NAME = ".tokenflow-work"
_THREAD = threading.local()

T = TypeVar("T")


def fingerprint(*facts: object) -> str:
    """A name for work that depends on these facts: JSON values, dataclasses and settings."""
    return xxhash.xxh3_128_hexdigest(json.dumps(facts, default=_fields).encode())


def _fields(record: Any) -> dict[str, Any]:
    ignored = _ignored(record.__class__)
    return {name: value for name, value in sorted(vars(record).items()) if name not in ignored}


class NotDoneError(Exception):
    """The step has no result, and is another machine's to do."""


@dataclass
class Errand:
    """What `once` may do for some tasks of a job that machines share, and what it met."""

    may_make: bool = True
    checks_files: bool = True
    was_missing: bool = False

    @staticmethod
    def current() -> "Errand":
        return getattr(_THREAD, "errand", None) or Errand()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """On this thread."""
        outer, _THREAD.errand = getattr(_THREAD, "errand", None), self
        try:
            yield
        finally:
            _THREAD.errand = outer


@functools.cache
def _ignored(kind: type) -> set[str]:
    if not (is_dataclass(kind) or issubclass(kind, BaseModel)):
        raise TypeError(f"A {kind.__name__} cannot be a fact.")
    return {f.name for f in fields(kind) if not f.compare} if is_dataclass(kind) else set()


def once(
    folder: str | None,
    facts: object,
    kind: Any,
    make: Callable[[str], T],
    on_reuse: Callable[[], None] = lambda: None,
) -> T:
    """The result of `make(stem)`, whose type is `kind`; or that of an earlier run with these facts.

    `make` names its files after `stem`, and its result has a record of each, with a `path`,
    a `size` and a `checksum`; or several, each with its `start`. No damaged result is used again.
    Facts never hold a limit or a running setting: changing one must not undo finished work.
    """
    stem = f"steps/{fingerprint(__version__, facts)}"
    if folder is None:
        return make(stem)
    marker = storage.join(folder, f"{stem}.json")
    errand = Errand.current()
    # Whatever is wrong with an earlier result, doing the work again mends it.
    with suppress(FileNotFoundError, ValueError, TypeError, LookupError):
        saved = json.loads(checked.read_sealed(marker))
        if not errand.checks_files or _is_intact(folder, saved):
            result = _adapter(kind).validate_python(saved)
            on_reuse()
            return result
    errand.was_missing = True
    if not errand.may_make:
        raise NotDoneError
    plain = _adapter(kind).dump_python(result := make(stem))
    checked.write_sealed(marker, json.dumps(plain).encode())
    return result


def random_stem() -> str:
    """For the files of work that no facts describe."""
    return f"steps/{uuid.uuid4().hex}"


_adapter = functools.cache(TypeAdapter)


def _is_intact(folder: str, result: Any) -> bool:
    files, waiting = defaultdict(set), [result]
    for value in waiting:
        if isinstance(value, dict) and isinstance(value.get("path"), str):
            location = storage.join(folder, value["path"].removeprefix(f"{folder}/"))
            files[location].add((value.get("start", 0), value["size"], value["checksum"]))
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    return all(map(checked.is_intact, files, files.values()))


@dataclass(frozen=True)
class SavedArrays:
    path: str
    size: int
    checksum: str

    @staticmethod
    def of(arrays: Sequence[Array], folder: str, stem: str) -> "SavedArrays":
        path = storage.join(folder, f"{stem}.npz")
        with storage.creating(path) as draft:
            with draft.open("wb") as file:
                np.savez(file, *arrays)
            return SavedArrays(path, draft.stat().st_size, storage.checksum(draft))

    def load(self) -> list[Array]:
        data = checked.verified(storage.read(self.path), self.checksum, self.path)
        with np.load(io.BytesIO(data)) as arrays:
            return list(arrays.values())


def arrays_once(folder: str, facts: object, make: Callable[[], Sequence[Array]]) -> Sequence[Array]:
    """`once`, for a result that is too large for JSON."""
    made: list[Array] = []

    def save(stem: str) -> SavedArrays:
        made.extend(make())
        return SavedArrays.of(made, folder, stem)

    saved = once(folder, facts, SavedArrays, save)
    return made or saved.load()


@contextmanager
def holding(folder: str | None, owner: str | None = None) -> Iterator[str]:
    """Hold `folder` against other runs. It is removed on success and kept on failure.

    Without a folder there is nothing to resume, and a temporary one serves.
    """
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="tokenflow-") as temporary:
            yield temporary
        return
    owner = owner or uuid.uuid4().hex
    with lease.lease(f"{folder}.lock", owner) if storage.is_remote(folder) else _locked(folder):
        try:
            yield folder
        except BaseException:
            with suppress(OSError):
                Path(folder).rmdir()  # only if it holds nothing to resume from
            raise
        check_held(folder, owner)
        storage.remove(folder)


def check_held(folder: str, owner: str) -> None:
    """Call it before publishing or deleting: a run that has stalled may have lost its lease."""
    if storage.is_remote(folder):
        lease.check(f"{folder}.lock", owner)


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
