"""Passes over the sample. Each scores a selection of the pool, then prunes it or adds to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenflow.kernels import scoring
from tokenflow.kernels.scoring import COST, LENGTH, SHORTER, UNIT
from tokenflow.ragged import Array, Ragged

_DOUBT = 2  # uses that are not counted: a candidate was picked partly for its luck in the sample
# Above so many times the target, a pass keeps this share. Losses are reckoned one token at a
# time, so the more that go at once, the more of them were each other's way round.
_KEPT = ((8, 0.5), (2.5, 0.65), (1.2, 0.8), (0, 0.9))
_REVIVED = (0.25, 0.2, 0.12)  # of the target, in each cycle
_PASSES_BACK = 5


@dataclass(frozen=True)
class Pass:
    size: int  # of the selection that it leaves
    revives: bool = False
    surcharge: float = 0.0  # divided by a token's uses, so that near-twins give way to one
    branches: int = 0  # of the encoder to score for; 0 for the fewest tokens


class Selection(NamedTuple):
    members: Array  # rows of the pool, ascending, so the bytes come first
    uses: Array  # of each member, when it was last scored
    worth: Array

    def ranked(self) -> Array:
        """The bytes, then the other members, the most valuable first."""
        return self.members[np.argsort(-self.worth, kind="stable")]


def score(step: Pass, selection: Selection, pool: Array, index: Ragged) -> Array:
    """Rows of cost saved and uses: for each member, or in a revival for all of the pool."""
    rows, table = _lay_out(selection, pool, step.surcharge)
    reach = int(table[:, LENGTH].max())
    losses, gains = np.zeros((len(table), 2), np.int64), np.zeros((len(pool), 3), np.int64)
    room, chosen, before, after = np.empty((4, index.lengths.max(initial=0) + 1), np.int32)
    for start, passage in zip(index.offsets[:-1].tolist(), index, strict=True):
        longest = room[: len(passage)]
        scoring.look_up(passage, rows, longest)
        if not step.branches:
            scoring.plan_fewest(longest, table, after, chosen)
            scoring.weigh_fewest(longest, table, after, chosen, before, reach, losses)
            if step.revives:
                scoring.audition_fewest(passage, pool, before, after, start, gains)
            continue
        plan = longest, table, step.branches, after, chosen
        scoring.plan_greedy(*plan)
        if step.revives:
            scoring.audition_greedy(passage, pool, *plan, gains)
        else:
            scoring.weigh_greedy(*plan, losses)
    return gains[:, :2] if step.revives else losses


def choose(step: Pass, selection: Selection, scores: Array) -> Selection:
    """What the pass leaves, given its scores over the whole sample."""
    saved, uses = scores.T.copy()
    worth = saved - _DOUBT * np.abs(saved) / np.maximum(uses, 1)
    worth[uses == 0] = -2 * _DOUBT * UNIT
    worth[:256] = np.inf
    if step.revives:
        worth[selection.members], uses[selection.members] = np.inf, selection.uses
    kept = np.sort(np.argsort(-worth, kind="stable")[: step.size])
    return Selection(kept if step.revives else selection.members[kept], uses[kept], worth[kept])


def _lay_out(selection: Selection, pool: Array, surcharge: float) -> tuple[Array, Array]:
    """For each candidate the row of its longest prefix that is a member, and the members' table."""
    rows = np.full(len(pool), -1, np.int32)
    rows[selection.members] = np.arange(len(selection.members))
    scoring.link_survivors(pool, rows)
    table = pool[selection.members]
    table[256:, SHORTER] = rows[table[256:, SHORTER]]
    table[:, COST] = UNIT
    table[256:, COST] += round(surcharge * UNIT) // (selection.uses[256:] + 1)
    return rows, table


def schedule(pool: int, sizes: Sequence[int], branches: int) -> list[list[Pass]]:
    """For each of the falling sizes, the passes that lead to it from the one before.

    They depend on sizes alone, so a rerun makes the same ones.
    """
    return [
        [*_descent(min(start, pool), size), *(_cycles(size, branches) if size < pool else ())]
        for start, size in pairwise([pool, *sizes])
    ]


def _descent(size: int, target: int) -> Iterator[Pass]:
    while True:
        kept = next(share for times, share in _KEPT if size > times * target)
        size, surcharge = max(target, int(kept * size)), 1 if size > 1.2 * target else 0.01
        yield Pass(size, surcharge=surcharge)
        if size == target:
            return


def _cycles(target: int, branches: int) -> Iterator[Pass]:
    for share in _REVIVED:
        revived = max(1, int(share * target))
        yield Pass(target + revived, revives=True, branches=branches)
        for left in reversed(range(_PASSES_BACK)):
            yield Pass(target + revived * left // _PASSES_BACK, surcharge=0.01, branches=branches)
