"""Finding any of a few byte strings."""

import numpy as np

from tokenflow.kernels.jit import Array, kernel


@kernel
def find(
    text: Array, offsets: Array, needles: Array, bounds: Array, openers: Array, found: Array
) -> int:
    """Write the start and the needle of each match, leftmost then longest, while there is room.

    Needles are sorted longest first. `openers[a, b]` says whether any can start with bytes a, b.
    Returns the number of matches, written or not.
    """
    count = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            step = 1
            if openers[text[np.uint64(at)], text[np.uint64(min(at + 1, end - 1))]]:
                for needle in range(len(bounds) - 1):
                    if _starts_with(text[at:end], needles[bounds[needle] : bounds[needle + 1]]):
                        if count < len(found):
                            found[count, 0], found[count, 1] = at, needle
                        count, step = count + 1, bounds[needle + 1] - bounds[needle]
                        break
            at += step
    return count


@kernel
def _starts_with(text: Array, needle: Array) -> bool:
    # Backwards, since needles tend to share their beginnings.
    at = len(needle) - 1
    while 0 <= at < len(text) and text[at] == needle[at]:
        at -= 1
    return at < 0
