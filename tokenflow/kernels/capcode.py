"""Capcode, after TokenMonster: lower case and a space before every word, and markers to undo that.

`say Hello (NASA)` becomes `D sayC hello (DW nasa)`. C stands for a capital, W for a word in
capitals, and D deletes the space. Since every ASCII capital is folded, no marker needs an escape.

Saved vocabularies depend on all of this, so the case pairs are pinned. cases.txt lists those of
Unicode 14 that convert both ways and keep their size, in runs: the first capital, the last, the
step, and the first small letter.
"""

from pathlib import Path

import numpy as np

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import CLASSES, LETTER, LOWER, OTHER, code_point

CAPITAL, WORD, DELETE, SPACE = b"CWD "
GROWTH = 4  # the most bytes that one byte becomes

_NONE, _MARK, _CASELESS, _SMALL, _BIG = range(5)
# Scripts that put no spaces between words: Thai to Myanmar, Khmer, and those of China and Japan.
_UNSPACED = ((0xE00, 0x10A0), (0x1780, 0x1800), (0x2E80, 0xA000), (0x20000, 0x40000))


def _characters() -> Array:
    """For each code point, its kind in three bits, and above them its other case."""
    table = np.where(CLASSES & LETTER, np.int32(_CASELESS), np.int32(_NONE))
    table[CLASSES & (OTHER | LOWER) == OTHER | LOWER] = _MARK
    for start, stop in _UNSPACED:
        table[start:stop] = _NONE
    for run in Path(__file__).with_name("cases.txt").read_text(encoding="ascii").split():
        first, last, step, first_small = (int(number, 16) for number in run.split(","))
        big = np.arange(first, last + 1, step)
        small = big + first_small - first
        table[big], table[small] = small << 3 | _BIG, big << 3 | _SMALL
    return table


CHARACTERS = _characters()


@kernel
def fold(text: Array, bounds: Array, characters: Array, coded: Array, ends: Array) -> None:
    to = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], bounds[row + 1]
        in_word = in_capitals = False
        while at < end:
            code, size = code_point(text, at, end)
            kind, marker = characters[code] & 7, 0
            if kind == _BIG and not (
                in_capitals and _kind(text, at + size, end, characters) != _SMALL
            ):
                in_capitals = _opens_capitals(text, at + size, end, characters)
                marker = WORD if in_capitals else CAPITAL
            if marker or (kind >= _CASELESS and not in_word) or (kind == _SMALL and in_capitals):
                if at > bounds[row] and text[at - 1] == SPACE:
                    to -= 1
                else:
                    coded[to], to = DELETE, to + 1
                coded[to] = marker
                to += marker != 0
                coded[to], to = SPACE, to + 1
                in_word, in_capitals = True, marker == WORD
            elif kind == _NONE:
                # The end of a contraction is no word of its own.
                in_word = in_word and (code == 0x27 or code == 0x2019)
                in_capitals = False
            _copy(text, at, size, characters[code] >> 3 if kind == _BIG else 0, coded, to)
            at, to = at + size, to + size
        ends[row + 1] = to


@kernel
def unfold(coded: Array, characters: Array, state: Array, text: Array) -> int:
    """Write the text and return its size. Any bytes will do, since a model may emit any.

    `state` carries over to the next call: the case marker in force, and the markers' claim on the
    next space, which is DELETE, SPACE to keep it, or 0.
    """
    case, claim = state[0], state[1]
    at = to = 0
    while at < len(coded):
        code, size = code_point(coded, at, len(coded))
        if code == DELETE:
            case, claim = 0, DELETE
        elif code in (CAPITAL, WORD):
            case, claim = code, claim or SPACE
        elif code == SPACE and claim:
            text[to] = SPACE
            to, claim = to + (claim == SPACE), 0
        else:
            kind = characters[code] & 7
            _copy(
                coded, at, size, characters[code] >> 3 if case and kind == _SMALL else 0, text, to
            )
            to, case, claim = to + size, WORD if case == WORD and kind != _NONE else 0, 0
        at += size
    state[0], state[1] = case, claim
    return to


@kernel
def _kind(text: Array, at: int, end: int, characters: Array) -> int:
    return characters[code_point(text, at, end)[0]] & 7 if at < end else _NONE


@kernel
def _opens_capitals(text: Array, at: int, end: int, characters: Array) -> bool:
    """Whether a second capital stands at `at`, and no small letter after it."""
    if _kind(text, at, end, characters) != _BIG:
        return False
    return _kind(text, at + code_point(text, at, end)[1], end, characters) != _SMALL


@kernel
def _copy(source: Array, at: int, size: int, instead: int, target: Array, to: int) -> None:
    """Copy a character, or write `instead` the code point of another that has the same size."""
    if not instead:
        for place in range(size):
            target[to + place] = source[at + place]
        return
    for place in range(size - 1, 0, -1):
        target[to + place] = 0x80 | instead & 0x3F
        instead >>= 6
    target[to] = instead if size == 1 else (0xF00 >> size) & 0xFF | instead
