"""Dealing tasks out to the workers, and gathering their results on one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import apache_beam as beam

from tokenflow.transforms.job import MONITORS, Job, step


class Deal(beam.PTransform):
    """The tasks that `plan(element, job, *more)` lists, spread over the workers."""

    def __init__(self, plan: Callable[..., Iterable[Any]], job: Job, *more: Any) -> None:
        super().__init__()
        self.plan, self.job, self.more = plan, job, more

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        if not self.job.threads:
            tasks = elements | "Plan" >> step(self.plan, self.job, *self.more, flat=True)
            return tasks | beam.Reshuffle()
        if sharing := self.job.sharing:
            sharing.stages += 1
        # Each thread takes the next task when it is free: dealing beforehand is about 5% slower.
        threads = elements | "Plan" >> step(_queue, self.job, self.plan, *self.more, flat=True)
        return threads | beam.GroupByKey() | "Take" >> step(_take, self.job, flat=True)


class Gather(beam.PTransform):
    """One list of all the elements. Allowing for none at all costs the runner more stages."""

    def __init__(self, job: Job, may_be_empty: bool = False) -> None:
        super().__init__()
        self.job, self.may_be_empty = job, may_be_empty

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        grouped = elements | "Key" >> step(_under_one_key, self.job) | beam.GroupByKey()
        listed = grouped | "List" >> step(_listed, self.job)
        if not self.may_be_empty:
            return listed
        # As ToList would, which Beam's direct runner cannot run with `--streaming`.
        found = beam.pvalue.AsSingleton(listed, default_value=[])
        return elements.pipeline | beam.Impulse() | "Or none" >> beam.Map(_second, found)


def _queue(element: Any, job: Job, plan: Callable[..., Iterable[Any]], *more: Any) -> Any:
    """Grouping gives each thread one of the keys that this returns."""
    job.crew.dismiss()
    if job.sharing:
        job.sharing.begin(plan(element, job, *more), job.threads or 0)
    else:
        MONITORS[job.id].tasks.extend(plan(element, job, *more))
    return [(thread, None) for thread in range(job.threads or 0)]


def _take(thread: Any, job: Job) -> Iterator[Any]:
    has_worked = False
    for task in _tasks(job):
        has_worked = True
        yield task
    if not has_worked or job.fits_more_caches:
        job.crew.add_helper()


def _tasks(job: Job) -> Iterator[Any]:
    if job.sharing:
        yield from job.sharing.take()
    with suppress(IndexError):
        while True:
            yield MONITORS[job.id].tasks.popleft()


def _under_one_key(element: Any, job: Job) -> tuple[int, Any]:
    return 0, element


def _second(_: bytes, found: Any) -> Any:
    return found


def _listed(group: Any, job: Job) -> list[Any]:
    return list(group[1])
