"""Copying rows of ragged arrays."""

import numpy as np

from tokenflow.kernels.intrinsics import copy_32_bytes, copy_items, prefetch
from tokenflow.kernels.jit import Array, kernel

_AHEAD = 24  # rows fetched before they are needed


@kernel
def gather(values: Array, offsets: Array, rows: Array, target: Array, ends: Array) -> None:
    """Copy the chosen rows to `target` from `ends[0]` on, and write where each one ends.

    Rows for which there is no room are left out, so the last end tells the room needed.
    """
    vector = 32 // values.itemsize
    to, last = ends[0], len(rows) - 1
    for i in range(len(rows)):
        prefetch(offsets, rows[np.uint64(min(i + 2 * _AHEAD, last))])
        prefetch(values, offsets[np.uint64(rows[np.uint64(min(i + _AHEAD, last))])])
        row = np.uint64(rows[i])
        start = offsets[row]
        size = offsets[row + np.uint64(1)] - start
        if size <= vector and start + vector <= len(values) and to + vector <= len(target):
            copy_32_bytes(target, to, values, start)
        elif to + size <= len(target):
            copy_items(target, to, values, start, size)
        to += size
        ends[i + 1] = to


@kernel
def append_rows(target: Array, ends: Array, row: int, flat: Array, offsets: Array) -> None:
    """Make these the rows from `row` on. On a few rows, NumPy would take five times as long."""
    place = target[ends[row] :]
    for i in range(len(flat)):
        place[i] = flat[i]
    for i in range(1, len(offsets)):
        ends[row + i] = ends[row] + offsets[i] - offsets[0]


@kernel
def count_marked(values: Array, marked: Array) -> int:
    total = 0
    for value in values:
        total += marked[value]
    return total
