"""Unigram as the libraries have it: by characters, and with an unknown token."""

from collections.abc import Callable

import numpy as np

from tokenflow.kernels.words import best_paths
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary.pieces import Unigram
from tokenflow.vocabulary.trie import Trie

Speller = Callable[[Ragged], tuple[Ragged, Array]]  # each row's ids, and where each token stops


def build(model: Unigram) -> Speller:
    limit = 1e5 if model.scores.dtype == np.float32 else np.inf
    tables = Trie(model.spellings).nodes, read_only(model.scores), model.unknown, limit

    def spell(texts: Ragged) -> tuple[Ragged, Array]:
        size = texts.lengths.max(initial=0) + 1
        room = (
            np.empty(size, model.scores.dtype),
            np.empty(size, np.int64),
            np.empty(size, np.int32),
        )
        ids, stops = np.empty(len(texts.flat), np.uint32), np.empty(len(texts.flat), np.int64)
        ends = np.empty(len(texts) + 1, np.int64)
        best_paths(texts.values, texts.offsets, tables, room, ids, stops, ends)
        return Ragged(ids, ends), stops[: ends[-1]]

    return spell
