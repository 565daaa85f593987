"""A sample in, distilled vocabularies out."""

from functools import partial
from itertools import accumulate, pairwise
from math import ceil

import numpy as np

from tokenflow import storage
from tokenflow.algorithms.distilled.candidates import Finder, Miner
from tokenflow.algorithms.distilled.passes import Selection
from tokenflow.algorithms.distilled.schedule import schedule
from tokenflow.console import log
from tokenflow.pipelines.runner import Runner
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.storage.work import fingerprint
from tokenflow.transforms.phrases import Distill, Piece, Shelf, mine
from tokenflow.vocabulary import Vocabulary

_SHARE_BYTES, _PIECE_BYTES = 16_000_000, 24_000_000
# Three branches come so near the fewest tokens that they are scored as that.
_BRANCHES = {"longest": 1, "ungreedy2": 2}


def distill(
    runner: Runner, samples: Shelf, bounds: Array, splitting: Splitting, settings: TrainSettings
) -> list[Vocabulary]:
    """One for each size. `bounds` are the offsets of the sample's passages."""
    miner = Miner.of(settings, splitting, int(bounds[-1]))
    sizes = sorted((size - settings.reserved for size in settings.vocab_size), reverse=True)
    branches = _BRANCHES.get(settings.encoder or "", 0)
    shelf = Shelf(storage.join(samples.folder, fingerprint(miner, sizes, branches)))
    pool = shelf.once("pool", lambda: _mine(runner, samples, shelf, miner))
    stages = schedule(len(pool), sizes, branches)
    steps = [step for stage in stages for step in stage]
    shelved = set(storage.names_in(shelf.folder))
    first = max(number for number in range(len(steps) + 1) if f"selection-{number}" in shelved)
    resuming = f", resuming after {first}" if first else ""
    passes = f"{len(steps)} pass{'es' * (len(steps) != 1)}"
    log.info(f"Distilling {len(pool) - 256:,} candidates in {passes}{resuming}.")
    for number, step in enumerate(steps, 1) if settings.verbose else ():
        log.info(f"Pass {number} {'revives' if step.revives else 'prunes'} to {step.size:,}.")
    if first < len(steps):
        count = runner.workers * ceil(bounds[-1] / runner.workers / _PIECE_BYTES)
        cuts = np.unique(bounds.searchsorted(np.linspace(0, bounds[-1], count + 1)))
        pieces = [Piece(a, b, int(bounds[b] - bounds[a])) for a, b in pairwise(cuts.tolist())]
        graph = Distill(samples, shelf, splitting, steps, first, runner.job)
        total = (len(steps) - first) * int(bounds[-1])
        runner.run(lambda all: all | graph, pieces, "Distilling", total)
    ranked = {
        size: pool.take(shelf.get(f"selection-{number}").ranked())
        for size, number in zip(sizes, accumulate(map(len, stages)), strict=True)
    }
    chosen = (ranked[size - settings.reserved] for size in settings.vocab_size)
    return [Vocabulary(tuple(tokens.to_bytes())) for tokens in chosen]


def _mine(runner: Runner, samples: Shelf, shelf: Shelf, miner: Miner) -> Ragged:
    """The pool. What the passes need of it is shelved on the way."""
    sample = samples.get("sample")
    shares = miner.shares(sample, max(runner.workers, ceil(len(sample.flat) / _SHARE_BYTES)))
    del sample
    total = sum(int(counts.sum()) for _, counts in shares)
    pool, occurrences = miner.pool(
        runner.map(partial(mine, samples, miner), shares, "Mining", total)
    )
    finder = Finder(pool)
    shelf.put("finder", finder)
    shelf.put("table", finder.table())
    shelf.put("selection-0", Selection(np.arange(len(pool)), occurrences, occurrences))
    return pool
