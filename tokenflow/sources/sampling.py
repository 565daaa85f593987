"""Choosing a fraction of the text by its content alone, whatever the format or the runner."""

import re
from itertools import pairwise

import numpy as np
import xxhash

from tokenflow.ragged import Array, Ragged

# Taking or leaving longer documents whole would make a corpus of a few books all or nothing.
LONGEST_WHOLE = 1_000_000
_PASSAGE_BYTES = 4096
_PASSAGE_ENDS = [re.compile(end) for end in (rb"\n", rb"(?= )", rb"(?=[^\x80-\xbf])", b"")]
_SEED = 0x5A3B1E  # so that the choice is independent of any other made by hashing


def sample(texts: Ragged, fraction: float, passages: bool) -> tuple[Array, Ragged, int]:
    """Which rows are chosen, their text, and how many of them were thinned to `passages`."""
    draws = hashes(texts, _SEED) / 2.0**64
    long = passages & (texts.lengths > LONGEST_WHOLE)
    if not long.any():
        chosen = np.flatnonzero(draws < fraction)
        return chosen, texts.take(chosen), 0
    kept = {
        row: _thinned(texts[row].data, fraction, draws[row]) if long[row] else texts[row].tobytes()
        for row in np.flatnonzero(long | (draws < fraction)).tolist()
    }
    chosen = np.array([row for row, text in kept.items() if text], np.int64)
    return chosen, Ragged.from_bytes(filter(None, kept.values())), int(long[chosen].sum())


def portion(texts: Ragged, size: int) -> Ragged:
    """So many bytes: whole texts in the order of their hashes, and then the start of one more."""
    order = np.argsort(hashes(texts, _SEED), kind="stable")
    chosen = texts.take(order[: texts.lengths[order].cumsum().searchsorted(size) + 1])
    while size < len(chosen.values) and 0x80 <= chosen.values[size] < 0xC0:  # within a character
        size += 1
    return Ragged(chosen.values, chosen.offsets.clip(max=size))


def hashes(rows: Ragged, seed: int = 0) -> Array:
    """XXH3 of each row's bytes."""
    data, bounds = rows.values.data, pairwise(rows.offsets.tolist())
    digests = (xxhash.xxh3_64_intdigest(data[start:stop], seed) for start, stop in bounds)
    return np.fromiter(digests, np.uint64, len(rows))


def _thinned(text: memoryview, fraction: float, credit: float) -> bytes:
    """Evenly spaced passages, each ending with a line where it can."""
    passages, start = [], 0
    while start < len(text):
        near, far = start + _PASSAGE_BYTES, start + 2 * _PASSAGE_BYTES
        stop = next(filter(None, (end.search(text, near, far) for end in _PASSAGE_ENDS))).end()
        credit += fraction
        if credit >= 1:
            credit -= 1
            passages.append(text[start:stop])
        start = stop
    return b"".join(passages)
