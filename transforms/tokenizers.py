"""Getting a tokenizer to the workers without putting it in the job graph."""

import functools
import pickle
from dataclasses import dataclass

from tokenflow import storage
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms.job import Job


@dataclass(frozen=True)
class ShippedTokenizer:
    path: str

    def get(self) -> Tokenizer:
        """The same object for every task of a process, so that its caches stay warm."""
        return _load(self.path)


def ship(tokenizer: Tokenizer, job: Job) -> ShippedTokenizer:
    path = job.path(f"tokenizer-{tokenizer.fingerprint}")
    storage.write(path, pickle.dumps(tokenizer))
    return ShippedTokenizer(path)


@functools.lru_cache(maxsize=16)
def _load(path: str) -> Tokenizer:
    return pickle.loads(storage.read(path))
