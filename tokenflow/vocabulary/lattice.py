"""All the ways to spell chunks in scored tokens: what Unigram trains on and encodes by."""

import numpy as np

from tokenflow.kernels import lattice
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary.trie import Trie


class Lattice:
    """Every byte must be a token. Scores are log probabilities, by the trie's rows."""

    def __init__(self, trie: Trie, chunks: Ragged) -> None:
        self._trie = trie
        self._found = trie.endings(chunks)
        self._bounds = chunks.offsets - chunks.offsets[0]
        self._reach = np.zeros(2 * chunks.lengths.max(initial=0) + 2)  # untouched memory is free

    def expect(self, scores: Array, counts: Array) -> Array:
        """Two rows: each token's expected uses, and the log likelihood lost without it."""
        sums = np.zeros((2, len(scores)))
        tokens, counts = self._tokens(scores), read_only(counts)
        lattice.add_expected(self._found, self._bounds, tokens, self._reach, counts, *sums)
        return sums

    def paths(self, scores: Array, real: int, seeds: Array | None = None) -> Ragged:
        """Each chunk's best spelling, or with seeds a random one. Ids from `real` on are lost."""
        chosen, tokens = self._found.copy(), self._tokens(scores)
        if seeds is None:
            lattice.choose_best(chosen, self._bounds, tokens, self._reach)
        else:
            lattice.choose_by_chance(chosen, self._bounds, tokens, self._reach, seeds)
        starts = np.empty(len(self._bounds), np.int64)
        lattice.trace(chosen, self._bounds, self._trie.lengths, real, starts)
        return Ragged(chosen.view(np.uint32), starts)

    def _tokens(self, scores: Array) -> lattice.Tokens:
        return self._trie.lengths, self._trie.shorter, read_only(scores, np.float64)


def rounded(scores: Array) -> Array:
    """To multiples of 1/4096, which add up exactly and which every JSON parser reads alike."""
    return np.round(scores * 4096) / 4096
