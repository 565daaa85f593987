"""WordPiece: merges that tell a chunk's first token from those that continue it."""

from collections.abc import Iterator

import numpy as np

from tokenflow.algorithms.base import Context, FromCounts
from tokenflow.algorithms.merging import Merging, token_counts
from tokenflow.console import log
from tokenflow.counts import ChunkCounts
from tokenflow.kernels import likelihood
from tokenflow.ragged import Array, Ragged, with_room
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

OPTIONS = ("stop_list_size", "max_token_length", "min_pair_count", "pair_score")


def _learn(counts: ChunkCounts, size: int, settings: TrainSettings, context: Context) -> Vocabulary:
    # Each byte has two ids: its value at the start of a chunk, and 256 more elsewhere.
    chunks = counts.chunks
    numbers = np.add(chunks.flat, 256, dtype=np.int32)
    numbers[chunks.offsets[:-1] - chunks.offsets[0]] -= 256
    words = Ragged.from_lengths(numbers, chunks.lengths)
    merging = _Pieces(words, counts.counts, np.ones(512), settings.max_token_length)
    if settings.pair_score == "frequency":
        batches = merging.by_frequency(size, settings.min_pair_count or 1)
    else:
        uses = token_counts(words, counts.counts, size)
        batches = merging.by_likelihood(size, settings.min_pair_count, uses)
    del numbers, words
    tokens, continues = [*BYTES, *BYTES], [False] * 256 + [True] * 256
    context.advance(256)
    for batch, least in batches:
        for left, right in merging.sides(batch).tolist():
            tokens.append(tokens[left] + tokens[right])
            continues.append(continues[left])
        context.advance(len(batch))
        if settings.verbose and len(batch):
            log.info(f"{len(tokens):,} tokens, from pairs with a count of {least:,} or more.")
    return Vocabulary(tuple(tokens), continuing=tuple(np.flatnonzero(continues).tolist()))


class _Pieces(Merging):
    """Each method yields the pairs that it has merged, and the least count that it allowed."""

    def by_frequency(self, size: int, least: int) -> Iterator[tuple[Array, int]]:
        while len(batch := self.prefix_batch(size - self.tokens, least)):
            self.merge(batch)
            yield batch, least

    def by_likelihood(
        self, size: int, minimum: int | None, uses: Array
    ) -> Iterator[tuple[Array, int]]:
        """The score favours the rarest pairs, so any fixed minimum suits one corpus and size only.

        Without one, the minimum is a power of two, halved whenever no pair reaches it.
        """
        self._newest = with_room(self._newest, size, 0)
        self._lengths = with_room(self._lengths, size, self.tokens)
        merged = np.empty(size, np.int64)
        least = minimum or 1 << int(self._pairs["total"].max(initial=0)).bit_length() >> 1
        while least and (first := self.tokens) < size:
            self._pairs = with_room(self._pairs, self._known + 4 * size, self._known)
            room = 2 * np.count_nonzero(self._pairs["total"][: self._known] >= least) + 1024
            entries = np.zeros(room, likelihood.ENTRY)
            self.tokens, self._known, self._used, exhausted = likelihood.merge_likeliest(
                (self._cells, self._pairs, self._places, self._newest),
                (uses, self._lengths),
                (entries, np.zeros(2 * room, np.int32), np.zeros((size, 2), np.int32)),
                (first, self._known, self._used),
                least,
                self._longest,
                merged,
            )
            yield merged[first : self.tokens], least
            if exhausted:
                least = 0 if minimum else least // 2


# Each byte starts a chunk, and continues one.
ALGORITHM = FromCounts("wordpiece", _learn, OPTIONS, "wordpiece", least_size=512)
