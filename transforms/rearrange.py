"""Carrying out the stages between encoded pieces and shards."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import apache_beam as beam

from tokenflow.settings import Sharding
from tokenflow.shards import plans, shuffle
from tokenflow.shards.assemble import Assembler
from tokenflow.shards.plans import Draft, Stage, Step
from tokenflow.storage import work
from tokenflow.transforms.deal import Deal, Gather
from tokenflow.transforms.job import Job, step
from tokenflow.transforms.shipped import ship

_DRAFT = (-1, -1)  # it travels among the steps, and so is there even if a stage has none


def stages_for(sharding: Sharding, is_mix: bool, job: Job) -> list[Stage]:
    stages: list[Stage] = [plans.Mixing()] if is_mix else []
    if is_shuffled := is_mix or sharding.shuffle is not None:
        # Each round multiplies the piles that the last one can share out. No byte depends on it.
        is_small = job.threads and job.threads <= shuffle.MAX_PILES and not job.sharing
        rounds = 1 if is_small else 2
        seed = sharding.shuffle or 0
        stages += [*[plans.Scattering(seed)] * rounds, plans.Shuffling(seed)]
    if sharding.sequence_length and sharding.packing == "best-fit":
        stages.append(plans.Packing(sharding.sequence_length, is_shuffled))
    return [*stages, plans.Cutting()]


class Rearrange(beam.PTransform):
    """A Draft in, and the next one out. One worker plans the stage, and all share its steps."""

    def __init__(self, stage: Stage, job: Job) -> None:
        super().__init__()
        self.stage, self.job = stage, job

    def expand(self, draft: beam.PCollection) -> beam.PCollection:
        return (
            draft
            | Deal(_plan, self.job, self.stage)
            | "Work" >> step(_work, self.job, self.stage)
            | Gather(self.job)
            | "Collect" >> step(_collect, self.job, self.stage)
        )


def rearrange_alone(draft: Draft, job: Job, stage: Stage) -> Draft:
    """What Rearrange gives, without leaving this worker."""
    steps, facts = _steps(draft, job, stage)
    done = [(place, _once(own, job, stage, draft.assembler, facts)) for place, own in steps]
    return _collect([(_DRAFT, draft), *done], job, stage)


def _steps(draft: Draft, job: Job, stage: Stage) -> tuple[list[tuple[Any, Step]], str]:
    """Each step with its place, and the fingerprint of what they all depend on."""
    steps = [
        ((number, own.number), own)
        for number, pile in enumerate(draft.piles)
        for own in stage.plan(pile, draft)
    ]
    name = type(stage).__name__
    job.begin(name, sum(own.pile.tokens for _, own in steps), " tokens")
    return steps, work.fingerprint(name, stage, draft.assembler)


def _plan(draft: Draft, job: Job, stage: Stage) -> Iterator[Any]:
    steps, facts = _steps(draft, job, stage)
    assembler = ship(draft.assembler, job)  # it names every input file
    yield _DRAFT, draft
    yield from ((place, (own, assembler, facts)) for place, own in steps)


def _work(task: tuple[Any, Any], job: Job, stage: Stage) -> tuple[Any, Any]:
    place, content = task
    if place == _DRAFT:
        return task
    own, assembler, facts = content
    return place, _once(own, job, stage, assembler.get(), facts)


def _once(own: Step, job: Job, stage: Stage, assembler: Assembler, facts: str) -> Any:
    make = partial(stage.work, own, assembler)
    result = work.once(assembler.store.folder, (facts, own), stage.RESULT, make)
    job.advance(own.pile.tokens)
    return result


def _collect(done: Sequence[tuple[Any, Any]], job: Job, stage: Stage) -> Draft:
    (_, draft), *steps = sorted(done, key=lambda entry: entry[0])
    results: list[tuple[plans.Pile, list[Any]]] = [(pile, []) for pile in draft.piles]
    for (pile, _), result in steps:
        results[pile][1].append(result)
    return stage.collect(draft, results)
