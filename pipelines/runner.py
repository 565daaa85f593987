"""Running pipelines, on this machine's threads or on a cluster."""

import functools
import logging
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
import psutil
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tokenflow import storage
from tokenflow.console import Progress
from tokenflow.errors import UsageError, suggest
from tokenflow.settings import Running
from tokenflow.transforms.job import DRIVERS, Driver, Job, Work

_LIBRARY_MEMORY = 400_000_000  # Python with Beam, Arrow and Numba loaded

Graph = Callable[[beam.PCollection], beam.PCollection]


class Runner:
    """Runs the pipelines of one job, and brings their small results back."""

    def __init__(self, running: Running, scratch: str) -> None:
        self.running = running
        self.is_local = running.runner.lower() in ("directrunner", "direct")
        self.workers = running.workers or _cores()
        self.memory = running.max_memory or int(0.8 * psutil.virtual_memory().total)
        self.job = Job(scratch, max((self.memory - _LIBRARY_MEMORY) // self.workers, 1 << 24))
        _check_flags(running.beam_options)

    def map(
        self,
        function: Callable[[Any, Job], Any],
        tasks: Sequence[Any],
        label: str,
        total: int | None = None,
        unit: str = "B",
    ) -> list[Any]:
        """`function(task, job)` for every task, in parallel; the results in the tasks' order."""

        def numbered(task: tuple[int, Any], job: Job) -> tuple[int, Any]:
            return task[0], function(task[1], job)

        work = Work(numbered, self.job)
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
        results = self.job.path("results")
        pipeline = self._pipeline()
        outputs = graph(pipeline | label >> beam.Create(tasks))
        _ = outputs | "Collect" >> beam.combiners.ToList() | "Return" >> beam.Map(_save, results)
        driver = DRIVERS[self.job.id] = Driver(Progress(label, total, unit, self.running.quiet))
        try:
            _wait(pipeline, driver)
            return pickle.loads(storage.read(results))
        finally:
            del DRIVERS[self.job.id]
            driver.progress.close()
            storage.remove(results)

    def _pipeline(self) -> beam.Pipeline:
        flags = list(self.running.beam_options)
        if not self.is_local:
            return beam.Pipeline(self.running.runner, PipelineOptions(flags))
        # By the name DirectRunner, Beam would download Prism; its other modes open ports. This one
        # runs each worker on a thread, which is all that kernels without the GIL need.
        options = PipelineOptions(
            flags, direct_running_mode="in_memory", direct_num_workers=self.workers
        )
        return beam.Pipeline(FnApiRunner(), options)


def _wait(pipeline: beam.Pipeline, driver: Driver) -> None:
    """Run on another thread, so that Ctrl-C lands here and not inside Beam, which garbles it."""
    finished = threading.Event()

    def run() -> None:
        try:
            pipeline.run().wait_until_finish()
        except BaseException as error:
            driver.failure = driver.failure or error
        finally:
            finished.set()

    threading.Thread(target=run, daemon=True).start()
    try:
        finished.wait()
    except KeyboardInterrupt as interrupt:
        driver.failure = interrupt
        finished.wait()
    if driver.failure:
        raise driver.failure


def _save(results: list[Any], location: str) -> None:
    storage.write(location, pickle.dumps(results))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
