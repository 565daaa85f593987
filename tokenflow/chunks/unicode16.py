"""Holding `regex` to Unicode 16, as the scanners, Hugging Face and tiktoken are."""

import numpy as np
import regex

from tokenflow.kernels.unicode import CLASSES, OTHER

_WORD_PART = regex.compile(r"[\p{L}\p{M}\p{N}]")


def pinned(text: str) -> str:
    """The text to match against: letters, marks and digits that are newer become unassigned."""
    if text.isascii():
        return text
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    others = np.unique(codes[(codes > 0x7F) & (CLASSES[codes] == OTHER)])
    newer = _WORD_PART.findall("".join(map(chr, others.tolist())))
    return text.translate(dict.fromkeys(map(ord, newer), 0xFFFF)) if newer else text
