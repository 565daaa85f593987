"""Reading a source here and there, with all its rules, and scaling up what that yields."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any

import numpy as np

from tokenflow import sources
from tokenflow.ragged import Array, Ragged
from tokenflow.rules.digests import DigestTable, digests
from tokenflow.settings import Reading
from tokenflow.sources import Corpus
from tokenflow.sources.documents import identities
from tokenflow.sources.part import BATCH_BYTES, Documents, File, Part
from tokenflow.sources.planning import weight
from tokenflow.storage.arrow import to_arrow
from tokenflow.transforms import read
from tokenflow.transforms.job import Job
from tokenflow.transforms.read import Receipt

_MOST_PLACES = 64
_TABLE_ROOM = 1 << 20

Tally = Counter[Any]  # of whatever grows with the text


class Seen:
    """The texts that have come by, in any source."""

    def __init__(self) -> None:
        self._tables: list[DigestTable] = []
        self._room = 0

    def are_new(self, texts: Ragged) -> Array:
        own = digests(texts)
        if len(own) > self._room:
            self._room = max(len(own), _TABLE_ROOM)
            self._tables.append(DigestTable(self._room))
        self._room -= len(own)
        *full, last = self._tables
        return np.max([last.add(own), *(table.find(own) for table in full)], axis=0) < 0


class _EnoughError(Exception):
    pass


@dataclass
class Stretch:
    """Is read as FileRanges are, from the start of a Part, until `wanted` bytes are measured."""

    part: Part
    reading: Reading
    source: str | None
    seen: Seen
    wanted: float = inf
    taken: int = 0  # how much of the file earlier stretches have read
    tally: Tally = field(default_factory=Counter)  # its reader adds to it
    # Where in the file each batch ended, and the tally by then.
    marks: list[tuple[int, Tally]] = field(default_factory=list)

    def read(
        self,
        receipt: Receipt,
        job: Job,
        columns: Sequence[str] = (),
        passages: bool = False,
        together: bool = False,
    ) -> Iterator[Documents]:
        ledger, reading = receipt.ledger, self.reading

        def mark(step: int) -> None:
            position = step + (self.marks[-1][0] if self.marks else self.part.start)
            tally: Tally = Counter({("skipped", why): n for why, n in ledger.skipped.items()})
            tally["text_bytes"] = ledger.text_bytes
            self.marks.append((position, self.tally + tally))
            if position <= self.taken > 0 or position - self.marks[0][0] >= self.wanted:
                raise _EnoughError

        with suppress(_EnoughError):
            for batch in sources.read(
                self.part, reading, ledger, columns, mark, passages, job.shelf
            ):
                if reading.dedup:
                    batch = self._without_copies(batch, receipt)
                if len(batch.texts):
                    yield batch

    def _without_copies(self, batch: Documents, receipt: Receipt) -> Documents:
        new = np.flatnonzero(self.seen.are_new(identities(batch.texts, self.reading)))
        texts, copies = batch.texts.take(new), len(batch.texts) - len(new)
        receipt.ledger.documents -= copies
        receipt.ledger.skipped["duplicate"] += copies
        receipt.ledger.text_bytes -= len(batch.texts.flat) - len(texts.flat)
        columns = {name: column.take(to_arrow(new)) for name, column in batch.columns.items()}
        return replace(batch, texts=texts, rows=batch.rows[new], columns=columns)

    def measured(self) -> tuple[float, Tally]:
        """The weight of some of its bytes, and their tally.

        Where a first batch begins is unknown: a row group may start long after its Part does.
        """
        (start, before), (stop, after) = self.marks[0], self.marks[-1]
        if (self.part.start, stop) == (0, self.part.file.size):
            return weight(self.part), after
        return _cost(self.part.file) * (stop - start), after - before


def size_of(corpus: Corpus) -> float:
    """What it costs to read, in bytes of plain text."""
    return sum(weight(Part(file, 0, file.size)) for file in corpus.files)


def _cost(file: File) -> float:
    return weight(Part(file, 0, 1)) - weight(Part(file, 0, 0))


def read_all(corpus: Corpus, seen: Seen) -> Iterator[list[Stretch]]:
    """The Stretches of each task that a job would have."""
    for task in sources.plan(corpus.files, read.TASK_BYTES):
        yield [Stretch(part, corpus.reading, corpus.name, seen) for part in task]


def read_some(
    corpus: Corpus, allowance: float, seen: Seen, consume: Callable[[Stretch], object]
) -> Tally:
    """Give `consume` about so many bytes from all over a corpus. Returns the tally of the whole."""
    size = size_of(corpus)
    places = min(max(ceil(allowance / (2 * BATCH_BYTES)), 4), _MOST_PLACES)
    total: Tally = Counter()
    taken: Counter[File] = Counter()
    unmeasured = 0.0
    for task in sources.plan(corpus.files, ceil(size / places)):
        unmeasured += (own := sum(map(weight, task)))
        wanted, covered = own * allowance / size / 2, 0.0  # first batches take the other half
        tally: Tally = Counter()
        for part in task:
            file, left = part.file, (wanted - covered) / _cost(part.file)
            rest = Part(file, part.start, file.size)
            consume(stretch := Stretch(rest, corpus.reading, corpus.name, seen, left, taken[file]))
            taken[file] = max(taken[file], stretch.marks[-1][0])
            more, counts = stretch.measured()
            covered, tally = covered + more, tally + counts
            if covered >= wanted:
                break
        if covered:  # or else the next task speaks for this one
            total += _scaled(tally, unmeasured / covered)
            unmeasured = 0
    return _scaled(total, size / max(1, size - unmeasured))


def _scaled(tally: Tally, factor: float) -> Tally:
    return Counter({key: round(count * factor) for key, count in tally.items()})
