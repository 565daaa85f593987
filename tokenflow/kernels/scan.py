"""Chunk boundaries without a regex: a window at a time where it can, else a chunk at a time."""

import numpy as np

from tokenflow.kernels.intrinsics import add_to_8_bytes, bit_count, bit_length
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.match import WHOLE, chunk_end, run_end
from tokenflow.kernels.unicode import NUMBER, character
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
        if style != WHOLE and at + REACH <= len(text):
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


@kernel
def cut_numbers(text: Array, offsets: Array, group: int, classes: Array, bounds: Array) -> int:
    """Write `offsets` to `bounds`, with numbers cut out in groups counted from their right end.

    Returns the number of pieces, of which there is at most one to a byte.
    """
    at = bounds[0] = offsets[0]
    count = 0
    for end in offsets[1:]:
        while at < end:
            stop = run_end(text, at, end, NUMBER, classes)
            left = 0
            for byte in text[at:stop]:
                left += byte & 0xC0 != 0x80
            if not left:
                count += 1
                at = bounds[count] = run_end(text, at, end, ~NUMBER, classes)
            while left:
                at += character(text, at, end, classes)[1]
                left -= 1
                if left % group == 0:
                    count += 1
                    bounds[count] = at
    return count
