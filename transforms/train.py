"""Counting and training in a user's own pipeline, where counts travel as elements."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import apache_beam as beam
from typing_extensions import Unpack

from tokenflow import machine
from tokenflow.algorithms.base import Context
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import CountsBuilder, joined
from tokenflow.counts.count import weighted_chunks
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import into_buckets
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import (
    Extending,
    Selecting,
    Splitting,
    TokenizerSettings,
    Training,
    TrainSettings,
    keywords,
)
from tokenflow.settings.signatures import takes
from tokenflow.tokenizer import Tokenizer
from tokenflow.training.checks import checked, refuse_counts
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.batches import Batches
from tokenflow.transforms.job import tally

BUCKETS = 32
_PIECES_HELD = 64  # by an accumulator, before it sums them


class CountChunks(beam.PTransform):
    """Documents in; for each window, up to `buckets` ChunkCounts that share no chunk out.

    The settings are the splitting flags. A bucket must fit in one element: 2 GB, or some 50
    million distinct chunks.
    """

    @takes(Splitting)
    def __init__(self, *, buckets: int = BUCKETS, **settings: Unpack[keywords.Splitting]) -> None:
        super().__init__()
        self.buckets, self.splitting = _checked(buckets), Splitting.parse(settings)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        counts = documents | Batches() | "Count" >> beam.Map(_count, self.splitting)
        return _summed(counts, self.buckets)


class TrainTokenizer(beam.PTransform):
    """ChunkCounts in, which may share chunks; a Tokenizer for each size out.

    The settings are the training flags, with `freq_cutoff` and `max_chunks`.
    """

    @takes(TokenizerSettings)
    def __init__(
        self, *, buckets: int = BUCKETS, **settings: Unpack[keywords.TokenizerSettings]
    ) -> None:
        super().__init__()
        own = {*Training.model_fields, *Extending.model_fields, *Selecting.model_fields}
        for name in set(settings) & (set(TrainSettings.model_fields) - own | {"weights"}):
            raise UsageError(f"TrainTokenizer starts from counts, so it has no use for {name}.")
        self.buckets = _checked(buckets)
        self.settings = checked(TrainSettings.parse(settings))
        refuse_counts(self.settings)

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        totals = _summed(counts, self.buckets)
        histograms = beam.pvalue.AsIter(totals | "Survey" >> beam.Map(CountHistogram.of))
        return (
            totals
            | "Cut" >> beam.Map(_cut, histograms, self.settings.only(Selecting))
            | "Gather" >> beam.combiners.ToList()
            | "Train" >> beam.FlatMap(_train, self.settings)
        )


class SumCounts(beam.CombineFn):
    def create_accumulator(self) -> list[ChunkCounts]:
        return []

    def add_input(self, pieces: list[ChunkCounts], piece: ChunkCounts) -> list[ChunkCounts]:
        return self.merge_accumulators([pieces, [piece]])

    def merge_accumulators(self, accumulators: Iterable[list[ChunkCounts]]) -> list[ChunkCounts]:
        pieces = list(chain.from_iterable(accumulators))
        return self.compact(pieces) if len(pieces) > _PIECES_HELD else pieces

    def compact(self, pieces: list[ChunkCounts]) -> list[ChunkCounts]:
        return [ChunkCounts.sum(pieces)] if len(pieces) > 1 else pieces

    def extract_output(self, pieces: list[ChunkCounts]) -> ChunkCounts:
        return self.compact(pieces)[0]


def _checked(buckets: int) -> int:
    if buckets not in range(1, 2**16):
        raise UsageError("buckets must be from 1 to 65,535.")
    return buckets


def _summed(counts: beam.PCollection, buckets: int) -> beam.PCollection:
    keyed = counts | "Key" >> beam.FlatMap(_keyed, buckets)
    return keyed | "Sum" >> beam.CombinePerKey(SumCounts()) | beam.Values()


def _count(documents: Ragged, splitting: Splitting) -> ChunkCounts:
    tally(counted_documents=len(documents), counted_bytes=len(documents.flat))
    return CountsBuilder.of(weighted_chunks([documents], splitting)).to_counts(splitting)


def _keyed(counts: ChunkCounts, buckets: int) -> Iterator[tuple[int, ChunkCounts]]:
    if not isinstance(counts, ChunkCounts):
        raise UsageError("TrainTokenizer takes counts. Put CountChunks before it.")
    return ((key, piece) for key, piece in enumerate(into_buckets(counts, buckets)) if len(piece))


def _cut(
    total: ChunkCounts, histograms: Iterable[CountHistogram], selecting: Selecting
) -> ChunkCounts:
    return total.cut(CountHistogram.sum(histograms).cutoff_for(selecting))


def _train(pieces: list[ChunkCounts], settings: TrainSettings) -> list[Tokenizer]:
    if not pieces:
        raise DataError("There is no text to train on.")
    threads = settings.workers or machine.cores()
    with ThreadPoolExecutor(threads) as pool:
        context = Context(map=pool.map, threads=threads)
        return train_tokenizers(joined(pieces, pieces[0].splitting), settings, context)
