"""Numbers between NumPy and Arrow. pyarrow's own conversions import pandas, which takes 0.4 s."""

import os

import numpy as np
import pyarrow as pa

from tokenflow.ragged import Array


def to_arrow(numbers: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    """Of a column of integers without nulls."""
    if not len(column):
        return np.empty(0, str(column.type))
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.from_dlpack(column)


def mapped(location: str) -> pa.Buffer:
    """A local file in memory. Unlike `np.memmap`, this keeps no file descriptor open."""
    with pa.memory_map(os.fsencode(location)) as file:
        return file.read_buffer()
