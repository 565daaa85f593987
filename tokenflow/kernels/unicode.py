"""Character classes, pinned to Unicode 16 so that no upgrade can change a token id.

Hugging Face's tokenizers and tiktoken use that version too. unicode16.txt lists every code point
from zero, in runs: a letter of `_KINDS`, then the length of the run.
"""

from pathlib import Path

import numpy as np

from tokenflow.kernels.intrinsics import bytes_between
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
    """Whether a byte may not follow the three before it. The last 63 may be left unchecked."""
    wrong = np.uint64(0)
    for at in range(3, len(text) - 63, 64):
        awaited = bytes_between(text, at - 1, 0xC0, 0xFF) | bytes_between(text, at - 2, 0xE0, 0xFF)
        awaited |= bytes_between(text, at - 3, 0xF0, 0xFF)
        wrong |= awaited ^ bytes_between(text, at, 0x80, 0xBF)
        wrong |= bytes_between(text, at, 0xC0, 0xC1) | bytes_between(text, at, 0xF5, 0xFF)
        # Overlong forms, surrogates, and what is beyond Unicode.
        wrong |= bytes_between(text, at - 1, 0xE0, 0xE0) & bytes_between(text, at, 0x80, 0x9F)
        wrong |= bytes_between(text, at - 1, 0xF0, 0xF0) & bytes_between(text, at, 0x80, 0x8F)
        wrong |= bytes_between(text, at - 1, 0xED, 0xED) & bytes_between(text, at, 0xA0, 0xBF)
        wrong |= bytes_between(text, at - 1, 0xF4, 0xF4) & bytes_between(text, at, 0x90, 0xBF)
    return bool(wrong)
