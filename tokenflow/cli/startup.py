"""Starting and ending quickly. Imports are a third of the time that it takes to encode 1 GB."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

# Beam imports these for connectors, type hints and runners that a local job does not use.
_SKIPPED = ("pandas", "apache_beam.io.gcp.bigquery")  # it expects that they may be missing
_CONNECTORS = ("avroio", "mongodbio", "parquetio", "tfrecordio")
_DEFERRED = (*(f"apache_beam.io.{name}" for name in _CONNECTORS), "httplib2", "yaml")
_CALLED_LATE = ("beartype.door", "beartype.roar")  # Beam takes two names from these at once


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when something in it is first asked for."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


class _Beartype(ModuleType):
    """Stands in for the two names, and imports the library only if a type hint is compared."""

    BeartypeDoorException = Exception

    @staticmethod
    def is_subhint(*hints: Any) -> Any:
        return import_module("beartype.door").is_subhint(*hints)


def begin() -> None:
    for name in ("stdin", "stdout", "stderr"):  # `2>&-` leaves none, and its number to a work file
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
    # Beam and Numba make half a million objects that live to the end: looking at them is waste.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or its idle threads spin, on our cores
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every package's metadata


def import_beam() -> None:
    """Without the parts that are slow to load and of no use. They can still be imported later."""
    stand_ins: dict[str, Any] = dict.fromkeys(_SKIPPED) | {n: _Deferred(n) for n in _DEFERRED}
    stand_ins |= {name: _Beartype(name) for name in _CALLED_LATE}
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        import_module("apache_beam")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
    gc.freeze()


def end() -> None:
    gc.freeze()  # or the interpreter would take every object apart
