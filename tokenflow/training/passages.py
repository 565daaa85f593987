"""From sampled documents to passages: the stretches of text that tokens may span."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from tokenflow.algorithms.base import Context
from tokenflow.chunks.split import as_counted, split
from tokenflow.errors import DataError
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting

_PASSAGE = 1 << 15  # longer documents are cut, so that one's costs fit 32 bits and the CPU's cache


def passages_of(
    batches: Iterable[Ragged], splitting: Splitting, special: Sequence[str], context: Context
) -> Ragged:
    """The passages of these batches of documents, in order, and still in UTF-8."""

    def cut(documents: Ragged) -> list[Ragged]:
        context.advance(0)
        return [_cut(rows, special) for rows in split(as_counted(documents, splitting), splitting)]

    blocks = [block for blocks in context.map(cut, batches) for block in blocks]
    if not any(map(len, blocks)):
        raise DataError("There is no text to train on.")
    return Ragged.concatenate([Ragged.from_bytes([]), *blocks])


def _cut(chunks: Ragged, special: Sequence[str]) -> Ragged:
    """Cut long chunks, and spellings of special tokens: an export cannot hold a token twice."""
    text, offsets = chunks.flat, chunks.offsets - chunks.offsets[0]
    long = np.flatnonzero(chunks.lengths > _PASSAGE)
    cuts = [np.arange(offsets[row], offsets[row + 1], _PASSAGE) for row in long]
    if special:
        spellings = b"|".join(re.escape(token.encode()) for token in special)
        cuts.append(np.fromiter((m.start() + 1 for m in re.finditer(spellings, text.data)), int))
    return Ragged(text, np.unique(np.concatenate([offsets, *cuts])))
