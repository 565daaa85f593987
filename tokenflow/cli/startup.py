"""Starting and ending quickly. Imports are a third of the time that it takes to encode 1 GB."""

import gc
import os
import sys
from importlib import import_module
from types import ModuleType

# Beam offers all its connectors and type hints at import. No command uses these.
_SKIPPED = ("pandas", "apache_beam.io.gcp.bigquery")  # Beam expects that they may be missing
_EMPTIED = ("apache_beam.io.mongodbio", "apache_beam.io.avroio", "apache_beam.io.tfrecordio")


def begin() -> None:
    # Beam and Numba make half a million objects that live to the end: looking at them is waste.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or its idle threads spin, on our cores


def import_beam() -> None:
    """Without the parts that are slow to load and of no use. They can still be imported later."""
    stand_ins = dict.fromkeys(_SKIPPED) | {name: ModuleType(name) for name in _EMPTIED}
    added = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({name: stand_ins[name] for name in added})  # type: ignore[misc]
    try:
        import_module("apache_beam")
    finally:
        for name in added:
            del sys.modules[name]
    gc.freeze()


def end() -> None:
    gc.freeze()  # or the interpreter would take every object apart
