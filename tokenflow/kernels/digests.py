"""A table of 128-bit hashes. A slot holds both halves and a number plus one, or zeros if free."""

import numpy as np

from tokenflow.kernels.intrinsics import prefetch
from tokenflow.kernels.jit import Array, kernel

_AHEAD = 16  # slots fetched before they are needed


@kernel
def probe(slots: Array, digests: Array, first: int, found: Array) -> None:
    """Write each digest's number, or -1. Unless `first` is negative, enter those that are new.

    They are numbered by their place in `digests`, from `first` on. A slot must stay free.
    """
    size, last = np.uint64(len(slots)), len(digests) - 1
    for i in range(len(digests)):
        prefetch(slots[digests[min(i + _AHEAD, last), 1] % size], 0)
        high, low = digests[i, 0], digests[i, 1]
        at = np.int64(low % size)
        while slots[at, 2] and (slots[at, 0] != high or slots[at, 1] != low):
            at = at + 1 if at + 1 < len(slots) else 0
        found[i] = np.int64(slots[at, 2]) - 1
        if first >= 0 and found[i] < 0:
            slots[at, 0], slots[at, 1], slots[at, 2] = high, low, np.uint64(first + i + 1)
