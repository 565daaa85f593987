"""Chunk boundaries without a regex, 64 bytes at a time. The idea is gigatoken's.

Bit `i` of each mask describes byte `i` of a window, so `mask << 1` reads "the byte before is".
A window always opens at the start of a chunk. No pattern looks behind, so windows share no state.
"""

import numpy as np

from tokenflow.kernels.intrinsics import bit_count, bit_length, bytes_between, lowest_bit
from tokenflow.kernels.jit import Array, Word, kernel
from tokenflow.kernels.match import (
    APOSTROPHE,
    BLANK,
    GPT2,
    O200K,
    QWEN2,
    chunk_end,
    contraction_end,
    run_end,
)
from tokenflow.kernels.unicode import LETTER, NUMBER, OTHER, character

WINDOW = 64
_NONE, _ONE = np.uint64(0), np.uint64(1)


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
        starts = _NONE
        if style != O200K and at + WINDOW <= len(text):
            starts = _window_starts(text, at, end, style, classes)
        if not starts:
            count += 1
            at = bounds[count] = chunk_end(text, at, end, style, classes)
            continue
        base, at = at, at + bit_length(starts) - 1
        slot, count = count + 1, count + bit_count(starts)
        while starts:
            # Eight at a time, some of them junk: a branch for each would be mispredicted.
            for step in range(8):
                bounds[np.uint64(slot + step)] = base + lowest_bit(starts)
                starts &= starts - _ONE
            slot += 8
    return count, row


@kernel
def _window_starts(text: Array, at: int, end: int, style: int, classes: Array) -> Word:
    """The chunk starts after `at` that this window is enough to be sure of."""
    letters = bytes_between(text, at, 65, 90) | bytes_between(text, at, 97, 122)
    digits = bytes_between(text, at, 48, 57)
    blanks = bytes_between(text, at, BLANK, BLANK)
    spaces = bytes_between(text, at, 9, 13) | blanks
    known = _below(end - at)
    inner = _NONE  # a character's bytes after its first
    wide = bytes_between(text, at, 0x80, 0xFF) & known
    while wide:
        place = lowest_bit(wide)
        kind, size = character(text, at + place, end, classes)
        if not kind & (LETTER | OTHER):  # wide spaces and digits are rare: leave them to chunk_end
            known = _below(place)
            break
        bits = _below(size) << place
        letters |= bits if kind & LETTER else _NONE
        inner |= bits & bits << 1
        wide &= ~bits
    others = ~(letters | digits | spaces)

    if style == GPT2:
        words = (_firsts(letters) | _firsts(digits) | _firsts(others)) & ~(blanks << 1)
        starts = words | _firsts(spaces) | (spaces & ~(spaces >> 1))
    else:
        newlines = bytes_between(text, at, 10, 10) | bytes_between(text, at, 13, 13)
        indents = spaces & ~newlines
        symbols = _firsts(others) & ~(blanks << 1)
        # Adding a bit to a run of ones carries it to just past the run.
        after_symbol = ((symbols << 1) + inner) & ~inner
        words = _firsts(letters) & ~(indents << 1) & ~after_symbol
        kept_by_symbols = newlines & ~(newlines + (newlines & others << 1))
        starts = symbols | words | _number_starts(digits, style)
        starts |= _firsts(spaces & ~kept_by_symbols) | (indents & ~(spaces >> 1))
        starts |= _last_indents(indents, newlines)

    apostrophes = bytes_between(text, at, APOSTROPHE, APOSTROPHE) & starts & known
    while apostrophes:
        place = lowest_bit(apostrophes)
        apostrophes &= apostrophes - _ONE
        stop = contraction_end(text, at + place, end, style) - at
        if stop > place:
            starts &= _below(place + 1) | ~_below(stop)
            starts |= _below(stop + 1) & ~_below(stop)
    # How the last run of spaces is cut depends on what follows the window.
    return starts & _below(bit_length(known & ~spaces)) & ~_ONE


@kernel
def _below(place: int) -> Word:
    return (_ONE << place) - _ONE if place < WINDOW else ~_NONE


@kernel
def _firsts(runs: Word) -> Word:
    return runs & ~(runs << 1)


@kernel
def _number_starts(digits: Word, style: int) -> Word:
    if style == QWEN2:
        return digits
    starts = group = _firsts(digits)
    while group:
        group = group << 3 & digits & digits << 1 & digits << 2
        starts |= group
    return starts


@kernel
def _last_indents(indents: Word, newlines: Word) -> Word:
    """The first space after a newline, unless only spaces lie between it and another newline."""
    starts = indents & newlines << 1
    trailing = indents & newlines >> 1
    while trailing:
        starts &= ~trailing
        trailing = trailing >> 1 & indents
    return starts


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
