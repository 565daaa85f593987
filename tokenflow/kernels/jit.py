"""Compiler settings and the disk cache, in one place."""

import functools
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

# Numba's integers are not Python's, so mypy is told little about what crosses a kernel's edge.
Kernel = Callable[..., Any]
Array = Any
Word = Any  # a uint64

_FOLDER = Path(__file__).parent


def kernel(function: Kernel) -> Kernel:
    """Compile a loop that releases the GIL. It may neither allocate nor return an array.

    That lets it run without reference counts, which cost two atomic operations for every
    array that one kernel hands to another.
    """
    return _compile(function, _nrt=False)


def allocating_kernel(function: Kernel) -> Kernel:
    """Compile a loop that releases the GIL and makes arrays of its own."""
    return _compile(function, _nrt=True)


class _Dispatcher(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile a callee again for each constant that it is called with.
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def _compile(function: Kernel, **options: bool) -> Kernel:
    fixed = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = _Dispatcher(function, targetoptions=fixed | options)
    if folder := _cache_folder(function.__module__.rpartition(".")[2]):
        # Numba reads this global here and not later, so the user's own setting can be put back.
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        compiled.enable_caching()
        numba.config.CACHE_DIR = theirs
    return compiled


@functools.cache
def _cache_folder(module: str) -> str | None:
    """Numba notices neither an edited callee nor a change in bounds checking. This name does."""
    home = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache")
    chosen = os.environ.get("TOKENFLOW_CACHE") or Path(home, "tokenflow")
    name = hashlib.sha256(f"{_sources(module)}{numba.config.BOUNDSCHECK}".encode()).hexdigest()
    folder = Path(chosen, f"{module}-{name[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None  # compile in every process, rather than trust a folder shared with others
    return str(folder)


@functools.cache
def _sources(module: str) -> str:
    """A module's source, and that of every kernel module it imports."""
    source = (_FOLDER / f"{module}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^from tokenflow\.kernels\.(\w+) import", source, re.MULTILINE)
    return source + "".join(map(_sources, imported))


class _SayWhenCompiling(event.Listener):
    said = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.said and compiling.data["dispatcher"].__module__.startswith("tokenflow."):
            self.said = True
            logging.getLogger("tokenflow").info("Compiling kernels; later runs will reuse them.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _SayWhenCompiling())
