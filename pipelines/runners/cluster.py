"""Submitting pipelines to a runner other than this machine's threads, and watching over them."""

import logging
import math
import re
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import apache_beam as beam
from apache_beam.options import pipeline_options as groups
from apache_beam.runners import create_runner

from tokenflow import machine, storage
from tokenflow.console import log, readable_size
from tokenflow.errors import TokenflowError, UsageError, suggest
from tokenflow.pipelines.runners import wheel
from tokenflow.pipelines.runners.base import Runner, relaying
from tokenflow.pipelines.runners.watching import run_to_end
from tokenflow.settings import Running
from tokenflow.sources import Corpus

_RUNNERS = ("DirectRunner", "FlinkRunner", "DataflowRunner", "PortableRunner", "SparkRunner")
_BOOT_GB = 25  # all the disk that Dataflow gives a worker by default


class Cluster(Runner):
    def __init__(self, running: Running) -> None:
        super().__init__(running)
        try:
            self.runner = create_runner(running.runner)
        except ImportError as error:
            raise UsageError(f"Cannot load the runner {running.runner}: {error}.") from None
        except (ValueError, AttributeError):
            hint = suggest(running.runner, _RUNNERS) or f" Try {', '.join(_RUNNERS)}."
            raise UsageError(f"Unknown runner {running.runner}.{hint}") from None
        self.name = type(self.runner).__name__
        self.is_dataflow = "Dataflow" in self.name
        # Nothing that workers run lives in __main__, and a user's may not pickle.
        self.options = groups.PipelineOptions(["--no_save_main_session", *running.beam_options])
        self.temp_location = self.options.view_as(groups.GoogleCloudOptions).temp_location
        if self.is_dataflow:
            self._check_dataflow()
            group, size = groups.WorkerOptions, "max_num_workers"
        else:
            group, size = groups.FlinkRunnerOptions, "parallelism"
        chosen = max(getattr(self.options.view_as(group), size) or 0, 0)
        if running.workers and not chosen:
            setattr(self.options.view_as(group), size, running.workers)
        self.workers = chosen or running.workers or machine.cores()
        processes = self.options.view_as(groups.PortableOptions).sdk_worker_parallelism
        if self.name in ("FlinkRunner", "SparkRunner", "PortableRunner") and int(processes) == 1:
            self.job = replace(self.job, slots=self.workers)
        self._prepared = False

    @contextmanager
    def working_in(self, folder: str | None) -> Iterator[None]:
        temporary = None
        if folder:
            self._check_reach(folder.rpartition("/")[0])
        elif self.temp_location:
            name = f"tokenflow-{uuid.uuid4().hex}"
            folder = temporary = storage.join(storage.absolute(self.temp_location), name)
        try:
            with super().working_in(folder):
                yield
        finally:
            if temporary:
                storage.remove(temporary)

    def check_reach(self, corpora: Iterable[Corpus]) -> None:
        for corpus in corpora:
            sides = *corpus.reading.join, *corpus.reading.exclude_ids
            for location in (*(file.path for file in corpus.files), *sides):
                self._check_reach(location)

    def provide_disk(self, task_bytes: Callable[[], int], tasks: int | None = None) -> None:
        workers = self.options.view_as(groups.WorkerOptions)
        if self.is_dataflow and not workers.disk_size_gb:
            # A worker runs a task on each core, whose number is in its type: n2-highmem-4.
            cores = re.search(r"-(\d+)", workers.machine_type or "")
            threads = self.options.view_as(groups.DebugOptions).number_of_worker_harness_threads
            at_once = min(threads or int(cores[1] if cores else 4), tasks or math.inf)
            workers.disk_size_gb = _BOOT_GB + math.ceil(1.25 * at_once * task_bytes() / 1e9)

    def _check_reach(self, location: str) -> None:
        """Refuse now what would otherwise fail minutes later, once machines have started."""
        if self.is_dataflow and not storage.is_remote(location):
            raise UsageError(f"Dataflow's workers cannot reach {location}. Use a gs:// location.")

    @contextmanager
    def pipeline(self, label: str, total: int) -> Iterator[beam.Pipeline]:
        if not self._prepared:
            self._prepare()
            self._prepared = True
        try:
            pipeline = beam.Pipeline(self.runner, self.options)
        except ValueError as error:
            raise UsageError(" ".join(str(error).split())) from None
        yield pipeline
        log.info(f"{label} {readable_size(total)} on {self.running.runner}.")
        self.submit(pipeline)

    def submit(self, pipeline: beam.Pipeline) -> None:
        """Run to the end. A signal, or an error that no retry can mend, cancels the job."""
        running, failure = self.job.path("running"), self.job.path("failure")
        with relaying(self.job), _without_tracebacks():
            try:
                run_to_end(pipeline.run, running, failure, self.is_dataflow)
            except Exception as error:
                raise TokenflowError(f"The job failed on {self.name}: {_cause(error)}") from error

    def _check_dataflow(self) -> None:
        # Beam would run gcloud for some of these, and create a bucket for the last.
        cloud = self.options.view_as(groups.GoogleCloudOptions)
        for name in ("project", "region", "temp_location"):
            if not getattr(cloud, name):
                raise UsageError(f"DataflowRunner needs --{name}.")
        self._check_reach(cloud.temp_location)
        storage.filesystem(cloud.temp_location)

    def _prepare(self) -> None:
        options = self.options.get_all_options()
        # Only Beam's stock container needs the package: other workers have it, or cannot install.
        stock = options["environment_type"] in (None, "DOCKER") and not any(
            options[name]
            for name in ("sdk_container_image", "environment_config", "environment_options")
        )
        if stock and not options["setup_file"]:
            self._wheels = tempfile.TemporaryDirectory(prefix="tokenflow-")
            packed = wheel.pack(Path(self._wheels.name))
            packages = [*(options["extra_packages"] or ()), str(packed)]
            self.options.view_as(groups.SetupOptions).extra_packages = packages
        if self.name in ("FlinkRunner", "SparkRunner") and not options["job_endpoint"]:
            # Beam would start a JVM for each pipeline, and keep them all until we exit.
            server = self.runner.default_job_server(self.options)
            self.runner.default_job_server = lambda options: server


def _cause(error: Exception) -> str:
    """The line that matters among the Java and Python tracebacks that a runner sends."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    raised = [line for line in lines if re.match(r"[\w.]+(Error|Exception): ", line)]
    line = raised[-1] if raised else " ".join(lines[:2]) or type(error).__name__
    return re.sub(r"^(RuntimeError: )?tokenflow\.errors\.\w+: | \[while running .*", "", line)


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Beam's portable runner logs a failure, pages long, before it raises it.

    Its thread that polls Dataflow dies aloud of a refusal, which `run_to_end` deals with.
    """

    def is_short(record: logging.LogRecord) -> bool:
        return record.module != "portable_runner"

    def hook(died: threading.ExceptHookArgs) -> None:
        if not (died.thread and "poll_for_job_completion" in died.thread.name):
            before(died)

    logging.getLogger().addFilter(is_short)
    threading.excepthook, before = hook, threading.excepthook
    try:
        yield
    finally:
        threading.excepthook = before
        logging.getLogger().removeFilter(is_short)
