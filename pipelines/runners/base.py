"""What all runners share."""

import functools
import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import UsageError, suggest
from tokenflow.settings import Running
from tokenflow.sources import Corpus
from tokenflow.storage import checked
from tokenflow.storage.work import holding
from tokenflow.transforms.job import Job, step

Graph = Callable[[beam.Pipeline], beam.PCollection]


class Runner(ABC):
    """Runs the pipelines of one job, and brings their small results back."""

    workers: int
    folder: str  # the work folder, while it is held

    def __init__(self, running: Running) -> None:
        for name in (flag.partition("=")[0] for flag in running.beam_options):
            if name.startswith("--") and name not in beam_flags():
                raise UsageError(f"Unknown Beam option {name}.{suggest(name, beam_flags())}")
        self.running = running
        self.job = Job(has_driver=True, max_memory=running.max_memory)

    @contextmanager
    def working_in(self, folder: str | None) -> Iterator[None]:
        with holding(folder, self.job.id) as self.folder:
            self.job = replace(self.job, folder=self.folder)
            # This also stops any worker that has outlived the driver of an earlier run.
            storage.remove(storage.join(self.folder, "runs"))
            yield

    def at_once(self, size: int) -> int:
        """How many workers can work at a time on this many bytes."""
        return self.workers

    def check_reach(self, corpora: Iterable[Corpus]) -> None:  # noqa: B027
        """Refuse inputs that the workers could not open."""

    def provide_disk(  # noqa: B027
        self, task_bytes: Callable[[], int], tasks: int | None = None
    ) -> None:
        """Give workers room for the file that each task drafts, if their disks can be chosen."""

    def pass_over(self, output: object) -> None:  # noqa: B027
        """The output is finished. A whole job goes on, to see whether it comes out the same."""

    def run(self, graph: Graph, label: str, total: int) -> Any:
        """The one element of the graph's last collection. Its first stage reads `total` bytes."""
        result = self.job.path(f"result-{uuid.uuid4().hex}")
        with self.pipeline(label, total) as pipeline:
            _ = graph(pipeline) | "Return" >> step(_save, self.job, result)
        return pickle.loads(checked.read_sealed(result))

    @abstractmethod
    def pipeline(self, label: str, total: int) -> AbstractContextManager[beam.Pipeline]:
        """An empty pipeline, which is run to its end on leaving."""


@contextmanager
def relaying(job: Job) -> Iterator[None]:
    """Let workers on other machines run, and pass on their warnings and their failure."""
    running, failure, warnings = map(job.path, ("running", "failure", "warnings"))
    storage.write(running, b"")
    try:
        yield
    except Exception:
        if storage.exists(failure):
            raise pickle.loads(storage.read(failure)) from None
        raise
    finally:
        for name in storage.names_in(warnings):
            log.warning(pickle.loads(storage.read(storage.join(warnings, name))))
        storage.remove(warnings)


def _save(result: Any, job: Job, location: str) -> None:
    checked.write_sealed(location, pickle.dumps(result))


@functools.cache
def beam_flags() -> dict[str, bool]:
    """Every flag that Beam knows, and whether it takes a value."""
    parser = _BeamArgumentParser(add_help=False, conflict_handler="resolve")
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return {flag: action.nargs != 0 for flag, action in parser._option_string_actions.items()}
