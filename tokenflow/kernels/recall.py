"""Encoding through the hot table. What it lacks is set aside, and filled in afterwards."""

import numpy as np

from tokenflow.kernels.hot import GROUP, KEY, KEY_WORDS, append, has_room, locate
from tokenflow.kernels.intrinsics import (
    copy_16_bytes,
    copy_32_bytes,
    prefetch,
    same_16_bytes,
    scratch,
)
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.scan import scan

SLACK = 16  # ids that may be read or written past the end of those that count

_HEAT, _SIZE = 30, 31  # a slot's last bytes; its ids lie between them and the key
_MOST_IDS = 7  # in a slot
_AHEAD = 16  # rows fetched before they are needed


@kernel
def recall(
    text: Array,
    offsets: Array,
    row: int,
    at: int,
    style: int,
    classes: Array,
    slots: Array,
    hits: Array,
    missed: Array,
    missed_ends: Array,
    gaps: Array,
    marks: Array,
) -> tuple[int, int, int]:
    """Split from `at` in `row` on, until rows or room run out, and copy known ids to `hits`.

    Other chunks go to `missed`. `gaps` says where in `hits` each belongs, and then where those
    end. At the end of each row, `marks` gets the number of hits and misses so far.
    Returns the row and the place to go on from, and the number of misses.
    """
    bounds, homes = scratch(GROUP, np.int64), scratch(GROUP, np.int64)
    keys = scratch(KEY_WORDS, np.uint64)
    to = misses = 0
    while row + 1 < len(offsets):
        if at == offsets[row + 1]:
            row += 1
            marks[row, 0], marks[row, 1] = to, misses
            continue
        bounds[0] = at
        count, _ = scan(text, offsets[: row + 2], row, style, classes, bounds)
        if to + _MOST_IDS * count + SLACK > len(hits):
            break
        if not has_room(missed, missed_ends, misses, count, bounds[count] - at):
            break
        locate(text, bounds, count, slots, keys, homes)
        for i in range(count):
            home = homes[i]
            size = slots[np.uint64(home + _SIZE)]
            if same_16_bytes(keys, 2 * i, slots, home) and size:
                copy_16_bytes(hits, to, slots, home + KEY)
                to += size
            else:
                append(missed, missed_ends, misses, text, bounds[i], bounds[i + 1] - bounds[i])
                gaps[np.uint64(misses)] = to
                misses += 1
        at = bounds[count]
    gaps[misses] = to
    return row, at, misses


@kernel
def admit(
    missed: Array, missed_ends: Array, rows: Array, known: Array, offsets: Array, slots: Array
) -> int:
    """Offer the table each missed chunk, whose ids are that row of `known`. Returns their total.

    A chunk's misses heat its slot, and those of its rivals cool it. Without that, any rare chunk
    would drive out a common one, which would be missed hundreds of times before the next call.
    """
    homes, keys = scratch(GROUP, np.int64), scratch(KEY_WORDS, np.uint64)
    total, last = 0, len(rows) - 1
    for miss in range(len(rows)):
        i = miss % GROUP
        if not i:
            locate(missed, missed_ends[miss:], min(GROUP, len(rows) - miss), slots, keys, homes)
        prefetch(offsets, rows[min(miss + 2 * _AHEAD, last)])
        prefetch(known, offsets[rows[min(miss + _AHEAD, last)]])
        start, size = offsets[rows[miss]], offsets[rows[miss] + 1] - offsets[rows[miss]]
        total += size
        if missed_ends[miss + 1] - missed_ends[miss] > KEY or KEY + size * known.itemsize > _HEAT:
            continue
        slot = slots[homes[i] :]
        if same_16_bytes(keys, 2 * i, slot, 0) and slot[_SIZE]:
            slot[_HEAT] += slot[_HEAT] < 255
        elif slot[_HEAT]:
            slot[_HEAT] -= 1
        else:
            copy_16_bytes(slot, 0, keys, 2 * i)
            copy_16_bytes(slot, KEY, known, start)
            slot[_HEAT], slot[_SIZE] = 1, size
    return total


@kernel
def fill(
    hits: Array,
    gaps: Array,
    marks: Array,
    rows: Array,
    known: Array,
    offsets: Array,
    ids: Array,
    start: int,
    ends: Array,
) -> None:
    """Write the hits from `ids[start]` on, with these rows of `known` in the gaps.

    `ends` gets the place in `ids` of each of the `marks`.
    """
    to, done = start, 0
    for miss in range(len(rows)):
        to, done = _copy(ids, to, hits, done, gaps[miss]), gaps[miss]
        to = _copy(ids, to, known, offsets[rows[miss]], offsets[rows[miss] + 1])
        gaps[miss] = to - done  # how far the hits after it move
    _copy(ids, to, hits, done, gaps[len(rows)])
    for row in range(len(ends)):
        ends[row] = marks[row, 0] + (gaps[marks[row, 1] - 1] if marks[row, 1] else start)


@kernel
def _copy(target: Array, to: int, source: Array, start: int, stop: int) -> int:
    """Copy a range in whole vectors, one at least: both arrays have SLACK for that."""
    at, step = start, 32 // source.itemsize
    while True:
        copy_32_bytes(target, to + at - start, source, at)
        at += step
        if at >= stop:
            return to + stop - start
