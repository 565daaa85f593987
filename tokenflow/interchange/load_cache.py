"""Large tokenizers, kept in the user's cache as they were once read, checked and prepared.

An entry is a checksum, then two pickles: what else the reading saw and said, and the tokenizer.
One that is missing, damaged or stale is made again.
"""

import functools
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from tokenflow import machine, storage
from tokenflow.console import log
from tokenflow.interchange import side_files, tokenflow_json
from tokenflow.interchange.common import Source
from tokenflow.vocabulary.spec import TokenizerSpec

SMALLEST = 250_000  # bytes of a main file; a smaller one is read as quickly as its entry
MOST_BYTES = 1_000_000_000  # of all entries; those unused for longest go first

_LIBRARIES = ("numpy", "pydantic", "regex", "sentencepiece", "tokenizers")
_CHECKSUM = 16  # bytes
_WARNINGS: ContextVar[list[str]] = ContextVar("warnings")


class _Evidence(NamedTuple):
    checksums: dict[str, str | None]  # of each file that was looked for beside the main one
    warnings: list[str]
    places: tuple[str, str]  # which the warnings may name

    def holds(self, file: Source, name: str) -> bool:
        if self.warnings and self.places != (file.path, name):
            return False
        return all(_checksum_at(file.beside(n)) == known for n, known in self.checksums.items())


def load(
    file: Source, name: str, options: object, read: Callable[[Source], TokenizerSpec]
) -> TokenizerSpec:
    """What `read(file)` gives, which may depend on nothing else but `options`.

    `name` is what the user called the tokenizer.
    """
    if len(file.data) < SMALLEST:
        return read(file)
    listed = side_files.more_templates(file.path)  # the only files that are found by a listing
    facts = xxhash.xxh3_128_digest(file.data), file.name, listed, options, _code()
    entry = machine.cache_folder() / "tokenizers" / xxhash.xxh3_128_hexdigest(ascii(facts).encode())
    if spec := _recalled(entry, file, name):
        return spec
    evidence = _Evidence({}, [], (file.path, name))

    def beside(other: str) -> str | None:
        evidence.checksums.setdefault(other, _checksum_at(path := file.beside(other)))
        return path

    token = _WARNINGS.set(evidence.warnings)
    try:
        spec = read(replace(file, beside=beside))
    finally:
        _WARNINGS.reset(token)
    # A silenced log showed us no warnings, and a file may have changed while it was read.
    if log.isEnabledFor(logging.WARNING) and evidence.holds(file, name):
        with suppress(OSError):
            _keep(entry, evidence, spec)
    return spec


def _recalled(entry: Path, file: Source, name: str) -> TokenizerSpec | None:
    with suppress(OSError), entry.open("rb") as saved:
        if saved.read(_CHECKSUM) != _checksum(saved):
            return None
        saved.seek(_CHECKSUM)
        if (evidence := pickle.load(saved)).holds(file, name):
            _mark_used(entry)
            for warning in evidence.warnings:
                log.warning("%s", warning)
            return pickle.load(saved)
    return None


def _keep(entry: Path, evidence: _Evidence, spec: TokenizerSpec) -> None:
    with storage.creating(str(entry)) as draft, draft.open("w+b") as saved:
        _prepare(spec)
        saved.seek(_CHECKSUM)
        for part in (evidence, spec):
            pickle.dump(part, saved, pickle.HIGHEST_PROTOCOL)
        checksum = _checksum(saved)
        saved.seek(0)
        saved.write(checksum)
    _mark_used(entry)
    _trim(entry.parent.iterdir())


def _mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry, (now := time.time(), now))  # the file system's own clock is coarse


def _prepare(spec: TokenizerSpec) -> None:
    """Work out what every job needs. It stays with the objects, and so is pickled with them."""
    tokenflow_json.dumps(spec)
    for own in (spec, spec.foreign and spec.foreign.native):
        if vocabulary := getattr(own, "vocabulary", None):
            _ = vocabulary.spellings, vocabulary.byte_ids, vocabulary.whole_chunks


def _trim(entries: Iterable[Path]) -> None:
    total = 0
    for facts, entry in sorted(((e.stat(), e) for e in entries), key=lambda e: -e[0].st_mtime):
        total += facts.st_size
        if total > MOST_BYTES:
            entry.unlink(missing_ok=True)


def _checksum_at(path: str | None) -> str | None:
    return path and storage.checksum(path)


def _checksum(saved: IO[bytes]) -> bytes:
    """Of all that follows an entry's own checksum."""
    digest = xxhash.xxh3_128()
    saved.seek(_CHECKSUM)
    while block := saved.read(1 << 20):
        digest.update(block)
    return digest.digest()


@functools.cache
def _code() -> object:
    """What tells this installation from one that might read a file otherwise."""
    digest, versions = xxhash.xxh3_128(), [sys.version]
    for folder, _, names in sorted(os.walk(Path(__file__).parents[1])):  # sorting Paths is slow
        for name in sorted(name for name in names if name.endswith((".py", ".txt"))):
            digest.update(Path(folder, name).read_bytes())
    # The folders' names hold the versions, which importlib.metadata takes 50 ms to read.
    for library in filter(None, map(find_spec, _LIBRARIES)):
        site = Path(library.origin or "").parent.parent
        versions += sorted(folder.name for folder in site.glob(f"{library.name}-*-info"))
    return digest.hexdigest(), versions


def _note(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.WARNING:
        _WARNINGS.get([]).append(record.getMessage())
    return True


log.filters.insert(0, _note)  # before any filter that sends a warning elsewhere
