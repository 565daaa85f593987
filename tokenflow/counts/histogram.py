"""How many chunks have each count: enough to tell what any cutoff would leave."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tokenflow.counts.chunk_counts import ChunkCounts
from tokenflow.errors import DataError
from tokenflow.ragged import Array
from tokenflow.settings import Selecting


@dataclass(frozen=True)
class CountHistogram:
    rows: Array  # a count, the distinct chunks that have it, and their bytes; by rising count

    @staticmethod
    def of(counts: ChunkCounts) -> "CountHistogram":
        return _summed(counts.counts, np.ones(len(counts)), counts.chunks.lengths)

    @staticmethod
    def sum(histograms: Iterable["CountHistogram"]) -> "CountHistogram":
        rows = [np.empty((0, 3), np.int64), *(histogram.rows for histogram in histograms)]
        return _summed(*np.concatenate(rows).T)

    def chunks_kept(self, cutoff: int) -> int:
        return self.cost(cutoff, 1, 0)

    def bytes_kept(self, cutoff: int) -> int:
        return self.cost(cutoff, 0, 1)

    def cost(self, cutoff: int, per_chunk: int, per_byte: int) -> int:
        """What the chunks left by a cutoff come to, at these prices."""
        return int((self.rows[self.rows[:, 0] >= cutoff, 1:] @ [per_chunk, per_byte]).sum())

    def lowest_cutoff(self, budget: int, per_chunk: int = 1, per_byte: int = 0) -> int:
        """The lowest cutoff whose cost is within the budget."""
        costs = np.cumsum(self.rows[::-1, 1:] @ [per_chunk, per_byte])[::-1]
        return int(self.rows[costs > budget, 0].max(initial=0)) + 1

    def cutoff_for(self, selecting: Selecting) -> int:
        limit = selecting.max_chunks
        cutoff = max(selecting.freq_cutoff, self.lowest_cutoff(limit) if limit else 1)
        if not self.chunks_kept(cutoff):
            raise DataError(
                f"No chunk occurs {cutoff:,} times. Lower --freq-cutoff, or raise --max-chunks."
            )
        return cutoff


def _summed(counts: Array, chunks: Array, sizes: Array) -> CountHistogram:
    distinct = np.unique(counts)
    rows = distinct.searchsorted(counts)
    sums = [np.bincount(rows, amounts, len(distinct)) for amounts in (chunks, sizes)]
    return CountHistogram(np.column_stack([distinct, *(total.astype(np.int64) for total in sums)]))
