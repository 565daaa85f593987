"""From encoded pieces to shards, in stages: mixing, shuffling, packing and cutting.

A stage is planned from the pieces' token counts alone. Its steps move the tokens, each by itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

from tokenflow.errors import UsageError
from tokenflow.shards import assemble, mixing, packing, shuffle
from tokenflow.shards.accounts import Totals, passes_in, warn_of_shortfalls
from tokenflow.shards.assemble import Assembled, Assembler
from tokenflow.shards.manifest import Input
from tokenflow.shards.pieces import Piece, Span, Stream, bulk, covering, divide
from tokenflow.shards.publish import Group
from tokenflow.shards.shuffle import Dealt
from tokenflow.storage.grouped import Grouped
from tokenflow.storage.work import fingerprint

_MIXED_TOGETHER = 1 << 22  # tokens


@dataclass(frozen=True)
class Pile:
    """Tokens that are bound for one group's shards. Only a shuffle gives a group several."""

    group: Group
    spans: Stream
    place: tuple[int, ...] = ()  # its number in each round of scattering
    divisible: bool = True

    @property
    def tokens(self) -> int:
        return sum(span.tokens for span in self.spans)


@dataclass(frozen=True)
class Draft:
    """An output between two stages."""

    assembler: Assembler
    inputs: tuple[Input, ...]
    totals: Totals
    piles: Sequence[Pile]
    shards: Mapping[Group, Sequence[Assembled]] = field(default_factory=dict)  # once they are cut
    hashes: Sequence[Grouped] = ()  # to keep, so that --append knows the documents

    def regrouped(self, streams: Iterable[tuple[Group, Iterable[Span]]]) -> Draft:
        """With a pile for each group, those for training first."""
        joined: dict[Group, list[Span]] = defaultdict(list)
        for group, spans in streams:
            joined[group] += spans
        groups = sorted(joined, key=lambda group: group[1])
        return replace(self, piles=[Pile(group, joined[group]) for group in groups])


@dataclass(frozen=True)
class Step:
    pile: Pile  # with only the spans that this step reads
    number: int = 0  # among that pile's steps
    parts: int = 1  # to scatter it into
    fraction: float = 1  # of its tokens to draw


class Stage(Protocol):
    RESULT: ClassVar[Any]  # the type that `work` returns

    def plan(self, pile: Pile, draft: Draft) -> list[Step]: ...

    def work(self, step: Step, assembler: Assembler, stem: str) -> Any:
        """Carry out one step, naming its files after `stem`."""

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        """The next draft, given each pile with the results of its steps."""


def _steps(pile: Pile, blocks: Iterable[Stream], parts: int = 1) -> list[Step]:
    return [Step(replace(pile, spans=block), n, parts) for n, block in enumerate(blocks)]


@dataclass(frozen=True)
class Mixing:
    """For training, take the same share of each of a source's pieces: whole copies, then its start.

    Validation has too few documents for that to be fair, so they are drawn one by one.
    """

    RESULT: ClassVar = tuple[Span, int]  # the documents of such a start or draw, and their number

    def plan(self, pile: Pile, draft: Draft) -> list[Step]:
        source, split = pile.group
        if split == "train":
            return _steps(pile, ([head] for _, head in _shares(pile, draft.totals[source].passes)))
        fraction = passes_in(draft.totals, split)[source]
        steps = _steps(pile, divide(pile.spans, shuffle.BLOCK_TOKENS))
        return [replace(step, fraction=fraction) for step in steps]

    def work(self, step: Step, assembler: Assembler, stem: str) -> tuple[Span, int]:
        store = assembler.store
        if step.pile.group[1] == "val":
            piece = shuffle.draw(store, step.pile.spans, step.fraction, stem)
            return piece.whole(), piece.documents
        [head] = step.pile.spans
        index = store.index(head)
        return covering(head, index), len(index)

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        totals, together = deepcopy(draft.totals), draft.assembler.store.ids.together
        streams: list[tuple[Group, list[Span]]] = []
        for pile, taken in results:
            source, split = pile.group
            if split == "train":
                taken = list(_with_copies(pile, taken, totals[source].passes))
            spans = [span for span, documents in taken if documents]
            documents = sum(documents for _, documents in taken) // together
            totals[source].take(split, documents, sum(span.tokens for span in spans))
            streams.append(((None, split), spans))
        if not any(own.tokens["train"] for own in totals.values()):
            budget = draft.assembler.sharding.token_budget
            raise UsageError(f"No whole document fits in a token_budget of {budget:,}. Raise it.")
        warn_of_shortfalls(draft.totals, totals)
        return replace(draft, totals=totals).regrouped(streams)


