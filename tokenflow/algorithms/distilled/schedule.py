"""Which passes to make. They depend on sizes alone, so a rerun makes the same ones."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tokenflow.algorithms.distilled.passes import Pass

# Above so many times the target, a pass keeps this share. Losses are reckoned one token at a
# time, so the more that go at once, the more of them were each other's way round.
_KEPT = ((8, 0.5), (2.5, 0.65), (1.2, 0.8), (0, 0.9))
_REVIVED = (0.25, 0.2, 0.12)  # of the target, in each cycle
_PASSES_BACK = 5


def schedule(pool: int, sizes: Sequence[int], branches: int) -> list[list[Pass]]:
    """For each of the falling sizes, the passes that lead to it from the one before."""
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
