"""From encoded conversations to those of a shard: accounting for bad rows, and choosing a split."""

from collections.abc import Iterator

import numpy as np

from tokenflow.encoding.chats import Chats
from tokenflow.encoding.marking import Masked
from tokenflow.ragged import Array, Ragged
from tokenflow.shards.manifest import IdLayout, Split
from tokenflow.sources.part import NAMED_CHATS, BadRecord, Documents, Ledger
from tokenflow.sources.sampling import hashes


def enter(chats: Chats, batch: Documents, ledger: Ledger) -> None:
    """Move the bad rows to the skipped ones, and count text as the template wrote it."""
    ledger.text_bytes += len(chats.texts.flat) - len(batch.texts.flat)
    ledger.documents -= len(chats.bad)
    for row, error in sorted(chats.bad.items()):
        ledger.skipped[error.kind] += 1
        if len(named := ledger.bad_chats.setdefault(error.kind, [])) < NAMED_CHATS:
            place = batch.place(int(batch.rows[row])) if batch.place else ("An element", "a row")
            named.append(BadRecord(*place, str(error)))


def split_chats(
    chats: Chats, ids: IdLayout, val_fraction: float
) -> Iterator[tuple[Split, Array, Masked, bool]]:
    """For each split: its conversations' rows, their tokens, and whether they are pairs."""
    _, firsts, places, counts = np.unique(chats.rows, True, True, True)
    in_val = np.zeros(len(chats.rows), bool)
    if val_fraction:  # a pair goes where its first half does
        in_val = (hashes(chats.texts) < np.uint64(val_fraction * 2**64))[firsts][places]
    sides: dict[Split, Array] = {"train": ~in_val, "val": in_val}
    for split, wanted in sides.items():
        for count in (1, 2):
            if len(chosen := np.flatnonzero(wanted & (counts[places] == count))):
                own = chats.ids if len(chosen) == len(wanted) else chats.ids.take(chosen)
                tokens = Ragged.from_lengths(own.rows.flat.astype(ids.dtype), own.rows.lengths)
                yield split, chats.rows[chosen], Masked(tokens, own.mask), count == 2
