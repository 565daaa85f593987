"""Marking exact copies among the documents of FileRanges. Only hashes leave a worker, in files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam

from tokenflow import sources, storage
from tokenflow.errors import UsageError
from tokenflow.ragged import Array
from tokenflow.rules import copies
from tokenflow.rules.digests import digests
from tokenflow.sources.documents import identities
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.storage.grouped import Grouped
from tokenflow.transforms.deal import Deal, Gather
from tokenflow.transforms.job import Job, step
from tokenflow.transforms.shipped import Shipped, ship

_TASKS = -1  # they travel among the buckets, under this number
_SHARED_MEMORY = 250_000_000  # machines of all sizes must plan the same buckets


@dataclass
class MarkCopies(beam.PTransform):
    """FileRanges in and out. The documents of the `earlier` runs of hashes come before them all."""

    job: Job
    earlier: Sequence[Grouped] = ()
    size: int = 0  # of the files, to show progress

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        if not tasks.windowing.is_default() or not tasks.is_bounded:
            raise UsageError("dedup compares all documents, so it takes no windows or streams.")
        job, stage = self.job, self.job.stage
        job.begin("Hashing", self.size, "B")
        return (
            tasks
            | "Hash" >> step(_hash, job)
            | "Gather hashes" >> Gather(job)
            | "Deal buckets" >> Deal(_plan_buckets, job, ship(self.earlier, job))
            | "Compare" >> step(_compare, job)
            | "Gather copies" >> Gather(job)
            | "Deal again" >> Deal(_plan_tasks, job, stage)
            | "Mark" >> step(_mark, job)
        )


@dataclass(frozen=True)
class _Hashed:
    task: Any  # FileRanges, or saved counts
    records: Sequence[int] = ()  # in each Part, if it takes part


def _hash(task: Any, job: Job) -> _Hashed:
    if not (hasattr(task, "reading") and task.reading.dedup):
        job.advance(getattr(task, "size", 0))
        return _Hashed(task)
    make, kind = partial(job.hand_over, _write_hashes, task), tuple[list[Grouped], list[int]]
    facts = "hashing", task.facts
    runs, records = work.once(job.folder, facts, kind, make, lambda: job.advance(task.size))
    return _Hashed(replace(task, hashes=tuple(runs)), records)


def _write_hashes(task: Any, job: Job, stem: str) -> tuple[list[Grouped], list[int]]:
    # A later step may narrow the sample, so every document is compared.
    reading = task.reading.model_copy(update={"sample": None})
    records: list[int] = []

    def batches() -> Iterator[tuple[Array, Array]]:
        ledger = Ledger()
        for part in task.parts:
            before = ledger.records
            for batch in sources.read(part, reading, ledger, (), job.advance, shelf=job.shelf):
                yield digests(identities(batch.texts, reading)), batch.rows + before
            records.append(ledger.records - before)

    return list(copies.write_runs(batches(), storage.join(str(job.folder), stem))), records


def _plan_buckets(hashed: list[_Hashed], job: Job, earlier: Shipped[Any]) -> Iterator[Any]:
    hashed = sorted(hashed, key=lambda own: getattr(own.task, "place", ("", -1)))
    tasks = [getattr(own.task, "hashes", ()) for own in hashed]
    runs = [*earlier.get(), *(run for own in tasks for run in own)]
    job.begin("Finding copies", sum(run.size for run in runs), "B")
    shipped, facts = ship((earlier.get(), tasks), job), work.fingerprint(earlier.get(), tasks)
    yield _TASKS, hashed
    memory = _SHARED_MEMORY if job.sharing else job.memory
    for number, groups in enumerate(copies.buckets(runs, memory)):
        yield number, (groups, shipped, facts)


def _compare(bucket: Any, job: Job) -> Any:
    if bucket[0] == _TASKS:
        return bucket
    number, (groups, runs, facts) = bucket
    make = partial(job.hand_over, _find_copies, groups, runs)
    facts = "copies", facts, groups.start, groups.stop
    return number, work.once(job.folder, facts, Grouped, make)


def _find_copies(groups: range, job: Job, runs: Shipped[Any], stem: str) -> Grouped:
    (earlier, tasks), path = runs.get(), storage.join(str(job.folder), f"{stem}.copies")
    return copies.find_copies(groups, earlier, tasks, path, job.advance)


def _plan_tasks(done: list[Any], job: Job, stage: str) -> Iterator[Any]:
    hashed, *found = (content for _, content in sorted(done, key=lambda entry: entry[0]))
    job.begin(stage, sum(getattr(own.task, "size", 0) for own in hashed), "B")
    shipped = ship(found, job)
    return ((number, own, shipped) for number, own in enumerate(hashed))


def _mark(entry: Any, job: Job) -> Any:
    number, hashed, found = entry
    if not hashed.records:
        return hashed.task
    return replace(hashed.task, copies=copies.marks_of(number, found.get(), hashed.records))
