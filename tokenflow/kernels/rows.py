"""Copying rows of ragged arrays."""

from tokenflow.kernels.intrinsics import copy_items
from tokenflow.kernels.jit import Array, kernel


@kernel
def gather(source: Array, starts: Array, target: Array, offsets: Array, width: int) -> None:
    """Fill each row of `target` from its start in `source`: both bytes, `width` to an item."""
    for row in range(len(starts)):
        size = offsets[row + 1] - offsets[row]
        copy_items(target, offsets[row] * width, source, starts[row] * width, size * width)
