"""BPE's own rule: replay the merges in order."""

import numpy as np

from tokenflow.encoders import Encoder, Sampler
from tokenflow.kernels import bpe
from tokenflow.kernels.pairmap import new_pair_map
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import Vocabulary


def build(vocabulary: Vocabulary) -> Encoder:
    return replaying(vocabulary.merges, vocabulary.byte_ids)


def build_sampler(vocabulary: Vocabulary, dropout: float) -> Sampler:
    """BPE dropout (Provilkov et al.): at each step, each merge is passed over with this chance."""
    return _dropping(vocabulary.merges, vocabulary.byte_ids, float(dropout))


def replaying(merges: Array, byte_ids: Array) -> Encoder:
    encode, no_seeds = _dropping(merges, byte_ids, 0.0), np.empty(0, np.uint64)
    return lambda chunks: encode(chunks, no_seeds)


def _dropping(merges: Array, byte_ids: Array, dropout: float) -> Sampler:
    table = new_pair_map(len(merges))
    bpe.index_merges(merges, table)

    def encode(chunks: Ragged, seeds: Array) -> Ragged:
        ids = np.empty(len(chunks.flat), np.uint32)
        ends = np.zeros(len(chunks) + 1, np.int64)
        room = 2 * chunks.lengths.max(initial=0)
        links, tree = np.empty(room, np.int32), np.empty(room, np.int64)
        chance = dropout, seeds, np.empty(room if dropout else 0, np.int64)
        bpe.encode(
            chunks.values, chunks.offsets, byte_ids, merges, table, ids, ends, links, tree, chance
        )
        return Ragged(ids, ends)

    return encode
