"""What a worker knows of the job that it serves."""

import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from tokenflow import storage
from tokenflow.console import Progress
from tokenflow.errors import TokenflowError


@dataclass
class Driver:
    """The part of the driver that local workers, being its threads, can reach."""

    progress: Progress
    failure: BaseException | None = None


DRIVERS: dict[str, Driver] = {}  # by job id, while a pipeline runs in this process


class Cancelled(Exception):
    """Another worker failed, or the user interrupted."""


@dataclass(frozen=True)
class Job:
    scratch: str  # a folder that the driver and all workers share
    memory: int  # bytes that one worker may fill with tables and buffers
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def path(self, *names: str) -> str:
        """A place for files that only this run needs."""
        return storage.join(self.scratch, "runs", self.id, *names)

    def advance(self, amount: int = 0) -> None:
        """Report progress. Call it between batches: it is also where a worker is told to stop."""
        if driver := DRIVERS.get(self.id):
            if driver.failure:
                raise Cancelled
            driver.progress.advance(amount)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Hand a failure to the driver as it is. Beam would deliver it late, and rewrapped."""
        try:
            self.advance()
            yield
        except Exception as error:
            if driver := DRIVERS.get(self.id):
                driver.failure = driver.failure or error
            elif isinstance(error, TokenflowError):
                storage.write(self.path("failure"), pickle.dumps(error))
            raise


class Work(beam.PTransform):
    """Map `function(element, job, *side_inputs)`, reporting its failures to the driver."""

    def __init__(self, function: Callable[..., Any], job: Job, *side_inputs: Any) -> None:
        super().__init__()
        self.function, self.job, self.side_inputs = function, job, side_inputs

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | beam.Map(_work, self.function, self.job, *self.side_inputs)


def _work(element: Any, function: Callable[..., Any], job: Job, *side_inputs: Any) -> Any:
    with job.reporting():
        return function(element, job, *side_inputs)
