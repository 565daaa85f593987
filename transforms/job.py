"""What a worker knows of the job that it serves."""

import functools
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tokenflow import machine, storage
from tokenflow.console import Progress
from tokenflow.errors import TokenflowError
from tokenflow.storage.versions import __version__

LIBRARY_MEMORY = 400_000_000  # Python with Beam, Arrow and Numba loaded
_SECONDS_BETWEEN_LOOKS = 5


@dataclass
class Driver:
    """The part of the driver that local workers, being its threads, can reach."""

    progress: Progress
    tasks: deque[Any] = field(default_factory=deque)  # those that no worker has taken yet
    results: list[Any] = field(default_factory=list)
    failure: BaseException | None = None


DRIVERS: dict[str, Driver] = {}  # by job id, while a pipeline runs in this process


class Cancelled(Exception):
    """Another worker failed, or the user interrupted."""


@dataclass(frozen=True)
class Job:
    scratch: str  # a folder that the driver and all workers share
    budget: int | None = None  # a worker's memory, unless that is left to the worker's machine
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    version: str = field(default_factory=lambda: __version__)

    @property
    def memory(self) -> int:
        """The bytes that one worker may fill with tables and buffers."""
        return max(_share_of_machine() if self.budget is None else self.budget, 1 << 24)

    def path(self, *names: str) -> str:
        """A place for files that only this run needs."""
        return storage.join(self.scratch, "runs", self.id, *names)

    def advance(self, amount: int = 0) -> None:
        """Report progress. Call it between batches: it is also where a worker is told to stop."""
        if driver := DRIVERS.get(self.id):
            if driver.failure:
                raise Cancelled
            driver.progress.advance(amount)
        elif _has_failed(self.failure, time.monotonic() // _SECONDS_BETWEEN_LOOKS):
            raise Cancelled

    @property
    def failure(self) -> str:
        """The file through which a cluster's workers and its driver tell each other to stop."""
        return self.path("failure")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Hand a failure to the driver as it is. Beam would deliver it late, and rewrapped."""
        try:
            if self.version != __version__:
                raise TokenflowError(
                    f"A worker has tokenflow {__version__}. Install {self.version} there, as here."
                )
            self.advance()
            yield
        except Exception as error:
            if driver := DRIVERS.get(self.id):
                driver.failure = driver.failure or error
            elif isinstance(error, TokenflowError):
                storage.write(self.failure, pickle.dumps(error))
            raise


@functools.lru_cache(maxsize=16)
def _has_failed(failure: str, period: float) -> bool:
    return storage.exists(failure)


@functools.cache
def _share_of_machine() -> int:
    """Clusters run a worker process for each core, and need memory of their own."""
    return machine.memory() // machine.cores() // 2 - LIBRARY_MEMORY


def tally(**amounts: int) -> None:
    """Add to the Beam counters of the namespace `tokenflow`, which a runner's console shows."""
    for name, amount in amounts.items():
        Metrics.counter("tokenflow", name).inc(amount)


@dataclass(frozen=True)
class Stored:
    """A value that reaches workers through a file, so that the job graph stays small."""

    location: str

    def load(self) -> Any:
        return _load(self.location)


@functools.lru_cache(maxsize=4)
def _load(location: str) -> Any:
    return unpickle(location)


def unpickle(location: str) -> Any:
    try:
        return pickle.loads(storage.read(location))
    except FileNotFoundError:
        raise TokenflowError(
            f"Workers cannot see {location}. Use a bucket, or a folder that all machines share."
        ) from None


class Work(beam.PTransform):
    """Map `function(element, job, *side_inputs)`, reporting its failures to the driver."""

    def __init__(self, function: Callable[..., Any], job: Job, *side_inputs: Any) -> None:
        super().__init__()
        self.function, self.job, self.arguments = function, job, side_inputs

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | beam.Map(work_on, self.function, self.job, *self.arguments)


def work_on(element: Any, function: Callable[..., Any], job: Job, *side_inputs: Any) -> Any:
    with job.reporting():
        return function(element, job, *side_inputs)
