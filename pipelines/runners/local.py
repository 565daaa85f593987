"""Running pipelines on this machine's threads."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tokenflow import machine
from tokenflow.console import Progress
from tokenflow.pipelines.runners.base import Runner
from tokenflow.settings import Running
from tokenflow.storage import faults
from tokenflow.transforms.job import MONITORS, Monitor


class Local(Runner):
    def __init__(self, running: Running) -> None:
        super().__init__(running)
        self.workers = running.workers or machine.cores()
        memory = running.max_memory or int(0.8 * machine.memory())
        self.job = replace(self.job, threads=self.workers, max_memory=memory)

    @contextmanager
    def pipeline(self, label: str, total: int) -> Iterator[beam.Pipeline]:
        # By the name DirectRunner, Beam would download Prism; its other modes open ports. This one
        # runs each worker on a thread, which is all that kernels without the GIL need.
        options = _Options(
            list(self.running.beam_options),
            direct_running_mode="in_memory",
            direct_num_workers=self.workers,
            pipeline_type_check=False,
        )
        quiet = self.running.quiet
        MONITORS[self.job.id] = monitor = Monitor(quiet, Progress(label, total, "B", quiet))
        try:
            yield (pipeline := beam.Pipeline(FnApiRunner(), options))
            _wait(pipeline, monitor)
        finally:
            del MONITORS[self.job.id]
            monitor.progress.close()


class _Options(PipelineOptions):
    def view_as(self, group: Any) -> Any:
        """Beam asks for some eighty views in a small job, and would build a parser for each."""
        views = self.__dict__.setdefault("_views", {})
        if group not in views:
            views[group] = super().view_as(group)
        return views[group]


def _wait(pipeline: beam.Pipeline, monitor: Monitor) -> None:
    """Run on another thread, so that Ctrl-C lands here and not inside Beam, which garbles it."""
    finished = threading.Event()

    def run() -> None:
        try:
            pipeline.run().wait_until_finish()
        except BaseException as error:
            monitor.failure = monitor.failure or error
        finally:
            finished.set()

    threading.Thread(target=run, daemon=True).start()
    try:
        finished.wait()
    except KeyboardInterrupt as interrupt:
        monitor.failure = interrupt
        faults.INTERRUPTED.set()
        try:
            finished.wait()
        finally:
            faults.INTERRUPTED.clear()
    if monitor.failure:
        raise monitor.failure


def _is_news(record: logging.LogRecord) -> bool:
    """Beam wrongly warns that in_memory is not parallel, and logs failures that we will raise."""
    failed = any(monitor.failure for monitor in list(MONITORS.values()))
    return not failed and "in_memory" not in record.getMessage()


for _logger in ("common", "portability.fn_api_runner.fn_runner"):
    logging.getLogger(f"apache_beam.runners.{_logger}").addFilter(_is_news)
