"""WordPiece's own rule: the longest piece that starts a chunk, then the longest that continue it.

Walking a trie from each cut would read the same bytes again and again. One backward pass of an
automaton finds the longest piece at every byte instead, so the time is linear in the text.
"""

import numpy as np

from tokenflow.encoding.encoders import ChunkEncoder
from tokenflow.kernels import wordpiece
from tokenflow.ragged import Ragged, read_only
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES
from tokenflow.vocabulary.trie import Trie, matchable


def build(vocabulary: Vocabulary, unknown: int = -1) -> ChunkEncoder:
    """Given an `unknown` id, a chunk that cannot be spelled in full becomes that, as in BERT."""
    tokens, marked = matchable(vocabulary), set(vocabulary.continuing)
    first = [b"" if id in marked else token for id, token in enumerate(tokens)]
    later = [token[::-1] if id in marked else b"" for id, token in enumerate(tokens)]
    starting, continuing = (Trie(Ragged.from_bytes([*own, *BYTES])) for own in (first, later))
    lengths = starting.lengths + continuing.lengths
    lengths[len(tokens) :] = 1

    def encode(chunks: Ragged) -> Ragged:
        text, bounds = chunks.flat, chunks.offsets - chunks.offsets[0]
        found = read_only(continuing.endings(Ragged(text[::-1], len(text) - bounds[::-1]))[::-1])
        ids, ends = np.empty(len(text), np.uint32), np.zeros(len(bounds), np.int64)
        wordpiece.encode(
            text, bounds, starting.nodes, found, lengths, len(tokens), unknown, ids, ends
        )
        return Ragged(ids, ends)

    return encode
