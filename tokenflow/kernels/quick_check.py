"""Unicode's quick check (UAX #15): finding the few stretches that normalization may change."""

import numpy as np

from tokenflow.kernels.intrinsics import bytes_between, lowest_bit
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import code_point

# A character's traits under one normal form.
ORDER = 0xFF  # its combining class, by which marks are sorted
CHANGES = 0x100  # it never stands in normal text
JOINS = 0x200  # it may be composed with what comes before it
TAKES = 0x400  # what comes after it may be composed with it

_BLOCK = 64  # bytes that are compared at once
_NEAR = 64  # bytes between two stretches that are quicker to normalize as one


@kernel
def doubtful(text: Array, offsets: Array, traits: Array, found: Array) -> int:
    """Write the start and stop of each stretch, while there is room, and return their number.

    Each can be normalized alone, and all that is outside them is normal.
    """
    count = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        start, stop, before, in_doubt = at, -2 * _NEAR, 0, False
        while at < end:
            if text[np.uint64(at)] < 0x80:
                size = 1
                if at + _BLOCK <= len(text):
                    size = lowest_bit(bytes_between(text, at, np.uint8(0x80), np.uint8(0xFF)))
                at += size
                start, before, in_doubt = at - 1, TAKES, False
                continue
            code, size = code_point(text, at, end)
            own = np.int64(traits[np.uint64(code)])
            if not own & ~TAKES:
                start, in_doubt = at, False
            elif in_doubt or _is_doubtful(before, own):
                if start > stop + _NEAR:
                    count += 1
                    if count <= len(found):
                        found[count - 1, 0] = start
                stop, in_doubt = at + size, True
                if count <= len(found):
                    found[count - 1, 1] = stop
            at, before = at + size, own
    return count


@kernel
def _is_doubtful(before: int, own: int) -> bool:
    may_compose = own & JOINS != 0 and before & (ORDER | TAKES) != 0
    return may_compose or own & CHANGES != 0 or 0 < own & ORDER < before & ORDER
