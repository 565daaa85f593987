"""Weighted counts. Weights are integers over one scale, so that each total is rounded only once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from math import lcm

import numpy as np

from tokenflow.chunks.numbering import hashes
from tokenflow.counts.chunk_counts import ChunkCounts
from tokenflow.errors import DataError


@dataclass(frozen=True)
class Weights:
    """What to multiply each source's counts by, and what to divide their totals by."""

    factors: Mapping[str | None, int]
    scale: int = 1

    @staticmethod
    def of(multipliers: Mapping[str | None, Fraction]) -> "Weights":
        scale = lcm(*(each.denominator for each in multipliers.values()))
        return Weights({name: int(each * scale) for name, each in multipliers.items()}, scale)

    def with_shares(
        self, shares: Mapping[str | None, float], sizes: Mapping[str | None, int]
    ) -> "Weights":
        """First give each source its share of all the bytes that were counted; then these."""
        total, whole = sum(sizes.values()), sum(Fraction(shares[name]) for name in sizes)
        wanted = {
            name: Fraction(shares[name]) / whole * total * self.factors.get(name, 1) / self.scale
            for name in sizes
        }
        # No count exceeds the bytes of all chunks, so this is as fine as int64 allows.
        scale = max(1, 2**62 // max(1, int(sum(wanted.values()))))
        return Weights({name: round(wanted[name] * scale / sizes[name]) for name in sizes}, scale)


def multiplied(counts: ChunkCounts, factor: int) -> ChunkCounts:
    if factor == 1:
        return counts
    if int(counts.counts.max(initial=1)) * factor >= 2**63:
        raise DataError("A weighted count exceeds 2**63. Use rounder weights.")
    return replace(counts, counts=counts.counts * factor)


def divided(counts: ChunkCounts, scale: int) -> ChunkCounts:
    """A remainder of 0.3 rounds up for three chunks in ten, chosen by hash: so there is no bias."""
    if scale == 1:
        return counts
    whole, rest = np.divmod(counts.counts, scale)
    draws = hashes(counts.chunks).astype(np.uint32) / 2**32  # the high bits choose the bucket
    rounded = whole + (draws < rest / scale)
    return replace(counts, counts=rounded).take(np.flatnonzero(rounded))
