"""One pass over the sample: scoring a selection of the pool, then pruning or adding to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenflow.kernels import scoring
from tokenflow.kernels.scoring import COST, LENGTH, SHORTER, UNIT
from tokenflow.ragged import Array, Ragged

_DOUBT = 2  # uses that are not counted: a candidate was picked partly for its luck in the sample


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
