"""The columns of a table, as the trainers that build on Hugging Face's `datasets` read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from tokenflow.ragged import Array, Ragged
from tokenflow.shards.formats.base import IGNORED, labels_of
from tokenflow.shards.formats.rows import Group
from tokenflow.shards.manifest import IdLayout

_SIDES = "chosen", "rejected"


class Columns(Protocol):
    """Every column is a list of integers. Those that are read come as a Ragged each."""

    def of(self, group: Group, ids: IdLayout) -> dict[str, Ragged]: ...

    def names(self, ids: IdLayout, mask: bool) -> Sequence[str]:
        """The columns that tell the ids, or else the mask."""

    def restore(self, columns: Sequence[Ragged], mask: bool) -> Ragged:
        """From those columns: the ids, or the mask, of each packed row or else each document."""


@dataclass(frozen=True)
class Labelled:
    """`input_ids`, with `labels` for chats and `seq_lengths` for packed rows."""

    pair_ids: str  # what follows `chosen_` and `rejected_` in the name of a pair's ids
    empty_in_pairs: tuple[str, ...] = ()  # columns that a reader asks for, and that hold nothing

    def of(self, group: Group, ids: IdLayout) -> dict[str, Ragged]:
        flat: dict[str, Array] = {self.pair_ids if ids.pairs else "input_ids": group.block["ids"]}
        if ids.masks:
            if group.rows is None:  # in a packed row, it would let chats attend to each other
                flat["attention_mask"] = np.ones(len(group.block["ids"]), np.int8)
            flat["labels"] = labels_of(group.block)
        columns = {name: Ragged(values, group.bounds) for name, values in flat.items()}
        if group.rows is not None:
            columns["seq_lengths"] = Ragged(np.diff(group.sequences).astype(np.int32), group.rows)
        if not ids.pairs:
            return columns
        nothing = Ragged(np.empty(0, np.int8), np.zeros(len(group.bounds) // 2 + 1, np.int64))
        return {
            f"{side}_{name}": column[first::2]
            for first, side in enumerate(_SIDES)
            for name, column in columns.items()
        } | dict.fromkeys(self.empty_in_pairs, nothing)

    def names(self, ids: IdLayout, mask: bool) -> Sequence[str]:
        if ids.pairs:
            return [f"{side}_{'labels' if mask else self.pair_ids}" for side in _SIDES]
        return ["labels" if mask else "input_ids"]

    def restore(self, columns: Sequence[Ragged], mask: bool) -> Ragged:
        rows = columns[0]
        if len(columns) > 1:
            sides = list(chain.from_iterable(zip(*columns, strict=True)))
            rows = Ragged.from_lengths(np.concatenate(sides), list(map(len, sides)))
        return Ragged((rows.values != IGNORED).view(np.uint8), rows.offsets) if mask else rows
