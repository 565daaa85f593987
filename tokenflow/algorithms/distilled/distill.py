"""Mine a pool of candidates, then prune it in passes. A stopped run resumes after its last pass."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import xxhash

from tokenflow.algorithms.base import Context, Needs
from tokenflow.algorithms.distilled.candidates import Miner
from tokenflow.algorithms.distilled.index import Index
from tokenflow.algorithms.distilled.passes import Pass, Selection, schedule
from tokenflow.console import log
from tokenflow.errors import UsageError
from tokenflow.kernels.mining import LONGEST
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.spec import TokenizerSpec

OPTIONS = ("max_token_length", "mode", "max_words", "min_occurrences")
ENCODER = "fewest"

# Three branches come so near the fewest tokens that they are scored as that.
_BRANCHES = {"longest": 1, "ungreedy2": 2}


def needs(settings: TrainSettings) -> Needs:
    if (settings.max_token_length or 0) > LONGEST:
        raise UsageError(f"A distilled token has at most {LONGEST} bytes. Lower max_token_length.")
    if settings.charset == "binary" and settings.mode not in ("unfiltered", "clean"):
        raise UsageError(
            f"The {settings.mode} mode is for text. Leave it out, or change the charset."
        )
    return Needs("text", sample_bytes=150_000_000, memory=(0, 8), splitting=_splitting(settings))


def train(
    sample: Ragged, sizes: Sequence[int], settings: TrainSettings, context: Context
) -> list[TokenizerSpec]:
    run = _Run(sample, settings, context)
    falling = sorted(sizes, reverse=True)
    stages = schedule(len(run.pool), falling, _BRANCHES.get(settings.encoder or "", 0))
    steps = [step for stage in stages for step in stage]
    passes = f"{len(steps)} pass{'es' * (len(steps) != 1)}"
    log.info(f"Distilling {len(run.pool) - 256:,} candidates in {passes}.")
    if settings.verbose:
        for number, step in enumerate(steps, 1):
            log.info(f"Pass {number} {'revives' if step.revives else 'prunes'} to {step.size:,}.")
    size_after = dict(zip(accumulate(map(len, stages)), falling, strict=True))
    learned = {
        size_after[number]: Vocabulary(tuple(run.pool.take(selection.ranked()).to_bytes()))
        for number, selection in enumerate(run.selections(steps), 1)
        if number in size_after
    }
    return [TokenizerSpec(learned[size], run.splitting, "distilled", ENCODER) for size in sizes]


def _splitting(settings: TrainSettings) -> Splitting:
    """Tokens may span anything, unless the user gave a pattern."""
    default = {} if "pattern" in settings.model_fields_set else {"pattern": "none"}
    return settings.only(Splitting).model_copy(update=default)


class _Run:
    """A sample and its pool of candidates. The pool and each pass's selection are made once."""

    def __init__(self, sample: Ragged, settings: TrainSettings, context: Context) -> None:
        self.splitting, self._sample, self._context = _splitting(settings), sample, context
        miner = Miner.of(settings, self.splitting, len(sample.flat))
        self._facts = vars(miner) | {
            "splitting": self.splitting.model_dump(),
            "sample": [
                xxhash.xxh3_128_hexdigest(part.data) for part in (sample.flat, sample.lengths)
            ],
        }

        def mine() -> Sequence[Array]:
            pool, occurrences = miner.candidates(sample, context)
            return pool.flat, pool.lengths, occurrences

        values, lengths, self._occurrences = context.once(self._facts, mine)
        self.pool = Ragged.from_lengths(values, lengths)

    def selections(self, steps: Sequence[Pass]) -> Iterator[Selection]:
        """What each pass leaves."""
        sample, context, index = self._sample, self._context, None

        def make(done: int, selection: Selection) -> Sequence[Array]:
            nonlocal index
            if index is None:  # a rerun that finds every pass done needs none
                if done:
                    log.info(f"Resuming after pass {done}.")
                index = Index(sample, self.pool, self.splitting, file, context)
                context.begin("Distilling", (len(steps) - done) * len(sample.flat), "B")
            return index.after(steps[done], selection)

        selection = Selection(np.arange(len(self.pool)), self._occurrences, self._occurrences)
        with tempfile.TemporaryFile() as file:
            for done in range(len(steps)):
                facts = self._facts | {"passes": [vars(step) for step in steps[: done + 1]]}
                selection = Selection(*context.once(facts, partial(make, done, selection)))
                yield selection
