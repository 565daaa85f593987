"""Finding exact copies among more documents than fit in memory, by their hashes alone.

Each task writes its documents' hashes in runs, grouped by their first bits. Each bucket reads some
groups of every run, in the order of the input, and notes for each task the rows that it has seen
before. Equal hashes share a group, so the result does not depend on how groups form buckets.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tokenflow.console import readable_size
from tokenflow.errors import UsageError
from tokenflow.ragged import Array
from tokenflow.rules.digests import BYTES_EACH, DigestTable
from tokenflow.storage.grouped import Grouped

# Outputs keep their runs for --append, so these two are part of a stored format.
_GROUPS, _WORDS = 1024, 3  # a run's row is both halves of a hash, and the row in its task
_RUN_ROWS = 1 << 19
_BYTES_NEEDED = BYTES_EACH + 16  # for each document of a bucket
_USUAL_BUCKET = 64_000_000  # more memory than this would not make it faster


def write_runs(batches: Iterable[tuple[Array, Array]], stem: str) -> Iterator[Grouped]:
    """From the digests of a task's documents, and their rows in it."""
    for number, held in enumerate(_in_runs(batches)):
        rows = np.concatenate(held)
        groups = (rows[:, 0] % np.uint64(_GROUPS)).astype(np.uint16)
        rows = rows.take(np.argsort(groups, kind="stable"), axis=0)
        yield Grouped.of(rows, np.bincount(groups, minlength=_GROUPS), f"{stem}-{number}.hashes")


def _in_runs(batches: Iterable[tuple[Array, Array]]) -> Iterator[list[Array]]:
    held, count = [], 0
    for digests, rows in batches:
        held.append(np.column_stack([digests, rows.astype(np.uint64)]))
        count += len(rows)
        if count >= _RUN_ROWS:
            yield held
            held, count = [], 0
    if held:
        yield held


def buckets(runs: Iterable[Grouped], memory: int) -> list[range]:
    """The groups of each bucket, so that none needs more than `memory`."""
    needed = sum(run.size for run in runs) // (8 * _WORDS) * _BYTES_NEEDED
    if needed > memory * _GROUPS:
        raise UsageError(
            f"For so many documents, --dedup needs {readable_size(needed / _GROUPS)} for each "
            f"worker, which has {readable_size(memory)}. Raise --max-memory or lower --workers."
        )
    count = min(_GROUPS, 1 + needed // min(memory, _USUAL_BUCKET))
    return [range(a, b) for a, b in pairwise(_GROUPS * n // count for n in range(count + 1))]


def find_copies(
    groups: range,
    earlier: Sequence[Grouped],
    tasks: Sequence[Sequence[Grouped]],
    path: str,
    on_progress: Callable[[int], object],
) -> Grouped:
    """The rows of one bucket's copies, with a group for each task. `earlier` runs lose nothing."""
    runs = [(task, run) for task, own in enumerate([earlier, *tasks], -1) for run in own]
    entries = [run.entries(groups) for _, run in runs]
    seen = DigestTable(sum(int(own[-1, 0] - own[0, 0]) for own in entries) // (8 * _WORDS))
    copies, counts = [np.empty(0, np.uint64)], [0] * len(tasks)
    for (task, run), own in zip(runs, entries, strict=True):
        rows = run.read(own).reshape(-1, _WORDS)
        is_copy = seen.add(rows[:, :2]) >= 0
        if task >= 0:
            copies.append(rows[is_copy, 2])
            counts[task] += len(copies[-1])
        on_progress(rows.nbytes)
    return Grouped.of(np.concatenate(copies)[:, None], counts, path)


def marks_of(task: int, found: Iterable[Grouped], records: Sequence[int]) -> tuple[bytes, ...]:
    """For each of a task's Parts, which have so many `records`, a bit for each that is a copy."""
    is_copy = np.zeros(sum(records), bool)
    for bucket in found:
        is_copy[bucket.read(bucket.entries(range(task, task + 1)))] = True
    parts = np.split(is_copy, np.cumsum(records[:-1], dtype=np.int64))
    return tuple(np.packbits(own).tobytes() * bool(own.any()) for own in parts)[: len(records)]
