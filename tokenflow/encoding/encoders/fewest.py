"""The fewest tokens that spell each chunk. Ties go to the longest last token, and so on back.

That is what Hugging Face's Unigram model does when all its scores are equal.
"""

import numpy as np

from tokenflow.encoding.encoders import ChunkEncoder, from_kernel
from tokenflow.kernels import fewest
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES
from tokenflow.vocabulary.trie import Trie, matchable

WINDOW = 1 << 16  # bytes searched at once


def build(vocabulary: Vocabulary) -> ChunkEncoder:
    # Bytes that the vocabulary lacks get ids beyond its own, which are dropped in the end.
    tokens = matchable(vocabulary)
    trie = Trie(Ragged.from_bytes([*tokens, *BYTES]))
    suffixes = np.empty((len(trie.lengths), fewest.WIDTH + 1), np.int32)
    fewest.list_suffixes(trie.lengths, trie.shorter, suffixes)
    tables = trie.nodes, trie.ending, trie.lengths, trie.shorter, suffixes
    limits = trie.longest, WINDOW, len(tokens)
    return from_kernel(fewest.encode, tables, limits)
