"""The workers' part in learning tokens that span words. Every step keeps its result for a rerun."""

import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import apache_beam as beam
import numpy as np

from tokenflow import storage
from tokenflow.algorithms.distilled import passes
from tokenflow.algorithms.distilled.candidates import Found, Miner, SuffixRange
from tokenflow.chunks.split import as_counted, split
from tokenflow.chunks.transcode import in_charset
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading, Splitting
from tokenflow.sources.part import Ledger, Task
from tokenflow.transforms.job import Job, Work, unpickle
from tokenflow.transforms.read import read_part

T = TypeVar("T")

_PASSAGE = 1 << 15  # longer documents are cut, so that one's costs fit 32 bits and the CPU's cache


@dataclass(frozen=True)
class Shelf:
    """A folder of results, named after all that they depend on."""

    folder: str

    def put(self, name: str, value: object) -> None:
        with storage.creating(storage.join(self.folder, name)) as draft, draft.open("wb") as file:
            pickle.dump(value, file, protocol=5)

    def get(self, name: str) -> Any:
        return unpickle(storage.join(self.folder, name))

    def has(self, name: str) -> bool:
        return storage.exists(storage.join(self.folder, name))

    def once(self, name: str, make: Callable[[], T]) -> T:
        if self.has(name):
            return self.get(name)
        value = make()
        self.put(name, value)
        return value


def read_passages(
    task: Task, reading: Reading, splitting: Splitting, special: Sequence[str], job: Job
) -> tuple[Ragged, Ledger]:
    """The stretches of text that tokens may span, still in UTF-8."""
    ledger, passages = Ledger(), [Ragged.from_bytes([])]
    for part in task:
        for documents in read_part(part, reading, ledger, job, passages=True):
            texts = as_counted(documents.texts, splitting)
            passages += (_cut(rows, special) for rows in split(texts, splitting))
    return Ragged.concatenate(passages), ledger


def _cut(chunks: Ragged, special: Sequence[str]) -> Ragged:
    """Cut long chunks, and spellings of special tokens: an export cannot hold a token twice."""
    text, offsets = chunks.flat, chunks.offsets - chunks.offsets[0]
    long = np.flatnonzero(chunks.lengths > _PASSAGE)
    cuts = [np.arange(offsets[row], offsets[row + 1], _PASSAGE) for row in long]
    if special:
        spellings = b"|".join(re.escape(token.encode()) for token in special)
        cuts.append(np.fromiter((m.start() + 1 for m in re.finditer(spellings, text.data)), int))
    return Ragged(text, np.unique(np.concatenate([offsets, *cuts])))


def mine(samples: Shelf, miner: Miner, share: SuffixRange, job: Job) -> Found:
    found = miner.mine(samples.get("sample"), share)
    job.advance(int(share[1].sum()))
    return found


@dataclass(frozen=True)
class Piece:
    """Some rows of the sample."""

    start: int
    stop: int
    size: int  # in bytes

    def __str__(self) -> str:
        return f"index-{self.start}-{self.stop}"


@dataclass
class Distill(beam.PTransform):
    """Given Pieces, make the passes from number `first` on. Each shelves the selection it leaves.

    Beam has no loops, so a pass is a few stages, which wait for the last pass as a side input.
    """

    samples: Shelf
    shelf: Shelf
    splitting: Splitting
    steps: list[passes.Pass]
    first: int
    job: Job

    def expand(self, pieces: beam.PCollection) -> beam.PCollection:
        indexed = pieces | "Index" >> Work(
            _index, self.job, self.samples, self.shelf, self.splitting
        )
        # Grouping deals the pieces out evenly, whoever indexed them.
        dealt = indexed | beam.WithKeys(str) | beam.GroupByKey() | beam.FlatMap(_values)
        number: Any = self.first
        for position, step in list(enumerate(self.steps))[self.first :]:
            scores = dealt | f"Score {position}" >> Work(_score, self.job, self.shelf, step, number)
            total = scores | f"Sum {position}" >> beam.CombineGlobally(sum).without_defaults()
            done = total | f"Choose {position}" >> Work(
                _choose, self.job, self.shelf, step, position
            )
            number = beam.pvalue.AsSingleton(done)
        return done


def _values(group: tuple[str, Any]) -> Any:
    return group[1]


def _index(piece: Piece, job: Job, samples: Shelf, shelf: Shelf, splitting: Splitting) -> Piece:
    if not shelf.has(str(piece)):
        passages = in_charset(samples.get("sample")[piece.start : piece.stop], splitting)
        shelf.put(str(piece), shelf.get("finder").index(passages))
    return piece


def _score(piece: Piece, job: Job, shelf: Shelf, step: passes.Pass, number: int) -> Array:
    selection, index = shelf.get(f"selection-{number}"), shelf.get(str(piece))
    scores = passes.score(step, selection, shelf.get("table"), index)
    job.advance(piece.size)
    return scores


def _choose(scores: Array, job: Job, shelf: Shelf, step: passes.Pass, number: int) -> int:
    selection = passes.choose(step, shelf.get(f"selection-{number}"), scores)
    shelf.put(f"selection-{number + 1}", selection)
    return number + 1
