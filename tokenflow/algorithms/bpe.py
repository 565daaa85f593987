"""Byte pair encoding, with the merges of Hugging Face's trainer. Batching is BatchBPE's idea."""

import numpy as np

from tokenflow.algorithms.base import Context, FromCounts
from tokenflow.algorithms.merging import Merging
from tokenflow.console import log, plural
from tokenflow.counts import ChunkCounts
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.alphabet import BYTES_BY_CHARACTER
from tokenflow.vocabulary.tokens import BYTES

MERGING_OPTIONS = (
    "max_token_length",
    "min_pair_count",
    "batches",
    "max_batch_size",
    "cap_divisor",
    "runs",
)
OPTIONS = (*MERGING_OPTIONS, "stop_list_size", "stop_list_shared_ids", "extend")


def learn(counts: ChunkCounts, size: int, settings: TrainSettings, context: Context) -> Vocabulary:
    words = in_tie_order(counts.chunks)
    floor = _least_count(counts, size - 256, settings)
    merging = Merging(words, counts.counts, np.ones(256), settings.max_token_length, floor)
    del words
    merges = merge_up_to(size, merging, settings, context)
    ids = np.concatenate([BYTES_BY_CHARACTER, np.arange(256, merging.tokens)])
    return with_merges(Vocabulary(BYTES), ids[merges])


def _least_count(counts: ChunkCounts, merges: int, settings: TrainSettings) -> int:
    """What each of so many merges is sure to reach: the count of the chunk of that rank.

    A merge makes at most one chunk whole, and a chunk that is not whole has a pair to offer.
    """
    lengths = counts.chunks.lengths
    able = counts.counts[(lengths > 1) & (lengths <= (settings.max_token_length or np.inf))]
    if settings.batches == "wide" or not 0 < merges <= len(able):  # wide ones reach further down
        return 0
    return int(np.partition(able, -merges)[-merges])


def in_tie_order(chunks: Ragged) -> Ragged:
    """While merging, bytes are numbered in the order that breaks ties."""
    numbers = np.argsort(BYTES_BY_CHARACTER).astype(np.uint8).tobytes()
    text = np.frombuffer(chunks.flat.tobytes().translate(numbers), np.uint8)
    return Ragged.from_lengths(text, chunks.lengths)


def merge_up_to(size: int, merging: Merging, settings: TrainSettings, context: Context) -> Array:
    """Rows of left, right and merged ids."""
    batches = [np.empty((0, 3), np.int64)]
    while merging.tokens < size and len(batch := next_batch(merging, size, settings)):
        batches.append(merging.merge(batch))
        context.advance(len(batch))
        if settings.verbose:
            log.info("Batch %d: %s.", len(batches) - 1, plural(len(batch), "merge"))
    return np.concatenate(batches)


def with_merges(base: Vocabulary, merges: Array) -> Vocabulary:
    tokens = list(base.tokens)
    for left, right in zip(*merges[:, :2].T.tolist(), strict=True):
        tokens.append(tokens[left] + tokens[right])
    return Vocabulary(tuple(tokens), np.concatenate([base.merges, merges]))


def next_batch(merging: Merging, size: int, settings: TrainSettings) -> Array:
    left = size - merging.tokens
    most = min(merging.tokens, settings.max_batch_size or size)
    rule = settings.min_pair_count or 1, settings.runs == "disjoint"
    if settings.batches == "wide":
        return merging.wide_batch(max(1, min(left // settings.cap_divisor, most)), *rule)
    return merging.prefix_batch(min(left, most), *rule)


ALGORITHM = FromCounts("bpe", learn, OPTIONS, "merges")
