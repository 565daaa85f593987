"""The substrings that cover the most text: Unigram's candidates."""

from collections.abc import Iterator

import numpy as np

from tokenflow.algorithms.merging import check_size
from tokenflow.counts import ChunkCounts
from tokenflow.kernels import substrings
from tokenflow.ragged import Array, Ragged, offsets_of

LEAST = 2  # what was seen once says nothing of other text


def frequent_substrings(counts: ChunkCounts, longest: int, most: int) -> ChunkCounts:
    """At most `most` substrings of 2 to `longest` bytes, with the bytes that each covers.

    A substring that is always followed by one same byte is left out: the longer one serves better.
    """
    chunks = counts.chunks
    check_size(chunks, counts.counts)
    ends = chunks.offsets[1:] - chunks.offsets[0]
    text = np.insert(chunks.flat.astype(np.int16), ends, substrings.END)
    weights = np.repeat(counts.counts, chunks.lengths + 1)
    found = np.empty((3, 0), np.int64)
    for level in _by_length(text, weights, longest):
        found = np.hstack([found, level])
        if found.shape[1] > most:
            found = found[:, found[2] >= np.partition(found[2], -most)[-most]]
    stops, lengths, covered = found
    offsets = offsets_of(lengths)
    places = np.repeat(stops - offsets[1:], lengths) + np.arange(offsets[-1])
    candidates = ChunkCounts(Ragged(text[places].astype(np.uint8), offsets), covered)
    return candidates.take(candidates.by_frequency()[:most])


def _by_length(text: Array, weights: Array, longest: int) -> Iterator[Array]:
    """For each length: one end of each substring, that length, and the bytes that it covers."""
    places = np.arange(len(text), dtype=np.int32)
    bounds, totals = np.array([0, len(text)]), np.zeros(1, np.int64)
    scratch = np.zeros((3, substrings.END + 2), np.int64)
    for length in range(longest + 1):
        fixed, room = np.empty(len(totals), bool), len(places)
        longer = np.empty_like(places), np.zeros(room + 1, np.int64), np.empty(room, np.int64)
        groups = substrings.lengthen(text, weights, LEAST, places, bounds, fixed, longer, scratch)
        if length > 1:
            covered = np.minimum(totals, (2**63 - 1) // length) * length
            level = np.stack([places[bounds[:-1]], np.full(len(totals), length), covered])
            yield level if length == longest else level[:, ~fixed]
        if not groups:
            return
        bounds, totals = longer[1][: groups + 1], longer[2][:groups]
        places = longer[0][: bounds[-1]]
