"""The state of a merge loop."""

import numpy as np

from tokenflow.errors import TokenflowError
from tokenflow.kernels import pairs, ranking
from tokenflow.kernels.jit import Kernel
from tokenflow.kernels.pairmap import new_pair_map
from tokenflow.ragged import Array, Ragged, read_only, with_room


class Words:
    """Weighted words of tokens, with the counts of their pairs kept current through merges."""

    def __init__(self, words: Ragged, weights: Array, possible_pairs: int) -> None:
        size = len(words.flat)
        check_size(words, weights)
        self._newest = np.zeros((0, 2), np.int32)
        self._cells, groups, starts = pairs.lay_out(words.lengths, read_only(weights, np.int64))
        _check_places(len(self._cells[0]))
        # Each merged occurrence removes a cell and lists two places. Untouched memory is free.
        self._places = np.empty(3 * size, np.int32)
        most = min(size, possible_pairs)
        self._pairs = np.zeros(most, pairs.PAIR)
        self._known, self._used = pairs.link_words(
            words.flat,
            words.offsets - words.offsets[0],
            groups,
            starts,
            new_pair_map(most),
            self._cells,
            self._pairs,
            self._places,
        )
        self._slack, self._compacted = size // 4, self._used

    def _make_room(self, formed: int, tokens: int) -> None:
        """For so many more pairs, and so many tokens in all."""
        if self._used > self._compacted + self._slack:
            self._used = self._compacted = pairs.compact(self._pairs[: self._known], self._places)
        self._pairs = with_room(self._pairs, self._known + formed, self._known)
        self._newest = with_room(self._newest, tokens, len(self._newest))


class Merging(Words):
    """Words whose pairs are merged by their counts, the commonest first."""

    def __init__(
        self, words: Ragged, weights: Array, lengths: Array, longest: int | None, floor: int = 0
    ) -> None:
        """`lengths` gives each token's size in bytes; no merge will be longer than `longest`.

        The caller may promise to merge no pair that occurs fewer than `floor` times.
        """
        super().__init__(words, weights, len(lengths) ** 2)
        self.tokens = len(lengths)
        self._lengths = lengths.astype(np.int64)
        self._longest, self._floor = longest or 2**62, floor
        self._heap, self._queued = np.zeros((0, 3), np.int64), 0
        self._enqueue(0)

    def prefix_batch(self, limit: int, least: int = 1, disjoint: bool = False) -> Array:
        """The next pairs, at most `limit`, that merging one at a time would choose.

        Pairs seen fewer than `least` times are dropped. With `disjoint`, aaaaa holds two, not four.
        """
        return self._batch(ranking.prefix_batch, (least, disjoint), np.empty(limit, np.int64))

    def wide_batch(self, limit: int, least: int = 1, disjoint: bool = False) -> Array:
        """Those of the best `limit` pairs that overlap no better one."""
        seen = np.zeros((self.tokens, 2), bool)
        return self._batch(ranking.wide_batch, (least, disjoint), np.empty(limit, np.int64), seen)

    def sides(self, batch: Array) -> Array:
        """Rows of left and right ids."""
        return np.column_stack([self._pairs["left"][batch], self._pairs["right"][batch]])

    def merge(self, batch: Array) -> Array:
        """Give each pair the next token. Returns rows of left, right and merged ids."""
        chosen, known = self._pairs[batch], self._known
        first, self.tokens = self.tokens, self.tokens + len(batch)
        self._make_room(2 * int(np.minimum(chosen["places"], self.tokens).sum()), self.tokens)
        self._lengths = lengths = with_room(self._lengths, self.tokens, first)
        lengths[first : self.tokens] = lengths[chosen["left"]] + lengths[chosen["right"]]
        state = self._cells, self._pairs, known, self._places, self._used, self._newest
        self._known, self._used = pairs.merge(batch, first, *state, self._floor)
        self._enqueue(known)
        return np.column_stack([chosen["left"], chosen["right"], np.arange(first, self.tokens)])

    def _batch(self, choose: Kernel, rule: ranking.Rule, batch: Array, *scratch: Array) -> Array:
        state = self._heap, self._queued, self._pairs, self._cells, self._places
        taken, self._queued = choose(*state, rule, batch, *scratch)
        return batch[:taken]

    def _enqueue(self, start: int) -> None:
        self._heap = with_room(self._heap, self._queued + self._known - start, self._queued)
        self._queued = ranking.enqueue(
            self._heap,
            self._queued,
            self._pairs[: self._known],
            start,
            self._lengths,
            self._longest,
        )


def check_size(words: Ragged, weights: Array) -> None:
    """Kernels keep places in 32 bits, one more after each word at most, and counts in 64."""
    _check_places(len(words.flat) + len(words))
    if np.dot(weights.astype(float), words.lengths) >= 2**63:
        raise TokenflowError("The counts describe more than 2**63 bytes. Scale them down.")


def _check_places(count: int) -> None:
    if count >= 2**31:
        raise TokenflowError("The distinct chunks exceed 2 GB. Raise --freq-cutoff.")


def token_counts(words: Ragged, weights: Array, size: int) -> Array:
    """How often each of `size` tokens occurs in the weighted words."""
    counts = np.zeros(size, np.int64)
    np.add.at(counts, words.flat, np.repeat(weights, words.lengths))
    return counts
