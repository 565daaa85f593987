"""Finding frequent substrings, by sorting a text's suffixes for as long as many of them agree.

A suffix is its place shifted left by eight bits, plus the bytes that a token there may have.
"""

import numpy as np

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import LETTER, NUMBER, OTHER, SPACE, character

UNFILTERED, CLEAN, STRICT, BALANCED, CONSISTENT = range(5)
LONGEST = 255
STACK = 256 * 256  # groups that can be waiting: one for each byte at each depth


@kernel
def place_suffixes(
    text: Array, bounds: Array, longest: int, mode: int, low: int, slots: Array, suffixes: Array
) -> None:
    """A counting sort by the first two bytes, from `low` on. Without `suffixes`, it only counts."""
    for row in range(len(bounds) - 1):
        end = bounds[row + 1]
        for at in range(bounds[row], end - 1):
            pair = np.uint64((np.int64(text[at]) << 8 | text[at + 1]) - low)
            if pair < len(slots) and (mode == UNFILTERED or text[at] & 0xC0 != 0x80):
                if len(suffixes):
                    suffixes[slots[pair]] = at << 8 | min(end - at, longest)
                slots[pair] += 1


@kernel
def mine(
    text: Array,
    suffixes: Array,
    rule: tuple[int, int, int, bool],
    classes: Array,
    found: Array,
    scratch: tuple[Array, Array, Array, Array, Array],
) -> int:
    """Write the place, length and count of each candidate among suffixes that share two bytes.

    Returns how many there are, which may be more than there was room for.
    """
    least, mode, most_words, capcode = rule
    spare, following, stack, tally, seen = scratch
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(suffixes), 2
    waiting, total = 1, 0
    while waiting:
        waiting -= 1
        first, depth = stack[waiting, 0], stack[waiting, 2]
        group = suffixes[first : stack[waiting, 1]]
        at = group[0] >> 8
        if mode != UNFILTERED and _is_one_words_tail(text, group):
            continue
        kinds = 0
        for i in range(len(group)):
            suffix = group[i]
            following[i] = text[np.uint64((suffix >> 8) + depth)] if depth < suffix & 255 else 256
        for i in range(len(group)):
            seen[kinds] = byte = following[i]
            kinds += tally[byte] == 0
            tally[byte] += 1
        # A string that always goes on alike is no use, unless it ends with a word or a line.
        alike = kinds == 1 and seen[0] != 256
        if not alike or _is_edge(text[at + depth - 1], seen[0]):
            words = _words(text, at, at + depth, mode, capcode, classes)
            if 0 <= words <= most_words and (
                mode <= CLEAN or words < 2 or _ends_words(text, group, depth, capcode, classes)
            ):
                if total < len(found):
                    found[total, 0], found[total, 1], found[total, 2] = at, depth, len(group)
                total += 1
        start = 0
        for byte in seen[:kinds]:
            size, tally[byte] = tally[byte], start
            if size >= least and byte != 256:
                stack[waiting, 0], stack[waiting, 1] = first + start, first + start + size
                stack[waiting, 2], waiting = depth + 1, waiting + 1
            start += size
        if kinds > 1:
            for i in range(len(group)):
                spare[np.uint64(tally[following[i]])] = group[i]
                tally[following[i]] += 1
            for i in range(len(group)):
                group[i] = spare[i]
        for byte in seen[:kinds]:
            tally[byte] = 0
    return total


@kernel
def _is_small(byte: int) -> bool:
    return 0x61 <= byte <= 0x7A


@kernel
def _is_edge(byte: int, following: int) -> bool:
    return not (_is_small(byte) and _is_small(following)) and following & 0xC0 != 0x80


@kernel
def _is_one_words_tail(text: Array, group: Array) -> bool:
    """Whether all the suffixes start inside a word after one letter, as `nited States` does."""
    at = group[0] >> 8
    same = at > 0 and _is_small(text[at]) and _is_small(text[at - 1])
    for suffix in group:
        if not same:
            break
        same = text[(suffix >> 8) - 1] == text[at - 1]
    return same


@kernel
def _class(text: Array, at: int, end: int, capcode: bool, classes: Array) -> tuple[int, int]:
    kind, size = character(text, at, end, classes)
    is_marker = capcode and size == 1 and 0x41 <= text[at] <= 0x5A
    is_mark = kind > OTHER and not kind & SPACE and kind & OTHER
    return OTHER if is_marker else LETTER if is_mark else kind, size


@kernel
def _words(text: Array, start: int, stop: int, mode: int, capcode: bool, classes: Array) -> int:
    """How many words or numbers the string touches; -1 if the mode forbids it."""
    at, words, last, before_last, plain = start, 0, 0, 0, True
    while at < stop:
        kind, size = _class(text, at, stop, capcode, classes)
        is_cut_short = text[at] >= 0xC2 and character(text, at, len(text), classes)[1] > size
        if is_cut_short and mode != UNFILTERED and at > start + (text[start] == 0x20):
            return -1  # no token starts inside a character, so only bytes could follow it
        if text[at] == 0x27 and last & LETTER and at + 1 < stop and _is_small(text[at + 1]):
            kind = LETTER
        if kind & (LETTER | NUMBER):
            words += not last & (LETTER | NUMBER)
        elif text[at] != 0x20 or last & SPACE:
            plain = False
        at, last, before_last = at + size, kind, last
    if mode == UNFILTERED or not words:
        return words
    # Words own the space before them, and so none may take the space after.
    if text[stop - 1] == 0x20 and not before_last & SPACE:
        return -1
    return words if mode != STRICT or (plain and (words == 1 or text[start] == 0x20)) else -1


@kernel
def _ends_words(text: Array, group: Array, depth: int, capcode: bool, classes: Array) -> bool:
    """Whether the first `depth` bytes stop outside a word in most of the suffixes."""
    stop = (group[0] >> 8) + depth
    last = stop - 1
    while last > stop - depth and text[last] & 0xC0 == 0x80:
        last -= 1
    if not _class(text, last, stop, capcode, classes)[0] & (LETTER | NUMBER):
        return True
    ended = 0
    for suffix in group:
        kind = _class(text, (suffix >> 8) + depth, len(text), capcode, classes)[0]
        ended += not kind & (LETTER | NUMBER)
    return 2 * ended > len(group)
