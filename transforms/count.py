"""Counting chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import lcm
from typing import Any, NamedTuple

import apache_beam as beam
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.counts import ChunkCounts, tables
from tokenflow.counts.count import weighted_chunks
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import CountBucket, CountTable, Table
from tokenflow.errors import DataError, UsageError
from tokenflow.settings import Reading, Splitting, keywords
from tokenflow.settings.selecting import Selecting
from tokenflow.settings.signatures import takes
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.transforms.batches import Batch, batched, refuse_ids
from tokenflow.transforms.job import Job, add_metrics, step
from tokenflow.transforms.read import FileRanges, Receipt, SavedCounts

BUCKETS = 32
_TABLES_HELD = 64  # in memory by an accumulator, before it sums the smallest

_Stored = tuple[list[tuple[int, CountTable]], Ledger]  # a task's tables, each with its bucket


class CountChunks(beam.PTransform):
    """Documents in; for each window, up to `buckets` ChunkCounts that share no chunk out.

    A bucket must fit in one element: 2 GB, or some 50 million distinct chunks. With a `work`
    folder it need not: references to files are yielded, whose `load()` gives the ChunkCounts.
    `weights` multiplies the counts of each named source.
    """

    @takes(Splitting)
    def __init__(
        self,
        *,
        buckets: int = BUCKETS,
        weights: Mapping[str, Any] | None = None,
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.Splitting],
    ) -> None:
        super().__init__()
        if not isinstance(weights := weights or {}, Mapping):
            raise UsageError("Give weights by the name of their source, as in {'code': 2}.")
        fractions = Selecting.parse({"weights": list(weights.values())}).weights
        # Weights become integers over one denominator, so that totals are rounded only once.
        self.scale = lcm(*(weight.denominator for weight in fractions))
        whole = {name: int(w * self.scale) for name, w in zip(weights, fractions, strict=True)}
        self.counter = _Counter(Splitting.parse(settings), checked_buckets(buckets), whole)
        self.job = Job.of(work)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        summing = SumCounts(self.job, self.counter.splitting, self.scale)
        counted = batched(documents) | "Count" >> step(self.counter.count, self.job, flat=True)
        buckets = counted | summing.per_bucket()
        if not self.job.folder:
            return buckets | "Unwrap" >> beam.FlatMap(_in_memory)
        buckets.element_type = CountBucket
        return buckets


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


@dataclass(frozen=True)
class _Counter:
    splitting: Splitting
    buckets: int
    weights: Mapping[str, int]

    def count(self, element: Batch | FileRanges | SavedCounts, job: Job) -> Iterator[Any]:
        refuse_ids(element, "CountChunks")
        if self.weights and element.source not in self.weights:
            raise UsageError(f"Source {element.source} has no weight. Give one to each, or none.")
        receipt, weight = Receipt(), self.weights.get(element.source or "", 1)

        def make(stem: str) -> tuple[list[tuple[int, Any]], Ledger]:
            made: list[tuple[int, Any]] = []
            for counts in tables.bounded(self._blocks(element, receipt, job), job.memory):
                if int(counts.counts.max(initial=0)) * weight >= 2**63:
                    raise DataError("A weighted count exceeds 2**63. Use rounder weights.")
                counts = replace(counts, counts=counts.counts * weight, splitting=self.splitting)
                made += enumerate(
                    tables.kept(tables.into_buckets(counts, self.buckets), job.folder)
                )
                del counts  # before the next table grows
            return [(bucket, table) for bucket, table in made if len(table)], receipt.ledger

        if isinstance(element, FileRanges) and job.folder:
            facts = "counting", element.facts, self.splitting, self.buckets, weight
            made, ledger = work.once(
                job.folder, facts, _Stored, make, lambda: job.advance(element.size)
            )
        else:
            made, ledger = make("")
        if not isinstance(element, SavedCounts):
            yield 0, Terms([], ledger, element.reading.max_bad_records)
        yield from ((bucket, Terms([table])) for bucket, table in made)

    def _blocks(self, element: Batch | FileRanges | SavedCounts, receipt: Receipt, job: Job) -> Any:
        if isinstance(element, SavedCounts):
            job.advance(element.block.size)
            return [element.block.read()]
        if isinstance(element, Batch):
            add_metrics(counted_documents=len(element.rows), counted_bytes=len(element.rows.flat))
        batches = (documents.texts for documents in element.read(receipt, job, passages=True))
        return weighted_chunks(batches, self.splitting)


class SumCounts(beam.CombineFn):
    """Sums tables in memory or in files. Those in files are read only once, at the end."""

    def __init__(self, job: Job, splitting: Splitting, scale: int = 1) -> None:
        self.job, self.splitting, self.scale = job, splitting, scale

    def per_bucket(self) -> beam.PTransform:
        """Terms by their bucket's number in; a CountBucket for each number out."""
        return "Sum" >> (beam.CombinePerKey(self) | beam.Map(_numbered))

    def create_accumulator(self) -> Terms:
        return Terms([])

    def add_input(self, terms: Terms, more: Terms) -> Terms:
        return self.merge_accumulators([terms, more])

    def merge_accumulators(self, accumulators: Iterable[Terms]) -> Terms:
        held, ledger, allowed = [], None, 0
        for terms in accumulators:
            held += terms.tables
            if terms.ledger:
                ledger = terms.ledger + ledger if ledger else terms.ledger
                allowed = max(allowed, terms.max_bad_records)
        merged = Terms(held, ledger, allowed)
        return self.compact(merged, _TABLES_HELD // 8) if len(held) > _TABLES_HELD else merged

    def compact(self, terms: Terms, spared: int = 0) -> Terms:
        """Sum the tables that are in memory, but for the `spared` largest."""
        if len(terms.tables) < 2 or isinstance(terms.tables[0], CountTable):
            return terms
        held: list[Any] = sorted(terms.tables, key=len, reverse=True)
        return terms._replace(tables=[*held[:spared], ChunkCounts.sum(held[spared:])])

    def extract_output(self, terms: Terms) -> CountBucket:
        with self.job.reporting():
            ledger, job = terms.ledger or Ledger(), self.job
            sources.account(ledger, Reading(max_bad_records=terms.max_bad_records))
            totals: Iterable[Any] = self.compact(terms).tables
            if job.folder:
                totals = tables.summed(terms.tables, self.splitting, job.memory, job.advance)
            summed, histograms = [], []
            for total in totals:
                total = replace(total, counts=-(-total.counts // self.scale))  # never to zero
                summed += tables.kept([total], job.folder and job.path())
                histograms.append(CountHistogram.of(total))
            return CountBucket(0, summed, CountHistogram.sum(histograms), self.splitting, ledger)


def _numbered(entry: Any) -> Any:
    return replace(entry[1], number=entry[0])
