"""What a worker knows of the job that it serves, and how it reports to the driver."""

import functools
import logging
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics

from tokenflow import machine, storage
from tokenflow.console import Progress, log
from tokenflow.errors import TokenflowError, UnreachableError
from tokenflow.sources.shelf import Shelf
from tokenflow.storage.versions import __version__
from tokenflow.storage.work import NAME, Errand, NotDoneError, check_held, fingerprint
from tokenflow.transforms.crew import ALONE_AT_FIRST, Crew
from tokenflow.transforms.processes import Processes
from tokenflow.transforms.sharing import Sharing

LIBRARY_MEMORY = 400_000_000  # Python with Beam, Arrow and Numba loaded
WORKER_MEMORY = 300_000_000  # an encoder's caches, or a block of a shuffle; neither can shrink
MOST_THREADS = 8  # that one GIL keeps busy
_SECONDS_BETWEEN_LOOKS = 5

T = TypeVar("T")


@dataclass
class Monitor:
    """The part of the driver that local workers, being its threads, can reach."""

    quiet: bool
    progress: Progress
    tasks: deque[Any] = field(default_factory=deque)  # those that no worker has taken yet
    shipped: dict[str, Any] = field(default_factory=dict)
    failure: BaseException | None = None  # the first
    shelves: dict[int, Shelf] = field(default_factory=dict)
    is_running: bool = False
    sharing: Sharing | None = None  # if other machines work on the job too
    crew: Crew = field(default_factory=Crew)
    processes: Processes | None = None  # on a big machine


MONITORS: dict[str, Monitor] = {}  # by job id, while a pipeline runs in this process
_THREAD = threading.local()  # its `job` is the one that it works for, on a cluster


class StoppedError(Exception):
    """Another worker failed, or the user interrupted."""


@functools.cache
def _libraries() -> dict[str, str]:
    """The versions of those that decide ids: another may cut or normalize text otherwise."""
    return {name: metadata.version(name) for name in ("regex", "sentencepiece", "tokenizers")}


