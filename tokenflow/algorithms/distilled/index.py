"""The longest candidate at each byte of the sample: found once, and read by every pass."""

import threading
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import IO

import numpy as np

from tokenflow.algorithms.base import Context
from tokenflow.algorithms.distilled import passes
from tokenflow.chunks.transcode import in_charset
from tokenflow.kernels import scoring
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Splitting
from tokenflow.vocabulary.trie import Trie

_BATCH_BYTES = 24_000_000  # of the sample, for one thread at a time


@dataclass(frozen=True)
class SampleRows:
    """Where the index of some passages lies in the file."""

    start: int
    offsets: Array
    sample_bytes: int


class Index:
    """It is four times the sample's size, or eight in UTF-16, and so it is kept in a file."""

    def __init__(
        self, sample: Ragged, pool: Ragged, splitting: Splitting, file: IO[bytes], context: Context
    ) -> None:
        self._file, self._context = file, context
        finder, writing = Finder(pool), threading.Lock()
        self._table = finder.table()

        def write(passages: Ragged) -> SampleRows:
            found = finder.index(in_charset(passages, splitting))
            with writing:
                start = file.tell()
                file.write(found.flat.data)
            context.advance(len(passages.flat))
            return SampleRows(start, found.offsets, len(passages.flat))

        size = len(sample.flat)
        count = context.threads * ceil(size / context.threads / _BATCH_BYTES)
        context.begin("Indexing", size, "B")
        self._batches = list(context.map(write, sample.batches(ceil(size / count))))
        file.flush()

    def after(self, step: passes.Pass, selection: passes.Selection) -> passes.Selection:
        """What a pass over the whole sample leaves of the selection."""
        scores = self._context.map(partial(self._score, step, selection), self._batches)
        return passes.choose(step, selection, np.asarray(sum(scores)))

    def _score(self, step: passes.Pass, selection: passes.Selection, rows: SampleRows) -> Array:
        found = np.memmap(self._file, np.int32, "r", rows.start, (rows.offsets[-1],))
        scores = passes.score(step, selection, self._table, Ragged(found, rows.offsets))
        self._context.advance(rows.sample_bytes)
        return scores


class Finder:
    """Finds the longest candidate that starts at each byte, by matching backwards."""

    def __init__(self, candidates: Ragged) -> None:
        backwards = _reversed(candidates).take(np.arange(len(candidates))[::-1])
        self._trie = Trie(backwards)

    def table(self) -> Array:
        """The candidates, laid out for the scoring kernels."""
        table = np.zeros((len(self._trie.lengths), 4), np.int32)
        table[:, scoring.LENGTH], table[:, scoring.SHORTER] = self._trie.lengths, self._trie.shorter
        return table

    def index(self, passages: Ragged) -> Ragged:
        found = self._trie.endings(_reversed(passages))[::-1]
        return Ragged.from_lengths(found, passages.lengths)


def _reversed(rows: Ragged) -> Ragged:
    return Ragged.from_lengths(rows.flat[::-1], rows.lengths[::-1])
