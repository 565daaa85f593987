"""Cutting bytes into records, and checking that they are UTF-8."""

import numpy as np

from tokenflow.kernels.intrinsics import bytes_between, copy_items, lowest_bit
from tokenflow.kernels.jit import Array, kernel

# How far past the end of its data a kernel may look or write.
PADDING = 256
_CR, _LF = 13, 10


@kernel
def find_separators(
    data: Array, at: int, stop: int, size: int, separator: Array, found: Array
) -> int:
    """Fill rows of `found` with the spans of separators that begin in `data[at:stop]`.

    A line feed in the separator also matches CRLF. Returns how many rows were filled.
    """
    count, first = 0, separator[0]
    # A second byte rules out most false starts, such as every < in source code.
    is_fixed = len(separator) > 1 and first != _LF and separator[1] != _LF
    low, high = (separator[1], separator[1]) if is_fixed else (np.uint8(0), np.uint8(255))
    while at < stop and count < len(found):
        starts = bytes_between(data, at, first, first) & bytes_between(data, at + 1, low, high)
        skip = lowest_bit(starts) if starts else 64
        at += skip
        if skip == 64 or at >= stop:
            continue
        end = at
        for i, byte in enumerate(separator):
            if byte == _LF and data[end] == _CR and (i == 0 or separator[i - 1] != _CR):
                end += 1
            if end >= size or data[end] != byte:
                at += 1
                break
            end += 1
        else:
            if first == _LF and at > 0 and data[at - 1] == _CR:
                at -= 1 if count == 0 or found[count - 1, 1] < at else 0
            found[count, 0], found[count, 1] = at, end
            count += 1
            at = end
    return count


@kernel
def close_gaps(data: Array, starts: Array, offsets: Array) -> None:
    """Move each row back from its start to its offset."""
    for row in range(len(starts)):
        if starts[row] != offsets[row]:
            copy_items(data, offsets[row], data, starts[row], offsets[row + 1] - offsets[row])


@kernel
def mark_invalid_utf8(data: Array, offsets: Array, invalid: Array) -> None:
    """Set `invalid` for each row that is not UTF-8. `data` must be padded."""
    for row in range(len(invalid)):
        invalid[row] = not _is_utf8(data, offsets[row], offsets[row + 1])


@kernel
def _is_utf8(data: Array, start: int, stop: int) -> bool:
    one, two, three, word = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(64)
    owed = np.uint64(0)  # continuation bytes that the previous block calls for
    for at in range(start, stop, 64):
        inside = ~np.uint64(0) >> np.uint64(max(0, at + 64 - stop))
        high = bytes_between(data, at, 0x80, 0xFF) & inside
        if not high | owed:
            continue
        lead2 = bytes_between(data, at, 0xC2, 0xF4) & inside
        lead3 = bytes_between(data, at, 0xE0, 0xF4) & inside
        lead4 = bytes_between(data, at, 0xF0, 0xF4) & inside
        under_90 = bytes_between(data, at + 1, 0x80, 0x8F)
        under_a0 = bytes_between(data, at + 1, 0x80, 0x9F)
        out_of_range = (
            (bytes_between(data, at, 0xE0, 0xE0) & under_a0)
            | (bytes_between(data, at, 0xED, 0xED) & ~under_a0)
            | (bytes_between(data, at, 0xF0, 0xF0) & under_90)
            | (bytes_between(data, at, 0xF4, 0xF4) & ~under_90)
            | bytes_between(data, at, 0xC0, 0xC1)
            | bytes_between(data, at, 0xF5, 0xFF)
        )
        expected = owed | lead2 << one | lead3 << two | lead4 << three
        if out_of_range & inside or expected != high & ~lead2:
            return False
        owed = lead2 >> (word - one) | lead3 >> (word - two) | lead4 >> (word - three)
    return not owed
