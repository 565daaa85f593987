"""The fewest tokens that spell each chunk. Ties go to the longest last token, and so on back.

That is what Hugging Face's Unigram model does when all its scores are equal.
"""

from collections.abc import Iterator

import numpy as np

from tokenflow.encoders import Encoder
from tokenflow.kernels import fewest
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.trie import Trie, matchable
from tokenflow.vocabulary import BYTES, Vocabulary

WINDOW = 1 << 16  # bytes searched at once


def build(vocabulary: Vocabulary) -> Encoder:
    # Bytes that the vocabulary lacks get ids beyond its own, which are dropped in the end.
    tokens = matchable(vocabulary)
    trie = Trie(Ragged.from_bytes([*tokens, *BYTES]))
    table = np.empty((len(trie.lengths), fewest.WIDTH + 1), np.int32)
    fewest.list_suffixes(trie.lengths, trie.shorter, table)

    def encode(chunks: Ragged) -> Ragged:
        ids = np.empty(len(chunks.flat), np.uint32)  # untouched memory is free
        ends = np.zeros(len(chunks) + 1, np.int64)
        size, at = 0, chunks.offsets[0]
        for path in _paths(chunks, trie, table):
            places, real = at + offsets_of(trie.lengths[path]), path < len(tokens)
            rows = slice(*chunks.offsets.searchsorted([at, places[-1]], "right"))
            ends[rows] = size + offsets_of(real)[places.searchsorted(chunks.offsets[rows])]
            kept = path[real]
            ids[size : size + len(kept)] = kept
            size, at = size + len(kept), places[-1]
        return Ragged(ids, ends)

    return encode


def _paths(chunks: Ragged, trie: Trie, table: Array) -> Iterator[Array]:
    """The best path through all the chunks, in the pieces that each window settles."""
    at, end, window = chunks.offsets[0], chunks.offsets[-1], WINDOW
    while at < end:
        stop = min(at + window, end)
        first, last = chunks.offsets.searchsorted([at + 1, stop])
        bounds = chunks.offsets[first - 1 : last + 1].clip(at, stop)
        found = trie.endings(Ragged(chunks.values, bounds))
        size = len(found)
        starts = np.empty(size + 1, np.int32)
        fewest.search(found, table, np.empty(size + 1, np.int64), starts)
        if stop < end:
            size = fewest.settled(starts, trie.longest, np.zeros(size + 1, bool))
        path = np.empty(size, np.int32)
        yield path[fewest.trace(found, starts, size, trie.lengths, trie.shorter, path) :]
        # In a long run of one character, the first token depends on where the run ends.
        at, window = at + size, WINDOW if 2 * size > window else 2 * window
