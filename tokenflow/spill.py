"""Arrays in temporary files, for a document too long for memory and all that is made from it.

The kernels see ordinary arrays, so a long document gets the same ids as it would in memory.
"""

import mmap
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokenflow.errors import TokenflowError

MOST_IN_MEMORY = 32 << 20  # bytes of one record
_FEW = 1 << 20  # items, which are not worth a file
_TRIM_SECONDS = 0.005


class _Mapping(mmap.mmap):
    pass


def empty(count: int, dtype: DTypeLike, like: Any) -> NDArray[Any]:
    """`np.empty`; but in a file if it is large and the array that it is made from is in one."""
    return in_file(count, dtype) if _must_spill(count, like) else np.empty(count, dtype)


def zeros(count: int, dtype: DTypeLike, like: Any) -> NDArray[Any]:
    return in_file(count, dtype) if _must_spill(count, like) else np.zeros(count, dtype)


def concatenate(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if not any(map(is_in_file, arrays)):
        return np.concatenate(arrays)
    dtype = np.result_type(*{array.dtype for array in arrays})
    return np.concatenate(arrays, out=in_file(sum(map(len, arrays)), dtype))


def is_in_file(array: Any) -> bool:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, _Mapping)


def in_file(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros. The file has no name, and goes with the array's last view."""
    size = max(1, int(count) * np.dtype(dtype).itemsize)
    try:
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process later
                os.posix_fallocate(file.fileno(), 0, size)
            mapping = _Mapping(file.fileno(), size)
    except OSError as error:
        raise TokenflowError(
            f"A long document needs room in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder on a larger disk."
        ) from None
    if hasattr(mmap, "MADV_DONTNEED"):
        threading.Thread(target=_trim, args=[weakref.ref(mapping)], daemon=True).start()
    return np.frombuffer(mapping, dtype, count)


def _must_spill(count: int, like: Any) -> bool:
    return count > _FEW and is_in_file(like)


def _trim(reference: weakref.ref[_Mapping]) -> None:
    """Hand pages back to the system's cache, which loses nothing, while the array lives.

    Mapped pages count as the process's own, and schedulers kill a job for them.
    """
    while (mapping := reference()) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)
        del mapping
        time.sleep(_TRIM_SECONDS)
