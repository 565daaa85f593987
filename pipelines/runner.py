"""Running pipelines, on this machine's threads or on a cluster."""

import copy
import functools
import logging
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tokenflow import machine, storage
from tokenflow.console import Progress, log, plural
from tokenflow.errors import UsageError, suggest
from tokenflow.pipelines.runners.cluster import Cluster
from tokenflow.settings import Running
from tokenflow.sources.part import File
from tokenflow.storage.work import holding
from tokenflow.transforms.forks import fork_guard
from tokenflow.transforms.job import (
    DRIVERS,
    LIBRARY_MEMORY,
    Driver,
    Job,
    Stored,
    Work,
    unpickle,
    work_on,
)

Graph = Callable[[beam.PCollection], beam.PCollection]


@contextmanager
def running_job(running: Running, folder: str | None) -> Iterator["Runner"]:
    """A Runner whose workspace is `folder`, or else a temporary one that all workers can reach."""
    _check_flags(running.beam_options)
    temporary = None
    if not running.is_local:
        cluster = Cluster(running)
        if folder is None:
            folder = temporary = cluster.temporary_folder()
        else:
            cluster.check_reach(folder.rpartition("/")[0])
    try:
        with fork_guard(), holding(folder) as scratch:
            yield Runner(running, scratch)
    finally:
        if temporary:
            storage.remove(temporary)


class Runner:
    """Runs the pipelines of one job, and brings their small results back."""

    def __init__(self, running: Running, scratch: str) -> None:
        _check_flags(running.beam_options)
        self.running = running
        self.is_local = running.is_local
        self.cluster = None if running.is_local else Cluster(running)
        self.memory = running.max_memory or int(0.8 * machine.memory())
        if self.cluster:
            self.workers = self.cluster.workers
            budget = running.max_memory and running.max_memory - LIBRARY_MEMORY
        else:
            self.workers = running.workers or machine.cores()
            budget = (self.memory - LIBRARY_MEMORY) // self.workers
        self.job = Job(scratch, budget)
        self._sets_up_pipelines = True

    def for_light_work(self) -> "Runner":
        """A Runner whose `map` is a plain loop, if the job and its workspace are on this machine.

        Setting a pipeline up takes Beam 0.1 s, which gains nothing for one task or for brief ones.
        """
        light = copy.copy(self)
        light._sets_up_pipelines = not self.is_local or storage.is_remote(self.job.scratch)
        return light

    def check_reach(self, files: Iterable[File]) -> None:
        """Refuse inputs that the workers could not open."""
        if self.cluster:
            for file in files:
                self.cluster.check_reach(file.path)

    def store(self, value: Any) -> Stored:
        """Put `value` where workers can load it."""
        stored = Stored(self.job.path(f"value-{uuid.uuid4().hex}"))
        storage.write(stored.location, cloudpickle.dumps(value))
        return stored

    def map(
        self,
        function: Callable[[Any, Job], Any],
        tasks: Sequence[Any],
        label: str,
        total: int | None = None,
        unit: str = "B",
    ) -> list[Any]:
        """`function(task, job)` for every task, in parallel; the results in the tasks' order."""
        if not tasks:
            return []
        if not self._sets_up_pipelines:
            driver = Driver(Progress(label, total, unit, self.running.quiet))
            loop = (work_on(task, function, self.job) for task in tasks)
            _wait(lambda: driver.results.extend(loop), self.job, driver)
            return driver.results
        work = Work(_numbered, self.job, self.store(function) if self.cluster else function)
        results = dict(self.run(lambda all: all | work, list(enumerate(tasks)), label, total, unit))
        return [results[number] for number in range(len(tasks))]

    def run(
        self,
        graph: Graph,
        tasks: Sequence[Any],
        label: str,
        total: int | None = None,
        unit: str = "B",
    ) -> list[Any]:
        """Deal `tasks` to the workers, apply `graph`, and return its elements in any order.

        `label`, `total` and `unit` describe the progress that workers report to the job.
        """
        if self.cluster:
            log.info(f"{label}: {plural(len(tasks), 'task')} on {self.running.runner}.")
            return self._run_on(self.cluster, graph, tasks, label)
        progress = Progress(label, total, unit, self.running.quiet)
        return self._run_here(graph, Driver(progress, deque(tasks)))

    def _run_on(
        self, cluster: Cluster, graph: Graph, tasks: Sequence[Any], label: str
    ) -> list[Any]:
        results = self.job.path(f"results-{uuid.uuid4().hex}")
        pipeline = cluster.pipeline()
        listed = pipeline | beam.Create([self.store(tasks).location]) | beam.FlatMap(unpickle)
        outputs = graph(listed | label >> beam.Reshuffle())
        _ = outputs | "Collect" >> beam.combiners.ToList() | "Return" >> beam.Map(_save, results)
        cluster.run(pipeline, self.job)
        return unpickle(results)

    def _run_here(self, graph: Graph, driver: Driver) -> list[Any]:
        # By the name DirectRunner, Beam would download Prism; its other modes open ports. This one
        # runs each worker on a thread, which is all that kernels without the GIL need.
        options = PipelineOptions(
            list(self.running.beam_options),
            direct_running_mode="in_memory",
            direct_num_workers=self.workers,
            pipeline_type_check=False,
        )
        pipeline = beam.Pipeline(FnApiRunner(), options)
        # Grouping gives each thread one key. Create would too, but takes far longer to set up.
        keys = [(thread, None) for thread in range(self.workers)]
        threads = pipeline | beam.Impulse() | beam.FlatMap(lambda _: keys) | beam.GroupByKey()
        _ = graph(threads | beam.FlatMap(_take_tasks, self.job)) | beam.Map(_hand_in, self.job)
        _wait(lambda: pipeline.run().wait_until_finish(), self.job, driver)
        return driver.results


