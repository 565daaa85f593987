"""Unigram's own rule: the tokens whose scores have the highest sum."""

from collections.abc import Callable

import numpy as np

from tokenflow.encoding.encoders import ChunkEncoder, Sampler
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.lattice import Lattice
from tokenflow.vocabulary.tokens import BYTES
from tokenflow.vocabulary.trie import Trie, matchable


def build(vocabulary: Vocabulary) -> ChunkEncoder:
    encode = _build(vocabulary, 1)
    return lambda chunks: encode(chunks, None)


def build_sampler(vocabulary: Vocabulary, alpha: float) -> Sampler:
    """Draws each spelling in proportion to its probability to the power `alpha`."""
    return _build(vocabulary, alpha)


def _build(vocabulary: Vocabulary, alpha: float) -> Callable[[Ragged, Array | None], Ragged]:
    # Bytes that the vocabulary lacks get ids beyond its own, which are dropped in the end.
    trie = Trie(Ragged.from_bytes([*matchable(vocabulary), *BYTES]))
    scores = alpha * np.array([*vocabulary.scores, *[min(vocabulary.scores)] * 256])

    def encode(chunks: Ragged, seeds: Array | None) -> Ragged:
        return Lattice(trie, chunks).paths(scores, len(vocabulary.tokens), seeds)

    return encode
