"""Running pipelines on this machine."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tokenflow import machine, storage
from tokenflow.console import Progress, log, plural, readable_size
from tokenflow.pipelines.runners.base import Runner
from tokenflow.settings import Running
from tokenflow.storage import faults
from tokenflow.transforms.job import LIBRARY_MEMORY, MONITORS, MOST_THREADS, WORKER_MEMORY, Monitor
from tokenflow.transforms.processes import Processes
from tokenflow.transforms.sharing import Sharing

SHARES, _TRIED = "shares", "finishing"  # files in a work folder that parts have used
_WORTH_PROCESSES = 2_000_000_000  # bytes: threads would finish less before processes had started


class Local(Runner):
    def __init__(self, running: Running) -> None:
        super().__init__(running)
        memory = running.max_memory or int(0.8 * machine.memory())
        self.workers = _workers(running, memory)
        self.job = replace(self.job, threads=self.workers, max_memory=memory)

    def at_once(self, size: int) -> int:
        return processes.count if (processes := self._processes(size, {})) else self.workers

    def sharing(self) -> Sharing | None:
        """If parts have worked in the folder, this run finishes what they did."""
        shares, tried = (storage.join(self.folder, name) for name in (SHARES, _TRIED))
        if not storage.exists(shares):
            return None
        has_failed = storage.exists(tried)  # perhaps on a damaged file
        storage.write(tried, b"")
        count = storage.read(shares)
        return Sharing(int(count) if count.isdigit() else 1, checks_all=has_failed)

    @contextmanager
    def pipeline(self, label: str, total: int) -> Iterator[beam.Pipeline]:
        with self.monitoring(label, total, self.sharing()) as monitor:
            yield (pipeline := self.new_pipeline())
            _wait(pipeline, monitor)

    def new_pipeline(self) -> beam.Pipeline:
        # By the name DirectRunner, Beam would download Prism; its other modes open ports. This one
        # runs each worker on a thread, which is all that kernels without the GIL need.
        options = _Options(
            list(self.running.beam_options),
            direct_running_mode="in_memory",
            direct_num_workers=self.workers,
            pipeline_type_check=False,
        )
        return beam.Pipeline(FnApiRunner(), options)

    @contextmanager
    def monitoring(self, label: str, total: int, sharing: Sharing | None) -> Iterator[Monitor]:
        quiet, total = self.running.quiet, total // (sharing.divisor if sharing else 1)
        monitor = Monitor(quiet, Progress(label, total, "B", quiet), sharing=sharing)
        monitor.processes = self._processes(total, monitor.shipped)
        MONITORS[self.job.id] = monitor
        try:
            yield monitor
        finally:
            if not monitor.is_running:  # after a second Ctrl-C, it is what stops the workers
                self.job.dismiss_processes()
                del MONITORS[self.job.id]
                monitor.crew.dismiss()
            monitor.progress.close()

    def _processes(self, size: int, shipped: dict[str, Any]) -> Processes | None:
        """Unless the user has chosen: for a large job, if more of them can work than of threads."""
        room, each = (self.job.max_memory or 0) - LIBRARY_MEMORY, LIBRARY_MEMORY + WORKER_MEMORY
        count, chosen = max(min(self.workers, room // each), 1), self.running.processes
        pays = size >= _WORTH_PROCESSES and min(count, machine.cores()) > MOST_THREADS
        if not (pays if chosen is None else chosen):
            return None
        if count < self.workers or room < each:
            tell = log.warning if chosen or self.running.workers else log.info
            tell(
                f"Using {plural(count, 'worker')} at a time: each needs {readable_size(each)} with "
                f"its process, and --max-memory is {readable_size(room + LIBRARY_MEMORY)}."
            )
        return Processes(count, max(room // count, each), size, shipped)


def _workers(running: Running, memory: int) -> int:
    """As many as were asked for, unless they would not fit or could only wait for each other."""
    wanted, useful = running.workers or machine.cores(), max(64, 4 * machine.cores())
    fitting = (memory - LIBRARY_MEMORY) // WORKER_MEMORY
    workers = max(min(wanted, useful, fitting), 1)
    if running.max_memory and not fitting > 0:
        least = readable_size(LIBRARY_MEMORY + WORKER_MEMORY)
        log.warning(f"A job may need {least} with one worker, which is more than --max-memory.")
    if workers < wanted:
        reason = f"each needs {readable_size(WORKER_MEMORY)}, and --max-memory is "
        reason = "more would be no faster" if workers == useful else reason + readable_size(memory)
        tell = log.warning if running.workers else log.info
        tell(f"Using {plural(workers, 'worker')}, not {wanted:,}: {reason}.")
    return workers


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
            monitor.is_running = False
            finished.set()

    monitor.is_running = True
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
    failed = any(own.failure and own.is_running for own in list(MONITORS.values()))
    return not failed and "in_memory" not in record.getMessage()


for _logger in ("common", "portability.fn_api_runner.fn_runner"):
    logging.getLogger(f"apache_beam.runners.{_logger}").addFilter(_is_news)
