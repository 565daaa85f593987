"""Compiled patterns, kept in the user's cache: compiling one can take half a second."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import regex
import xxhash

from tokenflow import machine, storage
from tokenflow.chunks.tables import compile_steps
from tokenflow.kernels.automaton import Tables

_SOURCES = ("chunks/*.py", "kernels/automaton.py", "kernels/unicode*")


def tables_of(steps: tuple[str, ...]) -> Tables:
    key = xxhash.xxh3_128(ascii((steps, regex.__version__)).encode())
    for source in sorted(path for own in _SOURCES for path in Path(__file__).parents[1].glob(own)):
        key.update(source.read_bytes())
    entry = machine.cache_folder() / "patterns" / f"{key.hexdigest()}.npz"
    # A zip file has checksums, and damage to it raises errors of many kinds.
    with suppress(Exception), entry.open("rb") as file:
        return Tables(**np.load(file))
    tables = compile_steps(steps)
    with suppress(OSError), storage.creating(str(entry)) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **tables._asdict())
    return tables
