"""The named split patterns, 64 bytes at a time. The idea is gigatoken's.

Bit `i` of each mask describes byte `i` of a window, so `mask << 1` reads "the byte before is".
A window always opens at the start of a chunk. No pattern looks behind, so windows share no state.
What is rare and hard ends the part of a window that is `known`, and is left to `match`.
"""

import numpy as np

from tokenflow.kernels.intrinsics import bit_length, bytes_between, load_word, lowest_bit, scratch
from tokenflow.kernels.jit import Array, Word, inlined_kernel, kernel
from tokenflow.kernels.match import APOSTROPHE, BLANK, GPT2, O200K, QWEN2, SLASH, contraction_end
from tokenflow.kernels.unicode import LETTER, LOWER, OTHER, UPPER, character

WINDOW = 64
REACH = WINDOW + 8  # bytes that may be read

_NONE, _ONE = np.uint64(0), np.uint64(1)
_CAPITAL, _SMALL, _CASELESS = LETTER | UPPER, LETTER | LOWER, LETTER | UPPER | LOWER
_MARK = OTHER | UPPER | LOWER


@inlined_kernel
def window_starts(text: Array, at: int, end: int, style: int, classes: Array) -> Word:
    """The chunk starts after `at` that this window is enough to be sure of."""
    capitals, smalls = bytes_between(text, at, 65, 90), bytes_between(text, at, 97, 122)
    digits = bytes_between(text, at, 48, 57)
    blanks = bytes_between(text, at, BLANK, BLANK)
    spaces = bytes_between(text, at, 9, 13) | blanks
    known = _below(end - at)
    caseless = marks = inner = _NONE  # `inner` has a character's bytes after its first
    if bytes_between(text, at, 0x80, 0xFF) & known:
        wide_capitals, wide_smalls, caseless, marks, inner, known = _wide(text, at, end, classes)
        capitals, smalls = capitals | wide_capitals, smalls | wide_smalls
    letters = capitals | smalls | caseless
    if style == O200K:
        letters |= marks
    others = ~(letters | digits | spaces)

    if style == GPT2:
        words = (_firsts(letters) | _firsts(digits) | _firsts(others)) & ~(blanks << 1)
        starts = words | _firsts(spaces) | (spaces & ~(spaces >> 1))
    else:
        newlines = tails = bytes_between(text, at, 10, 10) | bytes_between(text, at, 13, 13)
        starts, indents = _NONE, spaces & ~newlines
        if style == O200K:
            tails |= bytes_between(text, at, SLASH, SLASH)
            starts = capitals & smalls << 1
            # Where these cut depends on the rest of the word, or on the length of a run of symbols.
            known &= _below(lowest_bit(capitals & (caseless | marks) << 1 | marks & others << 1))
        kept_by_symbols = _onward(newlines & others << 1, tails)
        symbols = _firsts(others & ~kept_by_symbols) & ~(blanks << 1)
        after_symbol = ((symbols << 1) + inner) & ~inner
        words = _firsts(letters) & ~(indents << 1) & ~after_symbol
        starts |= symbols | words | _number_starts(digits, style)
        starts |= _firsts(spaces & ~kept_by_symbols) | (indents & ~(spaces >> 1))
        starts |= _last_indents(indents, newlines)

    # In o200k a contraction ends a word. Elsewhere it is a chunk of its own.
    apostrophes = bytes_between(text, at, APOSTROPHE, APOSTROPHE) & known
    apostrophes &= letters << 1 if style == O200K else starts
    while apostrophes:
        place = lowest_bit(apostrophes)
        apostrophes &= apostrophes - _ONE
        stop = contraction_end(text, at + place, end, style) - at
        if stop > place:
            starts &= _below(place + (style != O200K)) | ~_below(stop)
            starts |= _below(stop + 1) & ~_below(stop)
            if style == O200K:
                apostrophes &= ~_below(stop + 1)
    # How the last run of spaces is cut depends on what follows the window.
    return starts & _below(bit_length(known & ~spaces)) & ~_ONE


@kernel
def _wide(text: Array, at: int, end: int, classes: Array) -> tuple[Word, ...]:
    """Beyond ASCII: capitals, small and caseless letters, marks, inner bytes, and what is known."""
    kinds = scratch(WINDOW, np.uint8)  # at the first byte of each character
    kinds[:] = 0
    following = bytes_between(text, at, 0x80, 0xBF) & _below(end - at)
    known = _below(min(end - at, WINDOW - 2))  # the last character may reach past the window
    low_second = bytes_between(text, at + 1, 0x80, 0x9F)
    twos = bytes_between(text, at, 0xC2, 0xDF) & following >> 1
    threes = bytes_between(text, at, 0xE0, 0xEF) & following >> 1 & following >> 2
    threes &= ~(bytes_between(text, at, 0xE0, 0xE0) & low_second)  # overlong
    threes &= ~(bytes_between(text, at, 0xED, 0xED) & ~low_second)  # surrogates
    inner = (twos | threes) << 1 | threes << 2

    # The masks have checked these, so the loop has no branch to mispredict.
    plain = twos | threes
    while plain:
        place = lowest_bit(plain)
        plain &= plain - _ONE
        word = np.int64(load_word(text, at + place))
        code = (word & 0x1F) << 12 | word >> 2 & 0xFC0 | word >> 16 & 0x3F
        kinds[np.uint64(place)] = classes[np.uint64(code if word & 0x20 else code >> 6)]
    wide = bytes_between(text, at, 0x80, 0xFF) & known
    rest = wide & ~(twos | threes | inner)
    while rest:
        place = lowest_bit(rest)
        kinds[place], size = character(text, at + place, end, classes)
        bits = _below(size) << place
        inner |= bits & bits << 1
        rest &= ~bits

    capitals, smalls = _of_kind(kinds, _CAPITAL, inner), _of_kind(kinds, _SMALL, inner)
    caseless, marks = _of_kind(kinds, _CASELESS, inner), _of_kind(kinds, _MARK, inner)
    usual = capitals | smalls | caseless | marks | _of_kind(kinds, OTHER, inner)
    return capitals, smalls, caseless, marks, inner, known & _below(lowest_bit(wide & ~usual))


@kernel
def _of_kind(kinds: Array, kind: int, inner: Word) -> Word:
    firsts = bytes_between(kinds, 0, kind, kind)
    return firsts | _onward(firsts << 1 & inner, inner)


@kernel
def _below(place: int) -> Word:
    return (_ONE << place) - _ONE if place < WINDOW else ~_NONE


@kernel
def _firsts(runs: Word) -> Word:
    return runs & ~(runs << 1)


@kernel
def _onward(seeds: Word, runs: Word) -> Word:
    """From each seed to the end of its run. Adding a bit to a run of ones carries through it."""
    return seeds | runs & ~(runs + seeds)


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
