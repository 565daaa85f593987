"""Compiler settings, in one place."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

from tokenflow.kernels.disk import DiskCache

# Numba's integers are not Python's, so mypy is told little about what crosses a kernel's edge.
Kernel = Callable[..., Any]
Array = Any
Word = Any  # a uint64


def kernel(function: Kernel) -> Kernel:
    """Compile a loop that releases the GIL. It may neither allocate nor return an array.

    That lets it run without reference counts, which cost two atomic operations for every
    array that one kernel hands to another. Avoid `:=` in it, which Numba miscompiles.
    """
    return _compile(function, allocates=False)


def inlined_kernel(function: Kernel) -> Kernel:
    """A `kernel` that is called so often that passing its arrays shows, though it is large."""
    return _compile(function, allocates=False, forceinline=True)


def allocating_kernel(function: Kernel) -> Kernel:
    """Compile a loop that releases the GIL and makes arrays of its own."""
    return _compile(function, allocates=True)


class _Dispatcher(CPUDispatcher):
    def _compilation_chain_init_hook(self) -> None:
        """Other packages' Numba extensions are slow to load, and no kernel uses them."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile a callee again for each constant that it is called with.
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def _compile(function: Kernel, allocates: bool, **more: bool) -> Kernel:
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = _Dispatcher(function, targetoptions=options | more | {"_nrt": allocates})
    compiled._cache = DiskCache(function, allocates)
    return compiled


class _SayWhenCompiling(event.Listener):
    said = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.said and compiling.data["dispatcher"].__module__.startswith("tokenflow."):
            self.said = True
            logging.getLogger("tokenflow").info("Compiling kernels; later runs will reuse them.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _SayWhenCompiling())
