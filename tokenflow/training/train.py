"""From counts to a tokenizer: the stop list, the algorithm, then the special tokens."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from tokenflow import algorithms
from tokenflow.algorithms import byte
from tokenflow.counts import ChunkCounts
from tokenflow.settings import TrainSettings
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.training import extend as extending
from tokenflow.training.stop_list import with_shared_stop_list
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.spec import own_encoder


def train_tokenizers(
    counts: ChunkCounts, settings: TrainSettings, advance: Callable[[int], None] = lambda _: None
) -> list[Tokenizer]:
    """One for each size, in the order given. `advance` is told of tokens as they are learned."""
    if settings.algorithm == "byte":
        return [byte.from_settings(settings)]
    if settings.extend is not None:
        return extending.extend(counts, settings, advance)
    algorithm = algorithms.resolve(settings.algorithm)
    stop_list, counts = _take_stop_list(counts, settings.stop_list_size)
    tokenizers = []
    for size in settings.vocab_size:
        room = size - len(settings.all_special_tokens)
        if settings.stop_list_shared_ids:
            learned = algorithm.train(counts, room, settings, advance)
            vocabulary = with_shared_stop_list(learned, stop_list, room)
        else:
            learned = algorithm.train(counts, room - len(stop_list), settings, advance)
            vocabulary = learned.with_stop_list(stop_list) if stop_list else learned
        tokenizers.append(finish(vocabulary, counts.splitting, settings))
    return tokenizers


def finish(vocabulary: Vocabulary, splitting: Splitting, settings: TrainSettings) -> Tokenizer:
    """Give learned tokens their encoder and the special tokens."""
    own = algorithms.resolve(settings.algorithm).ENCODER or own_encoder(vocabulary)
    name = algorithms.name_of(settings.algorithm)
    tokenizer = Tokenizer(vocabulary, splitting, name, settings.encoder or own)
    tokenizer = tokenizer.with_special_tokens(settings.all_special_tokens)
    return replace(tokenizer, bos_token=settings.bos_token, eos_token=settings.eos_token)


def _take_stop_list(counts: ChunkCounts, size: int) -> tuple[list[bytes], ChunkCounts]:
    """The commonest chunks of two or more characters, and the counts without them."""
    if not size:
        return [], counts
    ranked = ((row, counts.chunks[row].tobytes()) for row in counts.by_frequency())
    long_enough = (item for item in ranked if len(item[1].decode(errors="surrogateescape")) > 1)
    chosen = dict(islice(long_enough, size))
    return list(chosen.values()), counts.take(np.delete(np.arange(len(counts)), list(chosen)))
