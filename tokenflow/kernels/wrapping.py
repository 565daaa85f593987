"""Hard-wrapped lines, joined without loss: a break that the lines' width explains becomes a space.

A joined text opens with two bytes, which name its kind of break and its width, and closes with END.
In between, a lone space stands for a break if the next word would take the line past the width.
KEEP before a space says that it is a space all the same. Other breaks stay as they are.

UTF-8 has no use for these markers. A text that holds one is not joined, and gets KEEP before each.
Saved vocabularies depend on all of this.
"""

import numpy as np

from tokenflow.kernels.jit import Array, kernel

OPEN, KEEP, END = 0xF5, 0xFE, 0xFF  # OPEN is added to the number of the kind of break
NARROWEST, WIDTHS = 40, 64
_BREAKS = [b"\n", b"\r\n", b" \n", *(b"\n" + b" " * indent for indent in (1, 2, 3, 4, 6, 8))]
GROWTH = max(map(len, _BREAKS))  # the most bytes that one byte is restored to
BREAKS = np.array([[len(gap), *gap.ljust(GROWTH)] for gap in _BREAKS], np.uint8)  # size, then bytes

_SPACE, _NEWLINE, _RETURN = b" \n\r"
_LEAST_GAIN = 3  # breaks, to pay for the markers at both ends


@kernel
def join(
    text: Array, bounds: Array, breaks: Array, gains: Array, coded: Array, ends: Array
) -> None:
    to = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], bounds[row + 1]
        kind, width = _layout(text, at, end, breaks, gains)
        if width:
            coded[to], coded[to + 1] = OPEN + kind, 0x80 + width - NARROWEST
            to = _join(text, at, end, breaks[kind], width, coded, to + 2)
            coded[to], to = END, to + 1
        else:
            for byte in text[at:end]:
                coded[to] = KEEP
                to += byte >= OPEN
                coded[to], to = byte, to + 1
        ends[row + 1] = to


@kernel
def rewrap(
    coded: Array, final: bool, breaks: Array, state: Array, text: Array, places: Array
) -> int:
    """Write the text, and each byte's place in it. Returns how many bytes could be decided yet.

    Any bytes will do. `state` carries over to the next call.
    """
    kind, width, column, after_word = state[0], state[1], state[2], state[3]
    at = to = 0
    while at < len(coded):
        byte, start, size = coded[at], to, 1
        if byte == END:
            width = 0
        elif byte >= OPEN:
            if at + 1 == len(coded):
                break
            size = 2
            if byte == KEEP:
                text[to], to = coded[at + 1], to + 1
            else:
                kind, width = byte - OPEN, NARROWEST + coded[at + 1] % WIDTHS
                column = after_word = 0
        elif byte == _SPACE and width and after_word:
            stop, length = _word(coded, at + 1, len(coded))
            if stop == len(coded) and not final:
                break
            if stop > at + 1 and column <= width <= column + length:
                for restored in breaks[kind, 1 : 1 + breaks[kind, 0]]:
                    text[to], to = restored, to + 1
            else:
                text[to], to = byte, to + 1
        else:
            text[to], to = byte, to + 1
        if to > start:
            column, after_word = _column(text, start, to, column), not _is_blank(text[to - 1])
        places[at] = places[at + size - 1] = start
        at += size
    places[at] = to
    state[0], state[1], state[2], state[3] = kind, width, column, after_word
    return at


@kernel
def _layout(text: Array, start: int, end: int, breaks: Array, gains: Array) -> tuple[int, int]:
    """The kind of break and the width that explain the most; a width of 0 if none is worth it."""
    gains.fill(0)  # a row for each kind of break, and a last for spaces that would need KEEP
    at, column = _word(text, start, end)
    while at < end:
        word = _gap(text, at, end)
        stop, length = _word(text, word, end)
        if stop == at:
            return 0, 0  # a marker
        if at > start and stop > word and column + length >= NARROWEST:
            kind = 0
            while kind < len(breaks) and not _is_break(text, at, word, breaks[kind]):
                kind += 1
            if kind < len(breaks) or (word == at + 1 and text[at] == _SPACE):
                for width in range(
                    max(column, NARROWEST), min(column + length + 1, NARROWEST + WIDTHS)
                ):
                    gains[kind, width - NARROWEST] += 1
        at, column = stop, _column(text, at, word, column) + length
    most, best = _LEAST_GAIN - 1, (0, 0)
    for kind in range(len(breaks)):
        for wider in range(WIDTHS):
            gain = gains[kind, wider] - gains[len(breaks), wider]
            if gain > most:
                most, best = gain, (kind, NARROWEST + wider)
    return best


@kernel
def _join(text: Array, start: int, end: int, gap: Array, width: int, coded: Array, to: int) -> int:
    at, column = start, 0
    while at < end:
        word = _gap(text, at, end)
        stop, length = _word(text, word, end)
        kept = at
        if at > start and stop > word and column <= width <= column + length:
            if _is_break(text, at, word, gap):
                coded[to], to, kept = _SPACE, to + 1, word
            elif word == at + 1 and text[at] == _SPACE:
                coded[to], to = KEEP, to + 1
        for byte in text[kept:stop]:
            coded[to], to = byte, to + 1
        at, column = stop, _column(text, at, word, column) + length
    return to


@kernel
def _is_blank(byte: int) -> bool:
    return byte in (_SPACE, _NEWLINE, _RETURN)


@kernel
def _gap(text: Array, at: int, end: int) -> int:
    while at < end and _is_blank(text[at]):
        at += 1
    return at


@kernel
def _word(text: Array, at: int, end: int) -> tuple[int, int]:
    """Where the word at `at` stops, and its length in characters."""
    length = 0
    while at < end and text[at] < OPEN and not _is_blank(text[at]):
        at, length = at + 1, length + (text[at] & 0xC0 != 0x80)
    return at, length


@kernel
def _column(text: Array, start: int, stop: int, column: int) -> int:
    for byte in text[start:stop]:
        column = 0 if byte == _NEWLINE else column + (byte & 0xC0 != 0x80)
    return column


@kernel
def _is_break(text: Array, start: int, stop: int, gap: Array) -> bool:
    same = stop - start == gap[0]
    for at in range(start, stop):
        same = same and text[at] == gap[1 + at - start]
    return same
