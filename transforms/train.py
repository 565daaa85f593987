"""Training, on the one worker that gathers the counts or the sample."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from typing_extensions import Unpack

from tokenflow import machine, sources, storage
from tokenflow.algorithms.base import Context
from tokenflow.console import log, plural, readable_size
from tokenflow.counts import ChunkCounts
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import CountBucket, into_buckets
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.ragged import Array
from tokenflow.settings import (
    Reading,
    Selecting,
    Splitting,
    TokenizerSettings,
    TrainSettings,
    keywords,
)
from tokenflow.settings.signatures import takes
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer
from tokenflow.training import checks
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.count import BUCKETS, SumCounts, Terms, checked_buckets
from tokenflow.transforms.deal import Gather
from tokenflow.transforms.job import LIBRARY_MEMORY, Job, step
from tokenflow.transforms.sample import Sample, fractions_in_mix
from tokenflow.transforms.shipped import Shipped, ship


@dataclass(frozen=True)
class Trained:
    tokenizers: list[Tokenizer]  # one for each size, in the order given
    ledger: Ledger  # what became of the records, where that is known
    histogram: CountHistogram | None = None  # of the counts, if it learned from any
    cutoff: int = 1


class TooManyChunksError(TokenflowError):
    """The merge loop would not fit in memory. A command saves these counts for another try."""

    counts: CountBucket | None  # a file cannot keep sources apart


class TrainTokenizer(beam.PTransform):
    """What CountChunks or TakeSample yields in, or any ChunkCounts; a Tokenizer for each size out.

    With `summary=True` it yields one record of the `tokenizers`, in order, and the `ledger`.
    """

    @takes(TokenizerSettings)
    def __init__(
        self,
        *,
        buckets: int = BUCKETS,
        summary: bool = False,
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.TokenizerSettings],
    ) -> None:
        super().__init__()
        self.buckets, self.summary, self.job = checked_buckets(buckets), summary, Job.of(work)
        if idle := sorted(
            set(settings) & set(TrainSettings.model_fields) - set(TokenizerSettings.model_fields)
        ):
            raise UsageError(f"TrainTokenizer reads no files, so it has no use for {idle[0]}.")
        self.settings = checks.checked(TrainSettings.parse(settings))
        self.takes_text = checks.needs(self.settings).data == "text"
        if not self.takes_text and (idle := sorted(set(settings) & set(Splitting.model_fields))):
            raise UsageError(f"TrainTokenizer has no use for {idle[0]}. Give it to CountChunks.")

    def expand(self, data: beam.PCollection) -> beam.PCollection:
        job = self.job
        if not data.windowing.is_default():
            raise UsageError("TrainTokenizer learns from all its input. Use the global window.")
        if not self.takes_text and data.element_type is not CountBucket:
            keyed = data | "Key" >> beam.FlatMap(_keyed, self.buckets)
            data = keyed | SumCounts(Job(), Splitting()).per_bucket()
            # Only what the cutoff leaves need fit on one worker.
            histograms = beam.pvalue.AsIter(data | "Survey" >> beam.Map(_histogram))
            data |= "Cut" >> beam.Map(_cut, histograms, self.settings.only(Selecting))
        learn = _from_samples if self.takes_text else _from_counts
        trained = (
            data
            | Gather(job, may_be_empty=not job.has_driver)
            | "Train" >> step(learn, job, ship(self.settings, job))
        )
        return trained if self.summary else trained | "Each" >> beam.FlatMap(_tokenizers)


def _keyed(counts: Any, buckets: int) -> Iterator[tuple[int, Any]]:
    counts = counts.load() if isinstance(counts, CountBucket) else counts
    if not isinstance(counts, ChunkCounts):
        raise UsageError("This algorithm takes counts. Put CountChunks before TrainTokenizer.")
    pieces = enumerate(into_buckets(counts, buckets))
    return ((number, Terms([piece])) for number, piece in pieces if len(piece))


def _histogram(bucket: Any) -> CountHistogram:
    return bucket.histogram


def _cut(bucket: Any, histograms: Iterable[CountHistogram], selecting: Selecting) -> CountBucket:
    [total] = bucket.tables
    kept = total.cut(CountHistogram.sum(histograms).cutoff_for(selecting))
    return replace(bucket, tables=[kept], splitting=total.splitting)


def _tokenizers(trained: Any) -> list[Tokenizer]:
    return trained.tokenizers


def _from_counts(buckets: list[CountBucket], job: Job, shipped: Shipped[TrainSettings]) -> Trained:
    settings = shipped.get()
    if not any(len(bucket.histogram.rows) for bucket in buckets):
        raise DataError(sources.NO_TEXT)
    apart = CountBucket.by_source(buckets) if checks.needs(settings).by_source else {}
    total = CountBucket.joined(buckets, add_up=not apart)
    cutoff, prices = total.histogram.cutoff_for(settings), checks.needs(settings).memory
    needed, room = total.histogram.cost(cutoff, *prices), _room(job, least=job.memory)
    if needed > room:
        error = TooManyChunksError(
            f"Training on {total.histogram.chunks_kept(cutoff):,} distinct chunks needs about "
            f"{readable_size(needed + LIBRARY_MEMORY)}, more than --max-memory. With --freq-cutoff "
            f"{total.histogram.lowest_cutoff(room, *prices)} it would fit."
        )
        error.counts = None if apart else total
        raise error
    with _context(job) as context:
        counts = {name: own.load(cutoff) for name, own in apart.items()} or total.load(cutoff)
        tokenizers = train_tokenizers(counts, settings, context)
    return Trained(tokenizers, total.ledger, total.histogram, cutoff)


def _from_samples(samples: list[Sample], job: Job, shipped: Shipped[TrainSettings]) -> Trained:
    settings = shipped.get()
    if not all(isinstance(sample, Sample) for sample in samples):
        raise UsageError(
            "Tokens that span words cannot be learned from counts. "
            "Put TakeSample before TrainTokenizer, or change the algorithm."
        )
    samples = sorted(samples, key=lambda sample: sample.place)
    ledger = sum((sample.ledger for sample in samples), Ledger())
    allowed = max((sample.max_bad_records for sample in samples), default=0)
    sources.account(ledger, Reading(max_bad_records=allowed))
    if not ledger.documents:
        raise DataError(sources.NO_TEXT)
    taken = list(zip(samples, fractions := fractions_in_mix(samples), strict=True))
    text_bytes = sum(round(fraction * sample.ledger.text_bytes) for sample, fraction in taken)
    documents = sum(round(fraction * sample.ledger.documents) for sample, fraction in taken)
    left_out = ledger.skipped["not_sampled"] or ledger.noted["thinned"] or min(fractions) < 1
    which = f"a sample of the {plural(ledger.records, 'record')}" if left_out else "all the text"
    size = readable_size(text_bytes)
    log.info(f"Training on {which}: {size} in {plural(documents, 'document')}.")
    needed = checks.needs(settings).memory[1] * text_bytes
    if needed > _room(job, least=LIBRARY_MEMORY):
        raise TokenflowError(
            f"Training on {size} of text needs about {readable_size(needed + LIBRARY_MEMORY)}, "
            "more than --max-memory. Ask for a smaller --sample."
        )
    with _context(job) as context:
        batches = (batch for sample, fraction in taken for batch in sample.batches(fraction))
        return Trained(train_tokenizers(batches, settings, context), ledger)


def _room(job: Job, least: int) -> int:
    """The memory for training, which has its process to itself. Any amount, if none is stated."""
    return max(job.max_memory - LIBRARY_MEMORY, least) if job.max_memory else 2**63


@contextmanager
def _context(job: Job) -> Iterator[Context]:
    job.dismiss_processes()

    def once(facts: Any, make: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        return work.arrays_once(job.folder, facts, make) if job.folder else make()

    threads = job.threads or machine.cores()
    with ThreadPoolExecutor(threads) as pool:
        yield Context(
            begin=job.begin, advance=job.advance, once=once, map=pool.map, threads=threads
        )
