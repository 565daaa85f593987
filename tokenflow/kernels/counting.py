"""Counting through the hot table. A slot keeps a count and a length until a rival takes it."""

import numpy as np

from tokenflow.kernels.hot import GROUP, KEY, KEY_WORDS, SLOT, append, has_room, locate
from tokenflow.kernels.intrinsics import copy_16_bytes, same_16_bytes, scratch
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.scan import scan

_COUNT, _LENGTH = 2, 3  # words of a slot


@kernel
def count_hot(
    text: Array,
    offsets: Array,
    row: int,
    at: int,
    style: int,
    classes: Array,
    slots: Array,
    words: Array,
    chunks: Array,
    ends: Array,
    counts: Array,
) -> tuple[int, int, int]:
    """Split and count from `at` in `row` on, until rows or room run out.

    `words` views the `slots` as int64. What leaves them, or is too long to enter, goes to `chunks`,
    `ends` and `counts`. Returns the row and the place to go on from, and how many chunks left.
    """
    bounds, homes = scratch(GROUP, np.int64), scratch(GROUP, np.int64)
    keys = scratch(KEY_WORDS, np.uint64)
    left = 0
    while at < offsets[-1]:
        bounds[0] = at
        count, next_row = scan(text, offsets, row, style, classes, bounds)
        if not has_room(chunks, ends, left, count, bounds[count] - at + KEY * count):
            break
        locate(text, bounds, count, slots, keys, homes)
        for i in range(count):
            home, slot = homes[i], words[homes[i] >> 3 :]
            if same_16_bytes(keys, 2 * i, slots, home) and slot[_COUNT]:
                slot[_COUNT] += 1
                continue
            length = bounds[i + 1] - bounds[i]
            if length > KEY or bounds[i] + KEY > len(text):
                append(chunks, ends, left, text, bounds[i], length)
                counts[left], left = 1, left + 1
                continue
            left = _evict(slots, home, slot, chunks, ends, counts, left)
            copy_16_bytes(slot, 0, keys, 2 * i)
            slot[_COUNT], slot[_LENGTH] = 1, length
        row, at = next_row, bounds[count]
    return row, at, left


@kernel
def drain(slots: Array, words: Array, chunks: Array, ends: Array, counts: Array) -> int:
    """Write all the table's chunks and counts. Returns how many there are."""
    left = 0
    for home in range(0, len(slots), SLOT):
        left = _evict(slots, home, words[home >> 3 :], chunks, ends, counts, left)
    return left


@kernel
def _evict(
    slots: Array, home: int, slot: Array, chunks: Array, ends: Array, counts: Array, left: int
) -> int:
    """An empty slot is written out too, to spare a branch; but the next row overwrites it."""
    append(chunks, ends, left, slots, home, slot[_LENGTH])
    counts[np.uint64(left)] = slot[_COUNT]
    return left + (slot[_COUNT] > 0)
