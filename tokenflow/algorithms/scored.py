"""Merging by a score of the user's own, which is written in NumPy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tokenflow.algorithms.merging import Merging, token_counts
from tokenflow.counts import ChunkCounts
from tokenflow.errors import UsageError
from tokenflow.kernels.pairs import count_disjoint
from tokenflow.ragged import Array
from tokenflow.vocabulary.tokens import BYTES


class Pairs(NamedTuple):
    """Arrays of floats, with an item for each pair of adjacent tokens."""

    pair_count: Array
    left_count: Array
    right_count: Array
    left_length: Array  # in bytes
    right_length: Array


def learn_merges(
    counts: ChunkCounts,
    size: int,
    score: Callable[[Pairs], Array],
    *,
    min_count: int = 2,
    batch_size: int = 1,
) -> list[tuple[bytes, bytes]]:
    """Merge the pairs that score highest, until there are `size` tokens or no pair is left.

    Each step takes those of the best `batch_size` pairs that overlap no better one.
    """
    if min(min_count, batch_size) < 1:
        raise UsageError("min_count and batch_size must be 1 or more.")
    merging = _Scored(counts, size, min_count)
    tokens, merges = list(BYTES), []
    while len(tokens) < size and len(batch := merging.best(score, batch_size)):
        for left, right, _ in merging.merge(batch[: size - len(tokens)]).tolist():
            merges.append((tokens[left], tokens[right]))
            tokens.append(tokens[left] + tokens[right])
    return merges


class _Scored(Merging):
    def __init__(self, counts: ChunkCounts, size: int, least: int) -> None:
        super().__init__(counts.chunks, counts.counts, np.ones(256), None)
        self._uses = token_counts(counts.chunks, counts.counts, size)
        self._least = least
        self._open = np.arange(self._known)

    def best(self, score: Callable[[Pairs], Array], limit: int) -> Array:
        self._open = self._open[self._pairs["total"][self._open] >= self._least]
        if not len(self._open):
            return self._open
        total, left, right = (self._pairs[name][self._open] for name in ("total", "left", "right"))
        uses, lengths = self._uses.astype(float), self._lengths.astype(float)
        pairs = Pairs(total.astype(float), uses[left], uses[right], lengths[left], lengths[right])
        scores = np.asarray(score(pairs), float)
        if scores.shape != total.shape or np.isnan(scores).any():
            raise UsageError("The score must be an array with a number for each pair, and no NaN.")
        top = np.arange(len(scores))
        if len(top) > limit:
            top = top[scores >= np.partition(scores, -limit)[-limit]]
        batch, lefts, rights = [], set(), set()
        for row in top[np.lexsort((right[top], left[top], -scores[top]))][:limit]:
            if left[row] not in rights and right[row] not in lefts:
                batch.append(row)
            lefts.add(left[row])
            rights.add(right[row])
        return self._open[batch]

    def merge(self, batch: Array) -> Array:
        known, sides = self._known, self.sides(batch)
        formed = self._pairs["total"][batch]
        for row in np.flatnonzero(sides[:, 0] == sides[:, 1]):
            formed[row] = count_disjoint(batch[row], self._cells, self._pairs, self._places)
        self._uses[self.tokens : self.tokens + len(batch)] = formed
        np.subtract.at(self._uses, sides, formed[:, None])
        merges = super().merge(batch)
        self._open = np.append(self._open, np.arange(known, self._known))
        return merges
