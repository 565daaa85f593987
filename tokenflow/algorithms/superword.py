"""BPE whose later merges cross the chunks that its earlier ones kept to, as in SuperBPE."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tokenflow.algorithms import bpe
from tokenflow.algorithms.base import Context, Needs
from tokenflow.algorithms.merging import Merging
from tokenflow.chunks.transcode import in_charset
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.encoding import encoders
from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.spec import TokenizerSpec

OPTIONS = (*bpe.MERGING_OPTIONS, "subword_size")
ENCODER = "merges"

_USUAL_SAMPLE = 100_000_000
_WORD = re.compile(rb" ?[A-Za-z\x80-\xff]+")


def needs(settings: TrainSettings) -> Needs:
    if settings.subword_size and settings.vocab_size:
        largest = max(settings.vocab_size) - settings.reserved
        if not 256 <= settings.subword_size <= largest:
            raise UsageError(
                f"subword_size counts the bytes too. Give one from 256 to {largest:,}."
            )
    return Needs("text", sample_bytes=_USUAL_SAMPLE, memory=(0, 48), splitting=_unsplit(settings))


def train(
    passages: Ragged, sizes: Sequence[int], settings: TrainSettings, context: Context
) -> list[TokenizerSpec]:
    learned = (_learn(passages, size, settings, context) for size in sizes)
    return [TokenizerSpec(each, _unsplit(settings), "superword", ENCODER) for each in learned]


def _unsplit(settings: TrainSettings) -> Splitting:
    """The finished tokenizer's splitting. The pattern holds for the first merges only."""
    return settings.only(Splitting).model_copy(update={"pattern": "none"})


def _learn(passages: Ragged, size: int, settings: TrainSettings, context: Context) -> Vocabulary:
    splitting = settings.only(Splitting)
    # Switching later gains no compression.
    switch = settings.subword_size or 256 + max(size // 4, min((size - 256) // 2, 4096))
    subwords = bpe.learn(_words(passages, splitting), min(switch, size), settings, context)

    # The finished tokenizer will apply the first merges without the pattern, and so must we.
    encode = encoders.build(ENCODER, subwords)
    batches = []
    for batch in passages.batches(1 << 20):
        ids = encode(in_charset(batch, splitting))
        batches.append(Ragged(ids.flat.astype(np.int32), ids.offsets))
        context.advance(0)
    words = Ragged.concatenate(batches)
    del batches
    lengths = subwords.spellings.lengths
    merging = Merging(words, np.ones(len(words), np.int64), lengths, settings.max_token_length)
    del words
    return bpe.with_merges(subwords, bpe.merge_up_to(size, merging, settings, context))


def _words(passages: Ragged, splitting: Splitting) -> ChunkCounts:
    """The chunks that are words. Merges of other ones would, without the pattern, steal from them.

    Two spaces, say, would take the space that opens a word. That costs 1% of the compression.
    """
    cuts = Splitting(pattern=splitting.pattern, digits=splitting.digits)  # the rest has been done
    counts = CountsBuilder.of(weighted_chunks([passages], cuts)).to_counts(splitting)
    is_word = [bool(_WORD.fullmatch(chunk)) for chunk in counts.chunks.to_bytes()]
    words = counts.take(np.flatnonzero(is_word))
    return replace(words, chunks=in_charset(words.chunks, splitting))
