"""What one tokenizer made of a corpus."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tokenflow.ragged import Array

# The upper ends of the bins for a document's length: four to each doubling.
LENGTHS = np.unique(np.round(2 ** (np.arange(4 * 40) / 4))).astype(np.int64)


def length_bins(lengths: Array) -> Array:
    return np.bincount(LENGTHS.searchsorted(lengths), minlength=len(LENGTHS))


@dataclass(frozen=True)
class Usage:
    frequencies: Array  # by id
    lengths: Array  # how many documents fall in each bin of LENGTHS

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.frequencies + other.frequencies, self.lengths + other.lengths)

    def fitting(self, context: int) -> float:
        """The share of documents with at most `context` tokens, which must be one of LENGTHS."""
        return float(self.lengths[context >= LENGTHS].sum() / self.lengths.sum())
