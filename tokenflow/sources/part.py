"""What is read (files, in Parts) and what reading yields (Documents, and a Ledger)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged

if TYPE_CHECKING:
    import pyarrow as pa

# Sizes are estimated from whole batches, so changing this changes default samples, and tokenizers.
BATCH_BYTES = 2 << 20
NAMED_CHATS = 1000  # of those skipped for one reason; the rest are only counted
OWN_ID = ""  # the column of a format whose records have ids, whether or not it was asked for


@dataclass(frozen=True)
class File:
    path: str  # where a worker finds it
    name: str  # what messages and manifests call it
    format: str
    size: int
    stamp: str  # changes when the content does: a modification time, ETag or hash
    compressed: bool = False
    shard: tuple[int, int] | None = None  # which of how many, in a Hugging Face dataset
    origin: str | None = None  # the place that it was downloaded from
    sides: Sides | None = None

    def changed(self) -> DataError:
        return DataError(f"{self.name} has changed since the job began. Run it again.")


@dataclass(frozen=True)
class Side:
    """Files with more columns for a File's records, or with ids to exclude."""

    files: tuple[File, ...]
    key: str = ""  # the column that finds a row; if rows match by their order, it checks them
    columns: tuple[str, ...] = ()  # those that are tested or kept

    @property
    def names(self) -> list[str]:
        return [*filter(None, [self.key]), *self.columns]


@dataclass(frozen=True)
class Sides:
    """Thousands of Files may share thousands of side files, so only their stamp is compared."""

    stamp: str  # changes when one of them does
    joined: tuple[Side, ...] = field(compare=False)
    excluded: tuple[Side, ...] = field(compare=False)
    by_row: bool = False  # whether each of `joined` is one file, which mirrors the File

    @property
    def files(self) -> list[File]:
        return [file for side in self.joined + self.excluded for file in side.files]


@dataclass(frozen=True)
class Part:
    """The records of a file that begin in a range of its bytes. Planning opens no file."""

    file: File
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


# Consecutive Parts, read in one go: the unit of parallelism, retry and resuming.
Task = tuple[Part, ...]


@dataclass(frozen=True)
class Documents:
    """A batch of a few megabytes. No document is empty."""

    texts: Ragged
    rows: Array  # each document's number among its Part's records, from zero
    columns: Mapping[str, pa.Array] = field(default_factory=dict)  # others asked for, as strings
    # The file and the place there of one of `rows`. Ask before the next batch is read.
    place: Callable[[int], tuple[str, str]] | None = None
    parts: Array | None = None  # if they are from several Parts: which, counted from the first

    def ids(self, column: str | None) -> pa.Array | None:
        return self.columns.get(column or OWN_ID)


@dataclass(frozen=True)
class BadRecord:
    file: str
    place: str  # such as "line 12"
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, {self.place}: {self.reason}"


@dataclass
class Records:
    """What a format's reader yields: a row for every record, empty where it is null or bad."""

    texts: Ragged
    reached: int  # about how far into the file reading has come, in bytes
    columns: Mapping[str, pa.Array] = field(default_factory=dict)
    nulls: int = 0
    bad: list[BadRecord] = field(default_factory=list)
    noted: Counter[str] = field(default_factory=Counter)
    unread: bool = False  # whether the texts were left empty, as no record meets the conditions
    left_out: str = ""  # the reason, if it is known for them all and so nothing was read
    place: Callable[[int], str] | None = None  # of one of these rows, if not its number in the Part


@dataclass
class Ledger:
    """What became of every record read: `records == documents + sum(skipped.values())`."""

    records: int = 0
    documents: int = 0
    text_bytes: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    noted: Counter[str] = field(default_factory=Counter)  # oddities in documents that were kept
    bad_records: list[BadRecord] = field(default_factory=list)
    bad_chats: dict[str, list[BadRecord]] = field(default_factory=dict)  # the first, by reason

    def __add__(self, other: Ledger) -> Ledger:
        mine, others = self.bad_chats, other.bad_chats
        sums = {n: own + getattr(other, n) for n, own in vars(self).items() if own is not mine}
        chats = {k: [*mine.get(k, ()), *others.get(k, ())][:NAMED_CHATS] for k in mine | others}
        return Ledger(**sums, bad_chats=chats)


def without_empty_rows(rows: Ragged, kept: Array) -> Ragged:
    """A view of the rows `kept`, which must include all that are not empty."""
    return Ragged(rows.values, np.append(rows.offsets[kept], rows.offsets[-1]))
