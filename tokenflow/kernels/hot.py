"""A small table of the chunks in use just now, which answers for about 96% of all that occur.

A table of every chunk is too large for the CPU's caches. Here a chunk has one place only, and a
slot is half a cache line: 16 bytes of key, then what counting or encoding keeps of the chunk.
The key is the chunk itself, padded with zeros. Its length is added to its hash, so chunks that
differ only in trailing zeros never meet in one slot.
"""

import numpy as np

from tokenflow.kernels.intrinsics import copy_32_bytes, copy_items, mask_16_bytes, prefetch
from tokenflow.kernels.jit import Array, kernel

KEY, SLOT = 16, 32  # bytes
GROUP = 384  # chunks that go through each step together, without leaving the CPU's first cache
KEY_WORDS = 2 * GROUP
ROOM = 32  # bytes to allow for each chunk that is set aside; few are longer

_VECTOR = 32  # bytes that `append` copies at once, needed or not
_UNFIT = KEY + 1  # as a length, it leads to a slot that never holds this key
_MASKS = np.tri(_UNFIT + 1, KEY, -1, np.uint8).ravel() * np.uint8(255)
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_FACTORS = np.uint64(0x9E3779B1), np.uint64(0x85EBCA77)


def new_slots(count: int) -> Array:
    """`count` is a power of two."""
    size = SLOT * (count + _UNFIT)
    room = np.zeros(size + SLOT, np.uint8)
    return room[-room.ctypes.data % SLOT :][:size]  # so that no slot straddles two cache lines


@kernel
def locate(text: Array, bounds: Array, count: int, slots: Array, keys: Array, homes: Array) -> None:
    """Write the key and the slot of each of the first chunks, and start fetching those slots.

    Taken one at a time, two of the steps vectorize, and the others are a few instructions each.
    """
    for i in range(count):
        homes[i] = KEY * min(bounds[i + 1] - bounds[i], _UNFIT)
    readable = count
    while readable and bounds[readable - 1] + KEY > len(text):
        readable -= 1
        keys[2 * readable], keys[2 * readable + 1], homes[readable] = 0, 0, KEY * _UNFIT
    for i in range(readable):
        mask_16_bytes(keys, 2 * i, text, bounds[i], _MASKS, homes[i])
    last_slot = len(slots) // SLOT - _UNFIT - 1
    for i in range(count):
        # AVX2 and NEON multiply only halves of words. Times 9 is a shift and an addition, and
        # keeps the two words from changing places unnoticed.
        word = keys[2 * i] + np.uint64(9) * keys[2 * i + 1]
        hashed = (word & _LOW) * _FACTORS[0] + (word >> _HALF) * _FACTORS[1]
        homes[i] = SLOT * (np.int64(hashed) >> 24 & last_slot) + SLOT // KEY * homes[i]
    for i in range(count):
        prefetch(slots, homes[i])


@kernel
def has_room(rows: Array, ends: Array, row: int, count: int, size: int) -> bool:
    """Whether `append` can make `count` rows, of `size` bytes in all, from this one on."""
    return row + count < len(ends) and ends[row] + size + _VECTOR <= len(rows)


@kernel
def append(rows: Array, ends: Array, row: int, source: Array, start: int, size: int) -> None:
    """Make these bytes a row."""
    to = ends[np.uint64(row)]
    if size <= _VECTOR and start + _VECTOR <= len(source):
        copy_32_bytes(rows, to, source, start)
    else:
        copy_items(rows, to, source, start, size)
    ends[np.uint64(row + 1)] = to + size
