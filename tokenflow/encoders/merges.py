"""BPE's own rule: replay the merges in order."""

import numpy as np

from tokenflow.encoders import Encoder
from tokenflow.kernels import bpe
from tokenflow.kernels.pairmap import new_pair_map
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import Vocabulary


def build(vocabulary: Vocabulary) -> Encoder:
    return replaying(vocabulary.merges, vocabulary.byte_ids)


def replaying(merges: Array, byte_ids: Array) -> Encoder:
    table = new_pair_map(len(merges))
    bpe.index_merges(merges, table)

    def encode(chunks: Ragged) -> Ragged:
        ids = np.empty(len(chunks.flat), np.uint32)
        ends = np.zeros(len(chunks) + 1, np.int64)
        room = 2 * chunks.lengths.max(initial=0)
        links, tree = np.empty(room, np.int32), np.empty(room, np.int64)
        bpe.encode(chunks.values, chunks.offsets, byte_ids, merges, table, ids, ends, links, tree)
        return Ragged(ids, ends)

    return encode
