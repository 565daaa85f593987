"""Counting chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.counts import ChunkCounts, tables
from tokenflow.counts.count import weighted_chunks
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import CountBucket, CountTable, Table
from tokenflow.counts.weighing import Weights, divided
from tokenflow.errors import UsageError
from tokenflow.settings import Reading, Splitting, keywords
from tokenflow.settings.base import as_list
from tokenflow.settings.selecting import Selecting
from tokenflow.settings.signatures import takes
from tokenflow.shards import mixing
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.transforms.batches import Batch, batched, refuse_ids
from tokenflow.transforms.job import Job, add_metrics, step
from tokenflow.transforms.read import FileRanges, Receipt, SavedCounts

BUCKETS = 32
_TABLES_HELD = 64  # in memory by an accumulator, before it sums the smallest

# A task's tables, each with its bucket; its ledger; and the bytes that it counted.
_Stored = tuple[list[tuple[int, CountTable]], Ledger, int]


class CountChunks(beam.PTransform):
    """Documents in; for each window, up to `buckets` ChunkCounts that share no chunk out.

    A bucket must fit in one element: 2 GB, or some 50 million distinct chunks. With a `work`
    folder it need not: references to files are yielded, whose `load()` gives the ChunkCounts.
    `shares` gives each named source its share of the counted bytes; `weights` then multiplies.
    `apart` names every source, in order, and keeps their counts apart for the parity algorithm.
    """

    @takes(Splitting)
    def __init__(
        self,
        *,
        buckets: int = BUCKETS,
        shares: Mapping[str, float] | None = None,
        weights: Mapping[str, Any] | None = None,
        apart: Sequence[str] = (),
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.Splitting],
    ) -> None:
        super().__init__()
        if not isinstance(weights := weights or {}, Mapping):
            raise UsageError("Give weights by the name of their source, as in {'code': 2}.")
        fractions = Selecting.parse({"weights": list(weights.values())}).weights
        self.weights = Weights.of(dict(zip(weights, fractions, strict=True)))
        self.shares = mixing.parse_weights(shares or {})
        self.apart = list(as_list(apart))
        self.counter = _Counter(Splitting.parse(settings), checked_buckets(buckets))
        self.job = Job.of(work)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        counted = batched(documents) | "Count" >> step(self.counter.count, self.job, flat=True)
        sizes = None
        if self.shares:
            sizes = beam.pvalue.AsDict(counted | beam.FlatMap(_size) | beam.CombinePerKey(sum))
        if self.shares or self.weights.factors:
            weighing = self.weights, self.shares, sizes, documents.windowing.is_default()
            counted |= "Weigh" >> step(_weigh, self.job, *weighing)
        if self.apart:
            counted |= "Apart" >> step(_apart, self.job, self.apart)
        buckets = counted | SumCounts(self.job, self.counter.splitting).per_bucket()
        if not (self.job.folder or self.apart):
            return buckets | "Unwrap" >> beam.FlatMap(_in_memory)
        buckets.element_type = CountBucket
        return buckets


def _size(entry: Any) -> Any:
    return [(entry[1].source, entry[1].size)] if entry[1].size else []


def _weigh(entry: Any, job: Job, weights: Any, shares: Any, sizes: Any, is_whole: bool) -> Any:
    """A window is mixed from the sources that it has. The whole of a corpus must have them all."""
    bucket, terms = entry
    for given in (weights.factors, shares):
        mixing.check_weighted([terms.source], given)
    if shares:
        mixing.check_text(shares if is_whole else {}, sizes)
        weights = weights.with_shares(shares, sizes)
    weighted = [tables.weighted(table, weights.factors[terms.source]) for table in terms.tables]
    return bucket, terms._replace(tables=weighted, scale=weights.scale)


def _apart(entry: Any, job: Job, names: list[str]) -> Any:
    """The ledgers stay together, under no source."""
    bucket, terms = entry
    if terms.source not in names:
        raise UsageError(f"`apart` lacks the source {terms.source!r}. Name every source in it.")
    source = (names.index(terms.source), terms.source) if terms.tables else ()
    return (bucket, *source), terms


def checked_buckets(buckets: int) -> int:
    if buckets not in range(1, 2**16):
        raise UsageError("buckets must be from 1 to 65,535.")
    return buckets


def _in_memory(bucket: Any) -> list[ChunkCounts]:
    return bucket.tables


class Terms(NamedTuple):
    """Tables of one bucket that are yet to be summed. The ledgers travel with the first bucket."""

    tables: list[Table]
    ledger: Ledger | None = None
    max_bad_records: int = 0
    source: str | None = None  # until they are weighed
    size: int = 0  # the bytes of the chunks that were counted, repeats included
    scale: int = 1  # once they are weighed: what to divide their sum by


@dataclass(frozen=True)
class _Counter:
    splitting: Splitting
    buckets: int

    def count(self, element: Batch | FileRanges | SavedCounts, job: Job) -> Iterator[Any]:
        refuse_ids(element, "CountChunks")
        source = element.source
        if isinstance(element, FileRanges) and job.folder:
            facts = "counting", element.facts, self.splitting, self.buckets
            make = partial(job.hand_over, self._tables, element)
            made, ledger, size = work.once(
                job.folder, facts, _Stored, lambda stem: make(), lambda: job.advance(element.size)
            )
        else:
            made, ledger, size = self._tables(element, job)
        allowed = 0 if isinstance(element, SavedCounts) else element.reading.max_bad_records
        yield 0, Terms([], ledger, allowed, source, size)
        yield from ((bucket, Terms([table], source=source)) for bucket, table in made)

    def _tables(self, element: Batch | FileRanges | SavedCounts, job: Job) -> _Stored:
        made: list[tuple[int, Any]] = []
        receipt, size = Receipt(), 0
        for counts in tables.bounded(self._blocks(element, receipt, job), job.memory):
            counts = replace(counts, splitting=self.splitting)
            size += int(counts.counts @ counts.chunks.lengths)
            made += enumerate(tables.kept(tables.into_buckets(counts, self.buckets), job.folder))
            del counts  # before the next table grows
        return [(bucket, table) for bucket, table in made if len(table)], receipt.ledger, size

    def _blocks(self, element: Batch | FileRanges | SavedCounts, receipt: Receipt, job: Job) -> Any:
        if isinstance(element, SavedCounts):
            job.advance(element.block.size)
            return [element.block.read()]
        if isinstance(element, Batch):
            add_metrics(counted_documents=len(element.rows), counted_bytes=len(element.rows.flat))
        batches = element.read(receipt, job, passages=True, together=True)
        return weighted_chunks(
            (batch.texts for batch in batches), self.splitting, job.crew.flat_map
        )


class SumCounts(beam.CombineFn):
    """Sums tables in memory or in files. Those in files are read only once, at the end."""

    def __init__(self, job: Job, splitting: Splitting) -> None:
        self.job, self.splitting = job, splitting

    def per_bucket(self) -> beam.PTransform:
        """Terms by their bucket's number in; a CountBucket for each number out."""
        return "Sum" >> (beam.CombinePerKey(self) | beam.Map(_numbered))

    def create_accumulator(self) -> Terms:
        return Terms([])

    def add_input(self, terms: Terms, more: Terms) -> Terms:
        return self.merge_accumulators([terms, more])

    def merge_accumulators(self, accumulators: Iterable[Terms]) -> Terms:
        # The first one's list grows in place, which Beam allows. Copies would take quadratic time.
        first = next(others := iter(accumulators), Terms([]))
        held, ledger, allowed, scale = (
            first.tables,
            first.ledger,
            first.max_bad_records,
            first.scale,
        )
        for terms in others:
            held += terms.tables
            scale = max(scale, terms.scale)
            if terms.ledger:
                ledger = terms.ledger + ledger if ledger else terms.ledger
                allowed = max(allowed, terms.max_bad_records)
        merged = Terms(held, ledger, allowed, scale=scale)
        return self.compact(merged, _TABLES_HELD // 8) if len(held) > _TABLES_HELD else merged

    def compact(self, terms: Terms, spared: int = 0) -> Terms:
        """Sum the tables that are in memory, but for the `spared` largest."""
        if len(terms.tables) < 2 or isinstance(terms.tables[0], CountTable):
            return terms
        held: list[Any] = sorted(terms.tables, key=len, reverse=True)
        return terms._replace(tables=[*held[:spared], ChunkCounts.sum(held[spared:])])

    def extract_output(self, terms: Terms) -> CountBucket:
        with self.job.reporting():
            ledger = terms.ledger or Ledger()
            sources.account(ledger, Reading(max_bad_records=terms.max_bad_records))
            summed, histogram = self.job.hand_over(_sum, self.compact(terms), self.splitting)
            return CountBucket(0, summed, histogram, self.splitting, ledger)


def _sum(terms: Terms, job: Job, splitting: Splitting) -> tuple[list[Table], CountHistogram]:
    totals: Iterable[Any] = terms.tables
    if job.folder:
        totals = tables.summed(terms.tables, splitting, job.memory, job.advance)
    summed, histograms = [], []
    for total in totals:
        total = divided(total, terms.scale)
        summed += tables.kept([total], job.folder and job.path())
        histograms.append(CountHistogram.of(total))
    return summed, CountHistogram.sum(histograms)


def _numbered(entry: Any) -> Any:
    number, *source = as_list(entry[0])
    return replace(entry[1], number=number, source=tuple(source) or None)
