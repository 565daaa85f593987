"""BPE whose later merges cross the chunks that its earlier ones kept to, as in SuperBPE."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tokenflow.algorithms import bpe, distilled
from tokenflow.algorithms.merging import Merging
from tokenflow.chunks.transcode import in_charset
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.encoding import encoders
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.vocabulary import Vocabulary

ENCODER = "merges"
_WORD = re.compile(rb" ?[A-Za-z\x80-\xff]+")

train = distilled.refuse_counts


def train_on_passages(
    passages: Ragged, size: int, settings: TrainSettings, advance: Callable[[int], None]
) -> Vocabulary:
    splitting = settings.only(Splitting)
    # Switching later gains no compression.
    switch = settings.subword_size or 256 + max(size // 4, min((size - 256) // 2, 4096))
    subwords = bpe.train(_words(passages, splitting), min(switch, size), settings, advance)

    # The finished tokenizer will apply the first merges without the pattern, and so must we.
    encode = encoders.build(ENCODER, subwords)
    batches = []
    for batch in passages.batches(1 << 20):
        ids = encode(in_charset(batch, splitting))
        batches.append(Ragged(ids.flat.astype(np.int32), ids.offsets))
        advance(0)
    words = Ragged.concatenate(batches)
    del batches
    lengths = subwords.spellings.lengths
    merging = Merging(words, np.ones(len(words), np.int64), lengths, settings.max_token_length)
    del words
    return bpe.with_merges(subwords, bpe.merge_up_to(size, merging, settings, advance))


def _words(passages: Ragged, splitting: Splitting) -> ChunkCounts:
    """The chunks that are words. Merges of other ones would, without the pattern, steal from them.

    Two spaces, say, would take the space that opens a word. That costs 1% of the compression.
    """
    cuts = Splitting(pattern=splitting.pattern, digits=splitting.digits)  # the rest has been done
    counts = CountsBuilder.of(weighted_chunks([passages], cuts)).to_counts(splitting)
    is_word = [bool(_WORD.fullmatch(chunk)) for chunk in counts.chunks.to_bytes()]
    words = counts.take(np.flatnonzero(is_word))
    return replace(words, chunks=in_charset(words.chunks, splitting))
