"""From counts to a tokenizer: the stop list, the algorithm, then the special tokens."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from tokenflow import algorithms
from tokenflow.counts import ChunkCounts
from tokenflow.settings import TrainSettings
from tokenflow.tokenizer import Tokenizer


def train_tokenizer(
    counts: ChunkCounts, settings: TrainSettings, advance: Callable[[int], None] = lambda _: None
) -> Tokenizer:
    """`advance` is told how many tokens have been learned since it was last called."""
    algorithm = algorithms.named(settings.algorithm)
    stop_list, counts = _take_stop_list(counts, settings.stop_list_size)
    size = settings.vocab_size - len(stop_list) - len(settings.special_tokens)
    vocabulary = algorithm.train(counts, size, settings, advance)
    if stop_list:
        vocabulary = vocabulary.with_stop_list(stop_list)
    tokenizer = Tokenizer(vocabulary, counts.splitting, settings.algorithm, algorithm.ENCODER)
    return tokenizer.with_special_tokens(settings.special_tokens)


def _take_stop_list(counts: ChunkCounts, size: int) -> tuple[list[bytes], ChunkCounts]:
    """The commonest chunks of two or more characters, and the counts without them."""
    if not size:
        return [], counts
    ranked = ((row, counts.chunks[row].tobytes()) for row in counts.by_frequency())
    long_enough = (item for item in ranked if len(item[1].decode(errors="surrogateescape")) > 1)
    chosen = dict(islice(long_enough, size))
    return list(chosen.values()), counts.take(np.delete(np.arange(len(counts)), list(chosen)))
