"""Cutting text by any pattern, with the two automata that `chunks.tables` makes of it.

One reads symbols backward, and writes places. The other reads places forward, and writes states.
ASCII is its own symbol. Any other byte, and the first of a row, becomes HIGH plus the compiler's
symbol for it. A state has the bit HIGH where a chunk starts.
"""

from typing import NamedTuple

import numpy as np

from tokenflow import spill
from tokenflow.kernels.intrinsics import bytes_between, copy_items, lowest_bit
from tokenflow.kernels.jit import Array, Word, inlined_kernel, kernel
from tokenflow.kernels.unicode import code_point

HIGH = 128
MOST_ROWS = 1024

_SCALE = np.uint64(256 * MOST_ROWS >> 16)  # times a place, which is a uint16, is its row's start
_BLOCK = 1 << 15  # bytes of whole rows that go through each pass together, in the CPU's cache
_LANES, _LANE = 8, 264  # stretches that are read side by side, and the length of each
_ESCAPED = 0xDC00  # plus a byte that is not UTF-8, as in Python


class Tables(NamedTuple):
    symbols: Array  # by code point
    backward: Array
    forward: Array


def lay_out(symbols: Array, backward: Array, forward: Array) -> Tables:
    """The compiler's tables, in rows of 256."""
    earlier, later = (np.zeros((len(backward), 2, HIGH), kind) for kind in (np.uint16, np.uint8))
    places = backward * (256 // int(_SCALE))
    earlier[:, 0], earlier[:, 1, : backward.shape[1]] = places[:, symbols[:HIGH]], places
    later[:, :, : forward.shape[1]] = (forward >> 1 | HIGH * (forward & 1))[:, None]
    return Tables(symbols + np.uint8(HIGH), earlier.ravel(), later.ravel())


def find_cuts(text: Array, offsets: Array, tables: Tables) -> Array:
    """A bit for each byte of `text`, set where a chunk of these rows starts or ends."""
    first, last = offsets.item(0), offsets.item(-1)
    room = 128 + (last - first if last - first <= _BLOCK else _BLOCK + np.diff(offsets).max())
    cuts = spill.zeros(last // 64 + 2, np.uint64, text)
    block, places = spill.empty(room, np.uint8, text), spill.empty(room, np.uint16, text)
    _mark(text, offsets, *tables, block, places, cuts)
    return cuts.view(np.uint8)


@kernel
def _mark(
    text: Array,
    offsets: Array,
    symbols: Array,
    backward: Array,
    forward: Array,
    block: Array,
    places: Array,
    cuts: Array,
) -> None:
    row = 0
    while row + 1 < len(offsets):
        origin = offsets[row] & ~63  # so that 64 states make one word of `cuts`
        first = size = offsets[row] - origin
        block[:first] = 0
        while row + 1 < len(offsets) and size < _BLOCK:
            _classify(text[offsets[row] : offsets[row + 1]], symbols, block[size:])
            row += 1
            size = offsets[row] - origin
        _run(backward, block, places, size - 1, size - first, -1)
        _run(forward, places, block, first, size - first, 1)
        block[size : size + 64] = 0
        block[size] = HIGH
        for at in range(0, size + 1, 64):
            cuts[origin + at >> 6] |= bytes_between(block, at, HIGH, 255)


@kernel
def _classify(row: Array, symbols: Array, block: Array) -> None:
    copy_items(block, 0, row, 0, len(row))
    at = 0
    while at < len(row):
        code, size = code_point(row, at, len(row))
        if size == 1 and code >= HIGH:
            code = _ESCAPED + row[at]
        for inner in (size >> 2, size >> 1, size - 1):  # all of them, without a branch
            block[np.uint64(at + inner)] = HIGH
        block[np.uint64(at)] = symbols[np.uint64(code)]
        at += size
        plain = 64
        while plain == 64 and at < len(row) and row[np.uint64(at)] < HIGH:
            plain = lowest_bit(bytes_between(block, at, HIGH, 255))
            at += plain
    block[0] |= 1


@inlined_kernel
def _run(table: Array, read: Array, states: Array, at: int, count: int, way: int) -> None:
    """Write the state after each of `count` items, going this way from `at`.

    Each state waits for the one before, so a CPU is mostly idle unless it has several to work on.
    Each lane starts from a guess, and is then put right until the guess no longer shows.
    """
    state, lane = np.uint64(0), way * _LANE
    for _ in range(count // (_LANES * _LANE)):
        a = b = c = d = e = f = g = h = state
        tile = at if way > 0 else at - _LANES * _LANE + 1
        source, target = read[tile:], states[tile:]
        for step in range(0, _LANE, 2):
            i = step if way > 0 else _LANES * _LANE - 1 - step
            a = _two_steps(table, a, way, source, target, i)
            b = _two_steps(table, b, way, source, target, i + lane)
            c = _two_steps(table, c, way, source, target, i + 2 * lane)
            d = _two_steps(table, d, way, source, target, i + 3 * lane)
            e = _two_steps(table, e, way, source, target, i + 4 * lane)
            f = _two_steps(table, f, way, source, target, i + 5 * lane)
            g = _two_steps(table, g, way, source, target, i + 6 * lane)
            h = _two_steps(table, h, way, source, target, i + 7 * lane)
        for _ in range(_LANES):
            for i in range(at, at + lane, way):
                guess = states[np.uint64(i)]
                state = _step(table, state, way, read, states, i)
                if state == guess:
                    break
            at += lane
            state = np.uint64(states[at - way])
    for i in range(at, at + way * (count % (_LANES * _LANE)), way):
        state = _step(table, state, way, read, states, i)


@kernel
def _two_steps(table: Array, state: Word, way: int, read: Array, states: Array, at: int) -> Word:
    """A CPU can write two neighbours to its cache at once."""
    return _step(table, _step(table, state, way, read, states, at), way, read, states, at + way)


@kernel
def _step(table: Array, state: Word, way: int, read: Array, states: Array, at: int) -> Word:
    item = np.uint64(read[np.uint64(at)])
    following = table[_SCALE * item + state if way > 0 else _SCALE * state + item]
    states[np.uint64(at)] = following
    return np.uint64(following)