def _numbered(task: tuple[int, Any], job: Job, function: Any) -> tuple[int, Any]:
    return task[0], (function.load() if isinstance(function, Stored) else function)(task[1], job)


def _take_tasks(thread: Any, job: Job) -> Iterator[Any]:
    """Each thread takes the next task when it is free. Beam would deal them all out beforehand."""
    while True:
        try:
            task = DRIVERS[job.id].tasks.popleft()
        except IndexError:
            return
        yield task


def _hand_in(result: Any, job: Job) -> None:
    DRIVERS[job.id].results.append(result)


def _wait(work: Callable[[], object], job: Job, driver: Driver) -> None:
    """Run on another thread, so that Ctrl-C lands here and not inside Beam, which garbles it."""
    finished = threading.Event()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            driver.failure = driver.failure or error
        finally:
            finished.set()

    DRIVERS[job.id] = driver
    threading.Thread(target=run, daemon=True).start()
    try:
        finished.wait()
    except KeyboardInterrupt as interrupt:
        driver.failure = interrupt
        finished.wait()
    finally:
        del DRIVERS[job.id]
        driver.progress.close()
    if driver.failure:
        raise driver.failure


def _save(results: list[Any], location: str) -> None:
    storage.write(location, pickle.dumps(results))


@functools.cache
def beam_flags() -> dict[str, bool]:
    """Every flag that Beam knows, and whether it takes a value."""
    parser = _BeamArgumentParser(add_help=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return {flag: action.nargs != 0 for flag, action in parser._option_string_actions.items()}


def _check_flags(flags: Sequence[str]) -> None:
    for name in (flag.partition("=")[0] for flag in flags if flag.startswith("--")):
        if name not in beam_flags():
            raise UsageError(f"Unknown Beam option {name}.{suggest(name, beam_flags())}")


def _is_news(record: logging.LogRecord) -> bool:
    """Beam wrongly warns that in_memory is not parallel, and logs failures that we will raise."""
    failed = any(driver.failure for driver in list(DRIVERS.values()))
    return not failed and "in_memory" not in record.getMessage()


for _logger in ("common", "portability.fn_api_runner.fn_runner"):
    logging.getLogger(f"apache_beam.runners.{_logger}").addFilter(_is_news)
