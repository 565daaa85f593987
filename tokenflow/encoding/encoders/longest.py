"""Greedy encoding: always take the longest token that fits."""

from tokenflow.encoding.encoders import ChunkEncoder, from_kernel
from tokenflow.kernels import ungreedy
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.trie import Trie, matchable


def build(vocabulary: Vocabulary, branches: int = 1) -> ChunkEncoder:
    nodes = Trie(Ragged.from_bytes(matchable(vocabulary))).nodes
    return from_kernel(ungreedy.encode, nodes, branches)
