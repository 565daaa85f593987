"""From encoded pieces to shards: mixing, shuffling, packing and cutting.

The driver plans each stage from the pieces' token counts, and workers move the tokens.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tokenflow.console import log, plural
from tokenflow.errors import UsageError
from tokenflow.pipelines.steps import R, Step, Steps
from tokenflow.shards import assemble, mixing, packing, shuffle
from tokenflow.shards.accounts import SourceTotals
from tokenflow.shards.assemble import Assembled, Assembler
from tokenflow.shards.mixing import Source
from tokenflow.shards.pieces import Piece, PieceStore, Span, Stream, covering, divide
from tokenflow.shards.publish import Group
from tokenflow.shards.shuffle import Dealt
from tokenflow.transforms.job import Job

Streams = Mapping[Group, Stream]


def into_shards(
    steps: Steps, streams: Streams, assembler: Assembler, seed: int | None
) -> dict[Group, list[Assembled]]:
    sharding = assembler.sharding
    if seed is not None:
        streams = _shuffled(steps, streams, seed)
    if sharding.sequence_length and sharding.packing == "best-fit":
        blocks = {group: divide(stream, packing.BLOCK_TOKENS) for group, stream in streams.items()}
        pack = partial(packing.pack, steps.store, sharding.sequence_length)
        packed = _for_blocks(steps, "Packing", pack, Piece, blocks, sharding.sequence_length)
        streams = {group: [piece.whole() for piece in packed[group]] for group in packed}
    plans = {group: assemble.plan(stream, sharding) for group, stream in streams.items()}
    if all(assembler.is_ready(spans) for own in plans.values() for spans in own):
        steps = replace(steps, runner=steps.runner.for_light_work())
    return _for_blocks(steps, "Writing shards", assembler, Assembled, plans, assembler)


def mix(
    steps: Steps,
    pieces: Sequence[tuple[Source, Piece]],
    totals: Mapping[Source, SourceTotals],
    budget: int | None,
) -> list[Span]:
    """Take the same share of each of a source's pieces, and enter that in its totals."""
    tokens = {source: sum(p.tokens for s, p in pieces if s is source) for source in totals}
    for source, passes in mixing.count_passes(tokens, budget).items():
        totals[source].passes = passes
    shares = [mixing.share(totals[source].passes, piece.tokens) for source, piece in pieces]
    heads = [Span(piece, 0, head) for (_, piece), (_, head) in zip(pieces, shares, strict=True)]
    trimmed = steps.runner.map(partial(_trim, steps.store), heads, "Mixing")
    stream = []
    taken: Counter[Source] = Counter()
    for (source, piece), (copies, _), (head, documents) in zip(
        pieces, shares, trimmed, strict=True
    ):
        stream += [piece.whole()] * copies + [head] * bool(documents)
        taken[source] += copies * piece.tokens + head.tokens
        more = copies - 1
        totals[source].adjust(more * piece.documents + documents, more * piece.tokens + head.tokens)
    if not stream:
        raise UsageError(f"No whole document fits in a token_budget of {budget:,}. Raise it.")
    for source, own in totals.items():
        if taken[source] < 0.9 * (due := own.passes * tokens[source]):
            log.warning(
                f"Source {source.name} has {plural(taken[source], 'token')} in the mix, not "
                f"{due:,.0f}: only whole documents are taken, and they are long for its share."
            )
    return stream


def _trim(store: PieceStore, span: Span, job: Job) -> tuple[Span, int]:
    index = store.index(span)
    return covering(span, index), len(index)


@dataclass(frozen=True)
class _Pile:
    group: Group
    place: tuple[int, ...]  # its number in each round of dealing
    spans: Stream
    divisible: bool = True

    @property
    def parts(self) -> int:
        return shuffle.piles_for(sum(span.tokens for span in self.spans)) if self.divisible else 1


def _shuffled(steps: Steps, streams: Streams, seed: int) -> Streams:
    piles = [_Pile(group, (), stream) for group, stream in streams.items() if stream]
    done: list[tuple[_Pile, Piece]] = []
    while piles:
        blocks = [
            divide(pile.spans, shuffle.BLOCK_TOKENS) if pile.parts > 1 else [pile.spans]
            for pile in piles
        ]
        work = [
            _step(block, parts, repr((seed, pile.group, pile.place, number)))
            for pile, own in zip(piles, blocks, strict=True)
            for parts in [pile.parts]
            for number, block in enumerate(own)
        ]
        deal = partial(_advancing, partial(shuffle.deal, steps.store))
        results = iter(steps.run("Shuffling", deal, Dealt, work))
        smaller = []
        for pile, own in zip(piles, blocks, strict=True):
            dealt = [next(results) for _ in own]
            if pile.parts == 1:
                done.append((pile, dealt[0].piece))
            else:
                smaller += _gather(pile, dealt)
        piles = smaller
    done.sort(key=lambda entry: entry[0].place)
    return {g: [piece.whole() for pile, piece in done if pile.group == g] for g in streams}


def _gather(pile: _Pile, blocks: Sequence[Dealt]) -> list[_Pile]:
    piles = []
    for part in range(pile.parts):
        spans = [Span(b.piece, *b.bounds[part : part + 2]) for b in blocks if b.documents[part]]
        if documents := sum(block.documents[part] for block in blocks):
            piles.append(_Pile(pile.group, (*pile.place, part), spans, documents > 1))
    return piles


def _for_blocks(
    steps: Steps,
    label: str,
    function: Callable[[Stream, str], R],
    result: type[R],
    blocks: Mapping[Group, Sequence[Stream]],
    facts: Any,
) -> dict[Group, list[R]]:
    work = [_step(block) for own in blocks.values() for block in own]
    results = iter(steps.run(label, partial(_advancing, function), result, work, facts))
    return {group: [next(results) for _ in own] for group, own in blocks.items()}


def _step(block: Stream, *arguments: Any) -> Step:
    # A piece's path is already a fingerprint of what it holds.
    spans = [(span.piece.data.path, span.piece.origins, span.start, span.stop) for span in block]
    return Step((block, *arguments), sum(span.tokens for span in block), (spans, arguments))


def _advancing(function: Callable[..., R], arguments: tuple[Any, ...], stem: str, job: Job) -> R:
    result = function(*arguments, stem)
    job.advance(sum(span.tokens for span in arguments[0]))
    return result
