"""BPE's own rule: replay the merges in order."""

import numpy as np

from tokenflow.encoding.encoders import ChunkEncoder, Sampler
from tokenflow.kernels import bpe
from tokenflow.kernels.merge_index import index_merges
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import Vocabulary

_NO_ROOM = bpe.new_room(0)


def build(vocabulary: Vocabulary) -> ChunkEncoder:
    return replaying(vocabulary.merges, vocabulary.byte_ids)


def replaying(merges: Array, byte_ids: Array) -> ChunkEncoder:
    rules = _rules(merges, byte_ids)

    def encode(chunks: Ragged) -> Ragged:
        ids, ends = _outputs_for(chunks)
        arguments = chunks.values, chunks.offsets, *rules, ids, ends
        if longest := bpe.encode(*arguments, _NO_ROOM):
            bpe.encode(*arguments, bpe.new_room(longest))
        return Ragged(ids, ends)

    return encode


def build_sampler(vocabulary: Vocabulary, dropout: float) -> Sampler:
    """BPE dropout (Provilkov et al.): at each step, each merge is passed over with this chance."""
    rules = _rules(vocabulary.merges, vocabulary.byte_ids)

    def sample(chunks: Ragged, seeds: Array) -> Ragged:
        ids, ends = _outputs_for(chunks)
        room = bpe.new_room(chunks.lengths.max(initial=0), dropout=True)
        bpe.sample(chunks.values, chunks.offsets, *rules, ids, ends, room, float(dropout), seeds)
        return Ragged(ids, ends)

    return sample


def _rules(merges: Array, byte_ids: Array) -> tuple[Array, Array, Array]:
    return byte_ids, merges[:, 2].astype(np.uint32), index_merges(merges)


def _outputs_for(chunks: Ragged) -> tuple[Array, Array]:
    return np.empty(len(chunks.flat), np.uint32), np.empty(len(chunks.offsets), np.int64)
