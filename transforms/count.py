"""Counting chunks. Beam carries references to tables in files, never the chunks themselves."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import apache_beam as beam
import numpy as np
from pydantic import TypeAdapter

from tokenflow import storage
from tokenflow.chunks.numbering import BLOCK, hashes
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.parquet import RowGroup
from tokenflow.counts.tables import CountTable, into_buckets, spill
from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading, Splitting
from tokenflow.sources.part import Ledger, Task
from tokenflow.storage.work import fingerprint
from tokenflow.transforms.job import Job, Work
from tokenflow.transforms.read import read_part

# A table may fill this part of a worker's memory: when it doubles, it is briefly there twice.
_TABLE_SHARE = 1 / 4

Counted = tuple[Ledger, list[tuple[int, CountTable]]]  # a share's tables, each with its bucket
_COUNTED = TypeAdapter(Counted)


@dataclass(frozen=True)
class Passage:
    task: Task
    reading: Reading


@dataclass(frozen=True)
class Share:
    """One worker's share of the inputs: text, a row group of saved counts, or counts at hand."""

    source: Passage | RowGroup | ChunkCounts
    weight: int = 1

    @property
    def size(self) -> int:
        if isinstance(self.source, ChunkCounts):
            return len(self.source.chunks.flat)
        if isinstance(self.source, RowGroup):
            return self.source.size
        return sum(part.size for part in self.source.task)


@dataclass(frozen=True)
class Bucket:
    """The totals of one range of hashes."""

    number: int
    tables: list[CountTable]  # narrower ranges, the lowest first
    histogram: CountHistogram


@dataclass
class CountShares(beam.PTransform):
    """Shares in; Buckets and each share's Ledger out. Totals are divided by `scale`."""

    splitting: Splitting
    buckets: int
    scale: int
    job: Job

    def expand(self, shares: beam.PCollection) -> beam.PCollection:
        counted = shares | "Count" >> Work(_count, self.job, self.splitting, self.buckets)
        buckets = (
            counted
            | "Key" >> beam.FlatMap(lambda result: result[1])
            | "Sum" >> beam.CombinePerKey(SumTables(self.splitting, self.scale, self.job))
            | beam.MapTuple(lambda number, total: Bucket(number, *total))
        )
        return (buckets, counted | "Ledgers" >> beam.Map(lambda result: result[0])) | beam.Flatten()

    def count_alone(self, share: Share, job: Job) -> list[Bucket | Ledger]:
        """What `expand` gives for one share, as a single bucket."""
        ledger, keyed = _count(share, job, self.splitting, buckets=1)
        if not keyed:
            return [ledger]
        summing = SumTables(self.splitting, self.scale, job)
        return [ledger, Bucket(0, *summing.extract_output([table for _, table in keyed]))]


class SumTables(beam.CombineFn):
    """The accumulator holds references, and their tables are summed once, at the end."""

    def __init__(self, splitting: Splitting, scale: int, job: Job) -> None:
        self.splitting, self.scale, self.job = splitting, scale, job

    def create_accumulator(self) -> list[CountTable]:
        return []

    def add_input(self, tables: list[CountTable], table: CountTable) -> list[CountTable]:
        tables.append(table)
        return tables

    def merge_accumulators(self, accumulators: Iterable[list[CountTable]]) -> list[CountTable]:
        return list(chain.from_iterable(accumulators))

    def extract_output(self, tables: list[CountTable]) -> tuple[list[CountTable], CountHistogram]:
        with self.job.reporting():
            summed, histograms = [], []
            for total in self._totals(tables, 0, 2**64 - 1):
                total = replace(total, counts=-(-total.counts // self.scale))  # never to zero
                summed += spill([total], self.job.path("totals"))
                histograms.append(CountHistogram.of(total))
            return summed, CountHistogram.sum(histograms)

    def _totals(self, tables: list[CountTable], low: int, high: int) -> Iterator[ChunkCounts]:
        """Sum the chunks in a range of hashes, halving the range until they fit in memory."""
        tally = CountsBuilder()
        for table in tables:
            self.job.advance()
            piece = table.load(self.splitting)
            if high - low < 2**64 - 1:
                found = hashes(piece.chunks)
                piece = piece.take(np.flatnonzero((found >= low) & (found <= high)))
            tally.add(piece.chunks, piece.counts)
            if tally.nbytes > _TABLE_SHARE * self.job.memory and len(tally) > BLOCK:
                middle = int(np.median(hashes(tally.to_counts(self.splitting).chunks[:BLOCK])))
                del tally, piece
                yield from self._totals(tables, low, middle)
                yield from self._totals(tables, middle + 1, high)
                return
        yield tally.to_counts(self.splitting)


def _count(share: Share, job: Job, splitting: Splitting, buckets: int) -> Counted:
    source, ledger = share.source, Ledger()
    if isinstance(source, ChunkCounts | RowGroup):
        job.advance(share.size)
        block = source.read() if isinstance(source, RowGroup) else (source.chunks, source.counts)
        return ledger, _spill([block], share.weight, buckets, job)
    marker = storage.join(job.scratch, "counted", fingerprint(share, splitting, buckets))
    if storage.exists(marker):
        job.advance(share.size)
        return _COUNTED.validate_python(json.loads(storage.read(marker)))
    batches = (
        documents.texts
        for part in source.task
        for documents in read_part(part, source.reading, ledger, job, passages=True)
    )
    counted = ledger, _spill(weighted_chunks(batches, splitting), share.weight, buckets, job)
    storage.write(marker, json.dumps(_COUNTED.dump_python(counted)).encode())
    return counted


def _spill(
    blocks: Iterable[tuple[Ragged, Array]], weight: int, buckets: int, job: Job
) -> list[tuple[int, CountTable]]:
    tables: list[tuple[int, CountTable]] = []
    for counts in _tallies(blocks, _TABLE_SHARE * job.memory):
        if int(counts.counts.max(initial=0)) * weight >= 2**63:
            raise DataError("A weighted count exceeds 2**63. Use smaller or rounder weights.")
        pieces = into_buckets(replace(counts, counts=counts.counts * weight), buckets)
        tables += enumerate(spill(pieces, storage.join(job.scratch, "counted")))
        del counts, pieces  # before the next table grows
    return [(bucket, table) for bucket, table in tables if table.rows]


def _tallies(blocks: Iterable[tuple[Ragged, Array]], memory: float) -> Iterator[ChunkCounts]:
    tally = CountsBuilder()
    for chunks, counts in blocks:
        tally.add(chunks, counts)
        if tally.nbytes > memory:
            yield tally.to_counts(Splitting())
            tally = CountsBuilder()
    yield tally.to_counts(Splitting())
