"""Megatron-Bridge: Parquet, with a mask that says of each token whether the next is trained."""

from collections.abc import Sequence

import numpy as np

from tokenflow.ragged import Ragged
from tokenflow.shards.formats.parquet import Parquet
from tokenflow.shards.formats.rows import Group
from tokenflow.shards.manifest import IdLayout


class Shifted:
    """The shift drops the mask of each sequence's first token. `first_mask` keeps it for us."""

    def of(self, group: Group, ids: IdLayout) -> dict[str, Ragged]:
        tokens, starts, bounds = group.block["ids"], group.sequences[:-1], group.bounds
        rows = np.arange(len(bounds)) if group.rows is None else group.rows
        mask = group.block["mask"].view(np.int8) if ids.masks else np.ones(len(tokens), np.int8)
        shifted = np.roll(mask, -1)
        shifted[group.sequences[1:] - 1] = 0
        within_rows = starts - np.repeat(bounds[:-1], np.diff(rows))
        return {
            "input_ids": Ragged(tokens, bounds),
            "loss_mask": Ragged(shifted, bounds),
            "seq_start_id": Ragged(within_rows.astype(np.int32), rows),
            "first_mask": Ragged(mask[starts], rows),
        }

    def names(self, ids: IdLayout, mask: bool) -> Sequence[str]:
        return ["loss_mask", "seq_start_id", "first_mask"] if mask else ["input_ids"]

    def restore(self, columns: Sequence[Ragged], mask: bool) -> Ragged:
        if not mask:
            return columns[0]
        shifted, starts, firsts = columns
        values = np.roll(shifted.values, 1)
        values[starts.flat + np.repeat(shifted.offsets[:-1], starts.lengths)] = firsts.flat
        return Ragged(values.view(np.uint8), shifted.offsets)


FORMAT = Parquet(
    "{split}/part-{number:05}", ".idx.parquet", columns=Shifted(), holds=("text", "chats")
)
