"""The pool of strings from which tokens are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from tokenflow.algorithms.base import Context
from tokenflow.algorithms.distilled import modes
from tokenflow.chunks.transcode import in_charset
from tokenflow.kernels import mining
from tokenflow.kernels.unicode import CLASSES
from tokenflow.ragged import Array, Ragged, offsets_of, with_room
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.vocabulary.tokens import BYTES

_USUAL_LENGTH = 64  # in UTF-8
_CANDIDATES_PER_TOKEN = 50  # more only slow the passes
_RANGE_BYTES = 16_000_000  # of the sample, whose suffixes one thread sorts at a time

SuffixRange = tuple[int, Array]  # of the suffixes: a first pair of bytes, and the counts from it on
Found = tuple[Ragged, Array]  # candidates, and how often they occur


@dataclass(frozen=True)
class Miner:
    splitting: Splitting
    mode: int
    longest: int  # in the tokenizer's charset
    most_words: int
    least: int  # occurrences
    most: int  # candidates

    @staticmethod
    def of(settings: TrainSettings, splitting: Splitting, sample_bytes: int) -> "Miner":
        most = _CANDIDATES_PER_TOKEN * max(settings.vocab_size)
        usual = _USUAL_LENGTH * (2 if splitting.charset == "utf-16" else 1)
        return Miner(
            splitting,
            modes.NUMBERS["unfiltered" if splitting.charset == "binary" else settings.mode],
            settings.max_token_length or usual,
            settings.max_words or mining.LONGEST,
            settings.min_occurrences or max(2, sample_bytes // most),
            most,
        )

    def candidates(self, sample: Ragged, context: Context) -> Found:
        """The pool. It is the same however the work is shared out."""

        def mine(suffixes: SuffixRange) -> Found:
            found = self._mine(sample, suffixes)
            context.advance(int(suffixes[1].sum()))
            return found

        ranges = self._ranges(sample, max(context.threads, ceil(len(sample.flat) / _RANGE_BYTES)))
        context.begin("Mining", sum(int(counts.sum()) for _, counts in ranges), "B")
        return self._pool(list(context.map(mine, ranges)))

    def _ranges(self, sample: Ragged, count: int) -> list[SuffixRange]:
        counts = np.zeros(1 << 16, np.int64)
        self._place(sample, 0, counts, np.empty(0, np.int64))
        cuts = offsets_of(counts).searchsorted(np.linspace(0, counts.sum(), count + 1))
        return [(low, counts[low:high]) for low, high in pairwise(np.unique(cuts).tolist())]

    def _mine(self, sample: Ragged, share: SuffixRange) -> Found:
        low, counts = share
        groups, largest = offsets_of(counts), counts.max()
        suffixes = np.empty(groups[-1], np.int64)
        self._place(sample, low, groups[:-1].copy(), suffixes)
        rule = self.least, self.mode, self.most_words, self.splitting.capcode
        scratch = (
            np.empty(largest, np.int64),
            np.empty(largest, np.uint16),
            np.empty((mining.STACK, 3), np.int64),
            np.zeros(257, np.int64),
            np.empty(258, np.uint16),
        )
        found, size = np.empty((1 << 18, 3), np.int64), 0
        for pair in np.flatnonzero(counts >= self.least):
            group = suffixes[groups[pair] : groups[pair + 1]]
            while True:
                end = size + mining.mine(sample.values, group, rule, CLASSES, found[size:], scratch)
                if end <= len(found):
                    break
                found = with_room(found, end, size)
            size = end
        found = self._allowed(sample, found[:size])
        places, lengths, occurrences = found[self._commonest(found[:, 2])].T
        spans = Ragged(sample.values, np.column_stack([places, places + lengths]).ravel())
        return spans.take(2 * np.arange(len(places))), occurrences.copy()

    def _allowed(self, sample: Ragged, found: Array) -> Array:
        if self.mode not in (mining.BALANCED, mining.CONSISTENT):
            return found
        text, rule = sample.values.data, (self.mode, self.splitting.capcode)
        spans = zip(found[:, 0], found[:, 0] + found[:, 1], strict=True)
        allowed = (modes.allows(*rule, bytes(text[start:stop])) for start, stop in spans)
        return found[np.fromiter(allowed, bool)]

    def _pool(self, shares: Sequence[Found]) -> Found:
        """The bytes, then the commonest candidates: so each comes after its prefixes."""
        # Only in UTF-16 are these longer than a byte.
        ascii = Ragged.from_bytes(BYTES[:128]), np.full(128, 1 << 40)
        strings, counts = zip(ascii, *shares, strict=True)
        candidates = in_charset(Ragged.concatenate(strings), self.splitting)
        occurrences = np.concatenate(counts)
        rows = self._commonest(occurrences)
        rows = rows[np.isin(candidates.lengths[rows], range(2, self.longest + 1))]
        pool = Ragged.concatenate([Ragged.from_bytes(BYTES), candidates.take(rows)])
        return pool, np.concatenate([np.zeros(256, np.int64), occurrences[rows]])

    def _commonest(self, occurrences: Array) -> Array:
        return np.argsort(-occurrences, kind="stable")[: self.most]

    def _place(self, sample: Ragged, low: int, slots: Array, suffixes: Array) -> None:
        # Two bytes of UTF-16 may be three of UTF-8.
        longest = self.longest * 3 // 2 if self.splitting.charset == "utf-16" else self.longest
        rule = min(longest, mining.LONGEST), self.mode
        mining.place_suffixes(sample.values, sample.offsets, *rule, low, slots, suffixes)
