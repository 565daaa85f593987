"""Summing the documents of shards, and of the files that they were made from, to compare them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np

from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Sharding
from tokenflow.shards import checks, mixing
from tokenflow.shards.manifest import IdLayout
from tokenflow.shards.reader import Shards
from tokenflow.sources.sampling import hashes
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms.deal import Deal, Gather
from tokenflow.transforms.encode import Framed, framed
from tokenflow.transforms.job import Job, heavy_step
from tokenflow.transforms.pieces import origins
from tokenflow.transforms.read import FileRanges, Receipt
from tokenflow.transforms.shipped import Shipped, ship


@dataclass
class CheckShards(beam.PTransform):
    """Check every shard. Yields one array: with `summing`, the sums of their documents by file."""

    splits: Sequence[Shards]
    summing: bool
    job: Job

    def expand(self, start: Any) -> beam.PCollection:
        splits = ship(self.splits, self.job)
        shards = start | beam.Impulse() | Deal(_numbers, self.job, splits)
        sums = shards | "Check" >> heavy_step(_check, self.job, splits, self.summing)
        return sums | beam.CombineGlobally(sum).without_defaults()


def _numbers(_: bytes, job: Job, splits: Shipped[Sequence[Shards]]) -> Iterator[tuple[int, int]]:
    return ((side, n) for side, own in enumerate(splits.get()) for n in range(len(own.shards)))


def _check(task: Any, job: Job, splits: Shipped[Sequence[Shards]], summing: bool) -> Array:
    shards, number = splits.get()[task[0]], task[1]
    checks.check_shard(shards, number)
    sums = checks.sum_shard(shards, number) if summing else np.zeros(1, np.uint64)
    job.advance(shards.shards[number].data.size)
    shards.release()
    return sums


@dataclass
class SumFiles(beam.PTransform):
    """FileRanges in. Yields one pair: the sum that each file should have, and all their records."""

    shards: Shards  # of validation: they alone tell which documents a mix drew
    job: Job

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        manifest, tokenizer = self.shards.manifest, ship(self.shards.tokenizer, self.job)
        passes = {account.name: account.passes for account in manifest.sources}
        is_drawn = any(account.splits for account in manifest.sources)
        settings = manifest.ids, manifest.settings, passes, is_drawn
        sums = documents | "Encode" >> heavy_step(_sum_parts, self.job, tokenizer, *settings)
        return sums | Gather(self.job) | beam.Map(_by_file, ship(self.shards, self.job))


@dataclass(frozen=True)
class _Summed:
    ranges: FileRanges
    receipt: Receipt
    sums: list[int]  # of each Part, as if it began its file
    steps: list[int]  # what that gains for each row before the Part
    candidates: list[tuple[int, Array, Array]]  # for a mix to draw from: Part, rows and hashes


def _sum_parts(
    ranges: FileRanges,
    job: Job,
    tokenizer: Shipped[Tokenizer],
    ids: IdLayout,
    sharding: Sharding,
    passes: dict[str | None, float],
    is_drawn: bool,
) -> _Summed:
    receipt = Receipt()
    batches = [
        (
            batch.parts,
            batch.split,
            _hashes(batch),
            batch.rows,
            _lengths(batch),
        )
        for batch in framed(ranges, tokenizer, ids, sharding, receipt, job)
    ]
    # A mix takes whole copies of a task's training documents, and then those in its first tokens.
    tokens = sum(int(lengths.sum()) for _, split, *_, lengths in batches if split == "train")
    copies, head = mixing.share(passes[ranges.source], tokens) if tokens else (0, 0)
    sums, steps = np.zeros((2, len(ranges.parts)), np.uint64)
    candidates = []
    for parts, split, terms, rows, lengths in batches:
        parts = np.broadcast_to(parts, len(rows))
        if split == "val" and is_drawn:
            candidates += [
                (n, rows[parts == n], terms[parts == n]) for n in np.unique(parts).tolist()
            ]
            continue
        if split == "train":
            terms = terms * (copies + (lengths.cumsum() <= head)).astype(np.uint64)
            head -= int(lengths.sum())
        np.add.at(sums, parts, terms * checks.factors(rows, split))
        np.add.at(steps, parts, terms * np.uint64(checks.ROW_STEP))
    return _Summed(ranges, receipt, sums.tolist(), steps.tolist(), candidates)


def _hashes(batch: Framed) -> Array:
    if batch.mask is None:
        return hashes(batch.tokens)
    masks = Ragged.from_lengths(batch.mask, batch.tokens.lengths)
    return hashes(batch.tokens) + checks.mask_hashes(masks)


def _lengths(batch: Framed) -> Array:
    """A mix takes a pair whole or not at all, so its first half counts for both."""
    lengths = batch.tokens.lengths
    return np.kron(lengths[::2] + lengths[1::2], [1, 0]) if batch.pairs else lengths


def _by_file(tasks: Any, validation: Shipped[Shards]) -> Any:
    tasks = sorted(tasks, key=lambda task: task.ranges.place)
    sums: dict[int, int] = {}
    drawn = checks.rows_by_file(validation.get()) if any(t.candidates for t in tasks) else {}
    for task, parts in zip(tasks, origins([(t.ranges, t.receipt) for t in tasks]), strict=True):
        for (file, row), total, gain in zip(parts, task.sums, task.steps, strict=True):
            sums[file] = sums.get(file, 0) + total + row * gain
        for number, own, terms in task.candidates:
            file, rows = parts[number][0], own + parts[number][1]
            is_taken = np.isin(rows, drawn.get(file, []))
            sums[file] += int((terms * checks.factors(rows, "val"))[is_taken].sum())
    return list(sums.values()), sum(task.receipt.ledger.records for task in tasks)