def _with_copies(
    pile: Pile, heads: Sequence[tuple[Span, int]], passes: float
) -> Iterator[tuple[Span, int]]:
    for (copies, _), (head, documents) in zip(_shares(pile, passes), heads, strict=True):
        yield from [(head.piece.whole(), head.piece.documents)] * copies
        yield head, documents


def _shares(pile: Pile, passes: float) -> Iterator[tuple[int, Span]]:
    """For each piece: how many whole copies a mix takes, and then which start of it.

    Each start is rounded down to whole documents. A runner's bundles can make tiny pieces, which
    would lose much by that, so those are reckoned together. A task's piece is reckoned alone.
    """
    blocks: list[list[Span]] = []
    room = 0
    for span in pile.spans:
        if room <= 0 or span.piece.origins[0][0] >= 0:
            blocks.append([])
            room = _MIXED_TOGETHER
        blocks[-1].append(span)
        room -= span.tokens
    for block in blocks:
        copies, left = mixing.share(passes, sum(span.tokens for span in block))
        for span in block:
            yield copies, replace(span, stop=min(max(left, 0), span.tokens))
            left -= span.tokens


@dataclass(frozen=True)
class Scattering:
    """One round of a shuffle: deal each pile that is too large for memory into smaller ones."""

    seed: int
    RESULT: ClassVar = Dealt

    def plan(self, pile: Pile, draft: Draft | None = None) -> list[Step]:
        size = shuffle.BLOCK_TOKENS
        parts = shuffle.piles_for(bulk(pile.spans, size)) if pile.divisible else 1
        return _steps(pile, divide(pile.spans, size, to_load=True), parts) if parts > 1 else []

    def work(self, step: Step, assembler: Assembler, stem: str) -> Dealt:
        seed = repr((self.seed, step.pile.group, step.pile.place, step.number))
        return shuffle.deal(assembler.store, step.pile.spans, step.parts, seed, stem)

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        piles = (self.smaller(pile, dealt) if dealt else [pile] for pile, dealt in results)
        return replace(draft, piles=[pile for own in piles for pile in own])

    def smaller(self, pile: Pile, blocks: Sequence[Dealt]) -> list[Pile]:
        piles = []
        for part in range(len(blocks[0].documents)):
            spans = [Span(b.piece, *b.bounds[part : part + 2]) for b in blocks if b.documents[part]]
            if documents := sum(block.documents[part] for block in blocks):
                piles.append(Pile(pile.group, spans, (*pile.place, part), documents > 1))
        return piles


@dataclass(frozen=True)
class Shuffling:
    """The last round: permute each pile. One that is still too large is scattered on the spot."""

    seed: int
    RESULT: ClassVar = list[Piece]

    def plan(self, pile: Pile, draft: Draft) -> list[Step]:
        return [Step(pile)] if pile.spans else []

    def work(self, step: Step, assembler: Assembler, stem: str) -> list[Piece]:
        scattering = Scattering(self.seed)
        steps = scattering.plan(step.pile)
        dealt = [
            scattering.work(own, assembler, f"{stem}-{fingerprint(own.pile.place, own.number)}")
            for own in steps or [step]
        ]
        if not steps:
            return [dealt[0].piece]
        piles = scattering.smaller(step.pile, dealt)
        return [piece for pile in piles for piece in self.work(Step(pile), assembler, stem)]

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        return draft.regrouped(
            (pile.group, [piece.whole() for pieces in own for piece in pieces])
            for pile, own in results
        )


@dataclass(frozen=True)
class Packing:
    row_length: int
    is_shuffled: bool
    RESULT: ClassVar = Piece

    def plan(self, pile: Pile, draft: Draft) -> list[Step]:
        return _steps(pile, divide(pile.spans, packing.BLOCK_TOKENS, to_load=True))

    def work(self, step: Step, assembler: Assembler, stem: str) -> Piece:
        store = assembler.store
        # Rows of plain text keep the order that they have had in every release.
        seed = f"rows {step.number}" if self.is_shuffled and store.ids.masks else ""
        return packing.pack(store, self.row_length, step.pile.spans, stem, seed)

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        return draft.regrouped((pile.group, map(Piece.whole, own)) for pile, own in results)


@dataclass(frozen=True)
class Cutting:
    RESULT: ClassVar = Assembled

    def plan(self, pile: Pile, draft: Draft) -> list[Step]:
        return _steps(pile, assemble.plan(pile.spans, draft.assembler.sharding))

    def work(self, step: Step, assembler: Assembler, stem: str) -> Assembled:
        return assembler(step.pile.spans, stem)

    def collect(self, draft: Draft, results: Sequence[tuple[Pile, list[Any]]]) -> Draft:
        return replace(draft, piles=(), shards={pile.group: own for pile, own in results})
