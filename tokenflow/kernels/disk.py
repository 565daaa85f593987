"""Compiled kernels on disk.

Numba's own cache misses an edit to a callee in another file, and a change in bounds checking. Its
index can be spoiled by two processes at once, and it loads the whole compiler to read one file.
"""

import functools
import hashlib
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from tokenflow.machine import cache_folder


class DiskCache(NullCache):
    """A file for each kernel and signature, named after everything that its code depends on."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._module, self._name = function.__module__.rpartition(".")[2], function.__name__
        self._allocates = allocates

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            saved = pickle.loads(self._path(signature, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        if self._allocates:
            rtsys.initialize(context)
        return CompileResult._rebuild(context, *saved)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return  # it holds addresses in this process
        path = self._path(signature, result.target_context)
        # Where nothing can be written, each process compiles.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                Path(folder, path.name).write_bytes(serialize.dumps(result._reduce()))
                Path(folder, path.name).replace(path)

    def _path(self, signature: Any, context: Any) -> Path:
        versions = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        facts = _digest(self._module), signature, context.codegen().magic_tuple(), versions
        name = hashlib.sha256(str(facts).encode()).hexdigest()[:24]
        return Path(cache_folder(), "kernels", f"{self._module}.{self._name}-{name}")


@functools.cache
def _digest(module: str) -> str:
    """Of a module's source, and that of every kernel module it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^from tokenflow\.kernels\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256((source + "".join(map(_digest, imported))).encode()).hexdigest()