@dataclass(frozen=True)
class Job:
    folder: str | None = None  # the work folder, which all workers share
    has_driver: bool = False  # whether a command watches over it, or it is a user's own pipeline
    threads: int | None = None  # the number of workers, where they are the driver's threads
    max_memory: int | None = None  # of a process, unless that is left to its machine
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    version: str = __version__
    slots: int = 1  # at most how many tasks share a worker's process, on a cluster
    libraries: Mapping[str, str] = field(default_factory=_libraries)
    is_submitted: bool = False  # whether those threads are a batch job's, far from the driver

    @staticmethod
    def of(work: "Job | storage.Location | None") -> "Job":
        """The job that a transform's `work` stands for."""
        if isinstance(work, Job):
            return work
        # Under this name its files are never taken for documents, should it lie among them.
        return Job(None if work is None else storage.join(storage.absolute(work), NAME))

    @property
    def memory(self) -> int:
        """The bytes that one worker may fill with tables and buffers."""
        allowed = (self.max_memory or _share_of_machine()) - LIBRARY_MEMORY
        workers = self.threads or (min(self.slots, machine.cores()) if self.max_memory else 1)
        return max(allowed // workers, 1 << 24)

    @property
    def shelf(self) -> Shelf:
        """For tables that the workers of this process share."""
        memory = self.memory * (self.threads or 1)
        if monitor := MONITORS.get(self.id):
            return monitor.shelves.setdefault(memory, Shelf(memory))
        return _shelf(self.id, memory)

    @property
    def sharing(self) -> Sharing | None:
        return monitor.sharing if (monitor := MONITORS.get(self.id)) else None

    @property
    def crew(self) -> Crew:
        """On a cluster it has no helpers, since the runner gives out the cores."""
        return monitor.crew if (monitor := MONITORS.get(self.id)) else Crew()

    @property
    def fits_more_caches(self) -> bool:
        """Whether a worker that has filled its own has room for a helper's."""
        return self.memory >= 2 * WORKER_MEMORY + LIBRARY_MEMORY * bool(self._processes)

    @property
    def _processes(self) -> Processes | None:
        return monitor.processes if (monitor := MONITORS.get(self.id)) else None

    @property
    def _is_remote(self) -> bool:
        return self.is_submitted or (self.has_driver and self.id not in MONITORS)

    def path(self, *names: str) -> str:
        """A place for files that only this run needs."""
        return storage.join(str(self.folder), "runs", self.id, *names)

    def check_held(self) -> None:
        """Stop if another run has taken over a command's work folder."""
        if self.has_driver:
            check_held(str(self.folder), self.id)

    @property
    def stage(self) -> str:
        """The label of the progress that is shown."""
        return monitor.progress.label if (monitor := MONITORS.get(self.id)) else ""

    def begin(self, label: str, total: int, unit: str) -> None:
        """Show the progress of a new stage."""
        if monitor := MONITORS.get(self.id):
            monitor.progress.close()
            shares = monitor.sharing.divisor if monitor.sharing else 1
            monitor.progress = Progress(label, total // shares, unit, monitor.quiet)

    def advance(self, amount: int = 0) -> None:
        """Report progress. Call it between batches: it is also where a worker is told to stop."""
        if monitor := MONITORS.get(self.id):
            if monitor.failure:
                raise StoppedError
            monitor.progress.advance(amount)
        if self._is_remote and not _is_there(
            self.path("running"), time.monotonic() // _SECONDS_BETWEEN_LOOKS
        ):
            raise StoppedError(
                f"The job was stopped, or its workers cannot see {self.folder}. "
                "They need a bucket, or a folder that all machines share."
            )

    def hand_over(self, function: Callable[..., T], task: Any, *more: Any) -> T:
        """`function(task, job, *more)`, in the worker's own process if it has one."""
        processes, errand = self._processes, Errand.current()
        if not (processes and errand.may_make):  # another machine's result is only looked up
            return function(task, self, *more)
        here = functools.partial(_on_errand, task, self, errand, function, *more)
        if getattr(task, "size", 0) > max(processes.size / MOST_THREADS, ALONE_AT_FIRST):
            return processes.keep(here)[0]  # only here can idle workers help with a huge file
        alone = replace(self, threads=1, max_memory=processes.memory)
        there = _on_errand, task, alone, errand, function, *more
        result, was_missing = processes.run(there, here, self.advance)
        if was_missing:
            errand.was_missing = True
        return result

    def spread(self, function: Callable[..., list[T]], tasks: list[Any], *more: Any) -> list[T]:
        """`function(tasks, job, *more)`, for a lone worker: all the processes take some tasks."""
        if not self._processes:
            return function(tasks, self, *more)
        size = max(-(-len(tasks) // (self.threads or 1)), 1)
        groups = (tasks[first : first + size] for first in range(0, len(tasks), size))
        with ThreadPoolExecutor(self.threads) as threads:
            done = threads.map(lambda group: self.hand_over(function, group, *more), groups)
            return [result for own in done for result in own]

    def dismiss_processes(self) -> None:
        """For a step that needs their memory."""
        if self._processes:
            self._processes.dismiss()

    def _check_versions(self) -> None:
        here = {"tokenflow": __version__, **_libraries()}
        for name, wanted in {"tokenflow": self.version, **self.libraries}.items():
            if here[name] != wanted:
                raise TokenflowError(
                    f"A worker has {name} {here[name]}. Install {wanted} there, as here."
                )

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Hand warnings and failures to the driver. Beam would deliver them late, or rewrapped."""
        monitor = MONITORS.get(self.id)
        is_remote, outer = self._is_remote, getattr(_THREAD, "job", None)
        _THREAD.job = self if is_remote else None
        try:
            self._check_versions()
            self.advance()
            yield
        except NotDoneError:
            pass  # the stage's Sharing knows, and will stop the pipeline
        except (Exception, KeyboardInterrupt) as error:
            if monitor:
                monitor.failure = monitor.failure or error
            if is_remote and _is_final(error):
                storage.write(self.path("failure"), pickle.dumps(error))
            raise
        finally:
            _THREAD.job = outer


def _on_errand(
    task: Any, job: Job, errand: Errand, function: Callable[..., T], *more: Any
) -> tuple[T, bool]:
    """A process has only a copy of the errand, so what that met is returned."""
    with errand.in_force():
        return function(task, job, *more), errand.was_missing


def step(function: Callable[..., Any], job: Job, *more: Any, flat: bool = False) -> beam.PTransform:
    """A Map, or a FlatMap, of `function(element, job, *more)` that reports to the driver."""
    return beam.ParDo(_Step(function, job, flat), *more)


def heavy_step(function: Callable[..., Any], job: Job, *more: Any) -> beam.PTransform:
    """A `step` whose whole work is handed over."""
    return step(_handed_over, job, function, *more)


def _handed_over(task: Any, job: Job, function: Callable[..., T], *more: Any) -> T:
    return job.hand_over(function, task, *more)


class _Step(beam.DoFn):
    def __init__(self, function: Callable[..., Any], job: Job, flat: bool) -> None:
        self.function, self.job, self.flat = function, job, flat

    def process(self, element: Any, *more: Any) -> Iterator[Any]:
        with self.job.reporting():
            result = self.function(element, self.job, *more)
            yield from result if self.flat else [result]

    def __dir__(self) -> list[str]:
        # Beam inspects each method named here many times: for all of DoFn's, 0.1 s in a small job.
        return ["process"]


def add_metrics(**amounts: int) -> None:
    """Add to the Beam counters of the namespace `tokenflow`, which a runner's console shows."""
    for name, amount in amounts.items():
        Metrics.counter("tokenflow", name).inc(amount)


def _is_final(error: BaseException) -> bool:
    """Whether no retry could mend it."""
    return isinstance(error, TokenflowError) and not isinstance(error, UnreachableError)


def _is_for_this_log(record: logging.LogRecord) -> bool:
    """On a cluster a warning goes to the driver, under a name that a retry would give it too."""
    if record.levelno < logging.WARNING or not (job := getattr(_THREAD, "job", None)):
        return True
    message = record.getMessage()
    storage.write(job.path("warnings", fingerprint(message)), pickle.dumps(message))
    return False


log.addFilter(_is_for_this_log)


@functools.lru_cache(maxsize=16)
def _is_there(location: str, period: float) -> bool:
    return storage.exists(location)


@functools.lru_cache(maxsize=2)
def _shelf(job: str, memory: int) -> Shelf:
    return Shelf(memory)


@functools.cache
def _share_of_machine() -> int:
    """Clusters run a worker process for each core, and need memory of their own."""
    return machine.memory() // machine.cores() // 2
