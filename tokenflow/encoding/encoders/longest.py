"""Greedy encoding: always take the longest token that fits."""

import numpy as np

from tokenflow.encoding.encoders import ChunkEncoder
from tokenflow.kernels import ungreedy
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.trie import Trie, matchable


def build(vocabulary: Vocabulary, branches: int = 1) -> ChunkEncoder:
    nodes = Trie(Ragged.from_bytes(matchable(vocabulary))).nodes

    def encode(chunks: Ragged) -> Ragged:
        ids = np.empty(len(chunks.flat), np.uint32)  # untouched memory is free
        ends = np.zeros(len(chunks) + 1, np.int64)
        ungreedy.encode(chunks.values, chunks.offsets, nodes, branches, ids, ends)
        return Ragged(ids, ends)

    return encode
