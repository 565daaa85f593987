"""Lossless changes to the text that tokens spell: joined lines, capcode, and UTF-16.

The first two come before splitting. UTF-16 comes after it, since patterns read UTF-8.
"""

import numpy as np

from tokenflow import spill
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting


def rewritten(texts: Ragged, splitting: Splitting) -> Ragged:
    return fold_case(join_lines(texts, splitting), splitting)


def join_lines(texts: Ragged, splitting: Splitting) -> Ragged:
    """The texts with their hard-wrapped lines joined, if that is on."""
    if not splitting.unwrap:
        return texts
    from tokenflow.kernels import wrapping

    coded, ends = np.empty(2 * len(texts.flat), np.uint8), np.zeros(len(texts) + 1, np.int64)
    gains = np.empty((len(wrapping.BREAKS) + 1, wrapping.WIDTHS), np.int64)
    wrapping.join(texts.values, texts.offsets, wrapping.BREAKS, gains, coded, ends)
    return Ragged(coded[: ends[-1]], ends)


def fold_case(texts: Ragged, splitting: Splitting) -> Ragged:
    """The texts in capcode, if that is on."""
    if not splitting.capcode:
        return texts
    from tokenflow.kernels import capcode

    room = capcode.GROWTH * len(texts.flat)  # untouched memory is free
    coded = spill.empty(room, np.uint8, texts.values)
    ends = np.zeros(len(texts) + 1, np.int64)
    capcode.fold(texts.values, texts.offsets, capcode.CHARACTERS, coded, ends)
    return Ragged(coded[: ends[-1]], ends)


def in_charset(chunks: Ragged, splitting: Splitting) -> Ragged:
    if splitting.charset != "utf-16":
        return chunks
    from tokenflow.kernels.utf16 import widen

    wide, ends = np.empty(2 * len(chunks.flat), np.uint8), np.zeros(len(chunks) + 1, np.int64)
    widen(chunks.values, chunks.offsets, wide, ends)
    return Ragged(wide[: ends[-1]], ends)
