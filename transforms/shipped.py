"""Getting a large value, such as a tokenizer, to the workers."""

import functools
import pickle
import uuid
import zlib
from dataclasses import dataclass
from typing import Generic, TypeVar

from apache_beam.internal.cloudpickle import cloudpickle

from tokenflow.errors import TokenflowError
from tokenflow.storage import checked
from tokenflow.transforms.job import MONITORS, Job

T = TypeVar("T")


@dataclass(frozen=True)
class Shipped(Generic[T]):
    job: str
    place: str | bytes  # a file in the work folder; without one, the value itself, compressed

    def get(self) -> T:
        """The same object for every task of a process, so that its caches stay warm."""
        monitor = MONITORS.get(self.job)
        return monitor.shipped[str(self.place)] if monitor else _load(self.place)

    def get_once(self, is_last: bool = False) -> T:
        """For a value that is too large to keep at hand."""
        if not (monitor := MONITORS.get(self.job)):
            return _load.__wrapped__(self.place)
        return monitor.shipped.pop(str(self.place)) if is_last else self.get()


def ship(value: T, job: Job) -> Shipped[T]:
    place = job.path(f"value-{uuid.uuid4().hex}")
    if monitor := MONITORS.get(job.id):  # threads need no copy, and a user's object may allow none
        monitor.shipped[place] = value
    elif job.folder:
        checked.write_sealed(place, cloudpickle.dumps(value))
    else:
        return Shipped(job.id, zlib.compress(cloudpickle.dumps(value)))
    return Shipped(job.id, place)


@functools.lru_cache(maxsize=16)
def _load(place: str | bytes) -> T:  # type: ignore[type-var]
    try:
        return pickle.loads(
            checked.read_sealed(place) if isinstance(place, str) else zlib.decompress(place)
        )
    except FileNotFoundError:
        raise TokenflowError(
            f"Workers cannot see {place!s}. Use a bucket, or a folder that all machines share."
        ) from None
