"""From encoded documents to the tokens of a shard: choosing a split, and adding markers."""

from collections.abc import Iterator

import numpy as np

from tokenflow import spill
from tokenflow.kernels import markers
from tokenflow.ragged import Array, Ragged, offsets_of, read_only
from tokenflow.shards.manifest import IdLayout, Split
from tokenflow.sources.part import Ledger
from tokenflow.sources.sampling import hashes


def split_and_frame(
    texts: Ragged, encoded: Ragged, ids: IdLayout, val_fraction: float, ledger: Ledger
) -> Iterator[tuple[Split, Array, Ragged]]:
    """For each split: which of the texts go there, and their tokens as a shard holds them."""
    # A normalizer may leave nothing of a text. Without markers, a shard could not show it.
    kept = (encoded.lengths > 0) | (ids.before is not None or ids.after is not None)
    if lost := len(kept) - int(kept.sum()):
        ledger.documents -= lost
        ledger.skipped["no_tokens"] += lost
    in_val = np.zeros(len(texts), bool)
    if val_fraction:
        in_val = hashes(texts) < np.uint64(val_fraction * 2**64)
    sides: dict[Split, Array] = {"train": kept & ~in_val, "val": kept & in_val}
    for split, chosen in sides.items():
        if len(rows := np.flatnonzero(chosen)):
            yield split, rows, frame(encoded, rows, ids)


def frame(encoded: Ragged, rows: Array, ids: IdLayout) -> Ragged:
    before, after = (-1 if marker is None else marker for marker in (ids.before, ids.after))
    offsets = offsets_of(encoded.lengths[rows] + (before >= 0) + (after >= 0))
    values = spill.empty(offsets[-1], f"u{ids.width}", encoded.values)
    markers.frame(encoded.values, encoded.offsets, read_only(rows), before, after, values)
    return Ragged(values.view(ids.dtype), offsets)
