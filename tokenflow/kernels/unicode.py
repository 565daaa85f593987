"""Character classes, pinned to Unicode 16 so that no upgrade can change a token id.

Hugging Face's tokenizers and tiktoken use that version too. unicode16.txt lists every code point
from zero, in runs: a letter of `_KINDS`, then the length of the run.
"""

from pathlib import Path

import numpy as np

from tokenflow.kernels.jit import Array, kernel

LETTER, NUMBER, SPACE, OTHER = 1, 2, 4, 8  # each character is exactly one of these
NEWLINE = 16
UPPER, LOWER = 32, 64  # what may stand in either part of an o200k word

_KINDS = {
    "U": LETTER | UPPER,  # Lu, Lt
    "L": LETTER | LOWER,  # Ll
    "C": LETTER | UPPER | LOWER,  # Lm, Lo
    "M": OTHER | UPPER | LOWER,  # marks
    "N": NUMBER,
    "S": SPACE,
    "R": SPACE | NEWLINE,
    "O": OTHER,
    "X": OTHER,  # unassigned
}
_RUNS = Path(__file__).with_name("unicode16.txt").read_text(encoding="ascii").split()
_LENGTHS = [int(run[1:]) for run in _RUNS]

CLASSES = np.repeat(np.array([_KINDS[run[0]] for run in _RUNS], np.uint8), _LENGTHS)


def unassigned() -> Array:
    """For each code point, whether it has no character."""
    return np.repeat([run[0] == "X" for run in _RUNS], _LENGTHS)


@kernel
def code_point(text: Array, at: int, end: int) -> tuple[int, int]:
    """The code point at `at < end` and its size. A byte that is not UTF-8 is U+FFFD, of size 1."""
    lead = np.int64(text[at])
    if lead < 0x80:
        return lead, 1
    second = np.int64(text[at + 1]) ^ 0x80 if at + 1 < end else 0x40
    if lead < 0xC2 or second >= 0x40:
        return 0xFFFD, 1
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    third = np.int64(text[at + 2]) ^ 0x80 if at + 2 < end else 0x40
    if lead < 0xF0:
        code = (lead & 0x0F) << 12 | second << 6 | third
        valid = third < 0x40 and code >= 0x800 and code >> 11 != 0xD800 >> 11
        return (code, 3) if valid else (0xFFFD, 1)
    fourth = np.int64(text[at + 3]) ^ 0x80 if at + 3 < end else 0x40
    code = (lead & 0x0F) << 18 | second << 12 | third << 6 | fourth
    valid = third | fourth < 0x40 and 0x10000 <= code <= 0x10FFFF
    return (code, 4) if valid else (0xFFFD, 1)


@kernel
def character(text: Array, at: int, end: int, classes: Array) -> tuple[int, int]:
    """The class and size of the character at `at`; zeros at the end of the text."""
    if at >= end:
        return 0, 0
    code, size = code_point(text, at, end)
    return np.int64(classes[np.uint64(code)]), size


@kernel
def breaks_utf8(text: Array) -> bool:
    """Whether a byte may not follow the three before it. Without a branch, this vectorizes."""
    wrong = False
    for at in range(len(text) - 3):
        third, second, last, byte = text[at], text[at + 1], text[at + 2], text[at + 3]
        wrong |= ((last >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)) != (byte & 0xC0 == 0x80)
        wrong |= (byte & 0xFE == 0xC0) | (byte > 0xF4)
        wrong |= (last == 0xE0) & (byte < 0xA0) | (last == 0xED) & (byte >= 0xA0)
        wrong |= (last == 0xF0) & (byte < 0x90) | (last == 0xF4) & (byte >= 0x90)
    return wrong
