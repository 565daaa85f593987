"""Carrying out the stages between encoded pieces and shards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from tokenflow.transforms.shipped import Shipped, ship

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
    """A Draft in, and the next one out. One worker plans the stage, and all share its steps.

    Drafts are Shipped: one names every file and span, which may be more than an element can hold.
    """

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
    """What Rearrange gives, without any more Beam steps."""
    steps = list(_steps(draft, job, stage))
    return _next_draft(draft, job.spread(_work_through, steps, stage, draft.assembler), stage)


def _work_through(steps: list[Any], job: Job, stage: Stage, assembler: Assembler) -> list[Any]:
    folder = assembler.store.folder
    return [
        (place, _once(own, job, stage, folder, facts, partial(stage.work, own, assembler)))
        for place, own, facts in steps
    ]


def _steps(draft: Draft, job: Job, stage: Stage) -> Iterator[tuple[Any, Step, str]]:
    """Each step with its place, and the fingerprint of all that it depends on."""
    steps = [
        ((number, own.number), own)
        for number, pile in enumerate(draft.piles)
        for own in stage.plan(pile, draft)
    ]
    name = type(stage).__name__
    job.begin(name, sum(own.pile.tokens for _, own in steps), " tokens")
    common = work.fingerprint(name, stage, draft.assembler)
    # A shuffle has 64 spans of each piece, and a part goes through all the steps of earlier stages.
    pieces = {id(span.piece): span.piece for _, own in steps for span in own.pile.spans}
    known = {key: work.fingerprint(piece) for key, piece in pieces.items()}
    for place, own in steps:
        spans = [(known[id(span.piece)], span.start, span.stop) for span in own.pile.spans]
        bare = replace(own, pile=replace(own.pile, spans=()))
        yield place, own, work.fingerprint(common, bare, spans)


def _plan(shipped: Shipped[Draft], job: Job, stage: Stage) -> Iterator[Any]:
    draft = shipped.get_once()
    assembler = ship(draft.assembler, job)  # it may name every input file
    yield _DRAFT, shipped
    yield from ((place, (own, assembler, facts)) for place, own, facts in _steps(draft, job, stage))


def _work(task: tuple[Any, Any], job: Job, stage: Stage) -> tuple[Any, Any]:
    place, content = task
    if place == _DRAFT:
        return task
    own, assembler, facts = content
    make = partial(job.hand_over, _make, own, stage, assembler)
    return place, _once(own, job, stage, assembler.get().store.folder, facts, make)


def _make(own: Step, job: Job, stage: Stage, assembler: Shipped[Assembler], stem: str) -> Any:
    return stage.work(own, assembler.get(), stem)


def _once(own: Step, job: Job, stage: Stage, folder: str, facts: str, make: Any) -> Any:
    result = work.once(folder, facts, stage.RESULT, make)
    job.advance(own.pile.tokens)
    return result


def _collect(done: Sequence[tuple[Any, Any]], job: Job, stage: Stage) -> Shipped[Draft]:
    (_, shipped), *steps = sorted(done, key=lambda entry: entry[0])
    return ship(_next_draft(shipped.get_once(is_last=True), steps, stage), job)


def _next_draft(draft: Draft, steps: Sequence[tuple[Any, Any]], stage: Stage) -> Draft:
    results: list[tuple[plans.Pile, list[Any]]] = [(pile, []) for pile in draft.piles]
    for (pile, _), result in steps:
        results[pile][1].append(result)
    return stage.collect(draft, results)
