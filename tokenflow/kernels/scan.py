"""Chunk boundaries without a regex: a window at a time where it can, else a chunk at a time."""

import numpy as np

from tokenflow.kernels.intrinsics import add_to_8_bytes, bit_count, bit_length, load_word
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.match import MARKED, WHOLE, chunk_end
from tokenflow.kernels.window import REACH, WINDOW, window_starts

# For each value of a byte, the places of its set bits, and then others to make eight.
_UNSET = ~np.arange(256)[:, None] >> np.arange(8) & 1
_PLACES = np.argsort(_UNSET, kind="stable").astype(np.uint8).ravel()


@kernel
def scan(
    text: Array, offsets: Array, row: int, style: int, classes: Array, bounds: Array
) -> tuple[int, int]:
    """Follow `bounds[0]`, which lies in `row`, with chunk ends until the rows or the room run out.

    Returns the number of chunks, and the row to go on from.
    """
    at, count = bounds[0], 0
    while row + 1 < len(offsets) and count + WINDOW < len(bounds):
        end = offsets[row + 1]
        if at == end:
            row += 1
            continue
        starts = np.uint64(0)
        if style == MARKED:
            starts = load_word(classes, at >> 3) >> np.uint64(at & 7)
            starts &= np.uint64((2 << min(end - at, WINDOW - 8)) - 2)
        elif style != WHOLE and at + REACH <= len(text):
            starts = window_starts(text, at, end, style, classes)
        if not starts:
            count += 1
            at = bounds[count] = chunk_end(text, at, end, style, classes)
            continue
        # Always eight for each byte, some of them junk: a loop over the bits would be mispredicted.
        for shift in range(0, WINDOW, 8):
            byte = np.int64(starts) >> shift & 255
            add_to_8_bytes(bounds, count + 1, _PLACES, 8 * byte, at + shift)
            count += bit_count(byte)
        at += bit_length(starts) - 1
    return count, row
