"""Byte pair encoding, with the merges of Hugging Face's trainer. Batching is BatchBPE's idea."""

from collections.abc import Callable

import numpy as np

from tokenflow.algorithms.merging import Merging
from tokenflow.alphabet import BYTES_BY_CHARACTER
from tokenflow.counts import ChunkCounts
from tokenflow.ragged import Ragged
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import BYTES, Vocabulary

ENCODER = "merges"


def train(
    counts: ChunkCounts, size: int, settings: TrainSettings, advance: Callable[[int], None]
) -> Vocabulary:
    # While merging, bytes are numbered in the order that breaks ties.
    numbers = np.argsort(BYTES_BY_CHARACTER).astype(np.int32)
    words = Ragged.from_lengths(numbers[counts.chunks.flat], counts.chunks.lengths)
    merging = Merging(words, counts.counts, np.ones(256), settings.max_token_length)
    del words
    batches = [np.empty((0, 3), np.int64)]
    while len(
        batch := merging.prefix_batch(min(size - merging.tokens, settings.max_batch_size or size))
    ):
        batches.append(merging.merge(batch))
        advance(len(batch))
    ids = np.concatenate([BYTES_BY_CHARACTER, np.arange(256, merging.tokens)])
    merges = ids[np.concatenate(batches)]
    tokens = list(BYTES)
    for left, right in zip(*merges[:, :2].T.tolist(), strict=True):
        tokens.append(tokens[left] + tokens[right])
    return Vocabulary(tuple(tokens), merges)
