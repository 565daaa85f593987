"""Finding tokens in text."""

import numpy as np

from tokenflow.kernels import matching, trie
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary.tokens import Vocabulary


def matchable(vocabulary: Vocabulary) -> list[bytes]:
    """The tokens by id, with the stop list blanked: those stand for whole chunks only."""
    tokens = list(vocabulary.tokens)
    for id in vocabulary.stop_list:
        tokens[id] = b""
    return tokens


class Trie:
    """Tokens, known by row number. Empty rows are left out, and of equal rows the first counts."""

    def __init__(self, tokens: Ragged) -> None:
        self.lengths = read_only(tokens.lengths, np.int32)
        self.longest = int(self.lengths.max(initial=1))
        links, heads = np.empty(len(tokens), np.int32), np.empty(513, np.int64)
        room, needed = 0, len(tokens.flat) + trie.SPARE
        while needed > room:
            room = 2 * needed  # untouched memory is free
            nodes, order = np.zeros((room, 4), np.int32), np.empty(room, np.int32)
            needed, count = trie.build(tokens.values, tokens.offsets, nodes, order, links, heads)
        self.nodes = read_only(nodes[:needed])
        ending, shorter = np.full(needed, -1, np.int32), np.full(len(tokens), -1, np.int32)
        matching.link_suffixes(self.nodes, order[:count], ending, shorter)
        self.ending = read_only(ending)  # the longest token that ends each node
        self.shorter = read_only(shorter)  # each token's longest proper suffix that is one, or -1

    def endings(self, texts: Ragged) -> Array:
        """The longest token that ends at each byte, within its row. All bytes must be tokens."""
        found, lanes = np.empty(len(texts.flat), np.int32), np.empty(2 * matching.LANES, np.int64)
        matching.match(self.nodes, self.ending, texts.flat, found, lanes)
        bounds = texts.offsets
        matching.confine(found, bounds[0], bounds, self.lengths, self.shorter, self.longest)
        return found
