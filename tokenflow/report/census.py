"""Facts about documents that no tokenizer changes: their words and their script."""

import functools

import numpy as np
import regex

from tokenflow.kernels import census as kernels
from tokenflow.ragged import Array, Ragged

_UNICODE_SCRIPTS = (  # noqa: SIM905
    "Latin Cyrillic Greek Arabic Hebrew Hangul Devanagari Bengali Gurmukhi Gujarati Oriya Tamil "
    "Telugu Kannada Malayalam Sinhala Thai Lao Khmer Myanmar Tibetan Georgian Armenian Ethiopic "
    "Thaana Mongolian Syriac Cherokee Tifinagh"
).split()

# The first four are in the kernel's order.
_KINDS = {
    "Space": r"\p{White_Space}",
    "No letters": r"[^\p{L}\p{White_Space}]",
    "Han": r"[\p{L}&&\p{sc=Han}]",
    "Japanese": r"[\p{L}&&[\p{sc=Hiragana}\p{sc=Katakana}]]",
    **{name: rf"[\p{{L}}&&\p{{sc={name}}}]" for name in _UNICODE_SCRIPTS},
    "Other": r"[\p{L}]",
}
SCRIPTS = list(_KINDS)


def census(texts: Ragged) -> tuple[Array, Array]:
    """Each document's words, and the place in SCRIPTS of the script that fills most of it."""
    words, scripts = np.zeros((2, len(texts)), np.int64)
    sizes = np.zeros(len(SCRIPTS), np.int64)
    kernels.census(texts.values, texts.offsets, _kinds(), sizes, words, scripts)
    return words, scripts


@functools.cache
def _kinds() -> Array:
    """By code point. The first kind that fits a character has it."""
    kinds = np.full(0x110000, kernels.NO_LETTER, np.uint8)
    characters = "".join(map(chr, range(0x40000)))  # the later planes hold no letters
    for kind, pattern in reversed(list(enumerate(_KINDS.values()))):
        for run in regex.finditer(f"{pattern}+", characters, regex.VERSION1):
            kinds[run.start() : run.end()] = kind
    return kinds
