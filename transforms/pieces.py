"""Encoding documents into pieces, the work files from which shards are made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from tokenflow.errors import UsageError
from tokenflow.interchange.chat_style import style_of
from tokenflow.settings import Reading, Sharding
from tokenflow.shards import history, mixing
from tokenflow.shards.accounts import SourceTotals, settle_passes
from tokenflow.shards.index import stand_in
from tokenflow.shards.layout import check_together
from tokenflow.shards.manifest import Input, Kind, Split
from tokenflow.shards.mixing import Source
from tokenflow.shards.pieces import Piece, PieceStore, Span, Writer
from tokenflow.shards.publish import Group
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms.batches import Readable
from tokenflow.transforms.encode import framed
from tokenflow.transforms.job import Job, add_metrics
from tokenflow.transforms.read import FileRanges, Receipt
from tokenflow.transforms.shipped import Shipped

_Pieces = tuple[dict[Split, Piece], Receipt]


@dataclass(frozen=True)
class Written:
    """What became of one element."""

    source: str | None
    ranges: FileRanges | None  # None for documents that came through Beam
    pieces: dict[Split, Piece]
    receipt: Receipt
    kept: tuple[str, ...]  # the names of its columns


def write_pieces(
    documents: Readable,
    job: Job,
    tokenizer: Shipped[Tokenizer],
    store: PieceStore,
    sharding: Sharding,
    are_shards: bool,
) -> Written:
    ranges = documents if isinstance(documents, FileRanges) else None
    store = store.keeping(documents.reading.keep_column)

    def write(stem: str) -> _Pieces:
        receipt = Receipt()
        writers: dict[Split, Writer] = {}
        kinds: set[Kind] = set()
        with ExitStack() as files:
            for batch in framed(documents, tokenizer, store.ids, sharding, receipt, job):
                kinds.add(batch.kind)
                check_together(kinds)
                if batch.split not in writers:
                    writers[batch.split] = files.enter_context(
                        store.holding(batch.kind).writing(f"{stem}-{batch.split}")
                    )
                part = batch.parts if ranges else -1
                writers[batch.split].add_encoded(
                    batch.tokens, part, batch.rows, batch.names, batch.mask, batch.kept
                )
        if are_shards and ranges:  # a stream's pieces are cut anew
            store.retire(file for own in writers.values() for file in own.piece.columns.values())
        add_metrics(tokens=sum(writer.tokens for writer in writers.values()))
        return {split: writer.piece for split, writer in writers.items()}, receipt

    if not ranges:  # two batches may be equal, and no one reads a failed attempt's files
        return Written(documents.source, None, *write(work.random_stem()), store.ids.kept)
    loaded = tokenizer.get()
    facts = ["encoding", ranges.facts, loaded.fingerprint, store.ids, sharding.val_fraction]
    if ranges.reading.chat or sharding.allow_special:
        facts += [repr(style_of(loaded, sharding)), sharding.longest_chat, sharding.too_long]
    if given := sharding.limits_of(ranges.source).model_dump(exclude_none=True):
        facts.append(given)
    done = work.once(store.folder, facts, _Pieces, write, lambda: job.advance(ranges.size))
    return Written(ranges.source, ranges.once_read(), *done, store.ids.kept)


def in_order(written: Sequence[Written]) -> list[Written]:
    """Files as they were planned, and then other documents, by their source."""
    ranges = [own.ranges for own in written if own.ranges]
    found = Counter(plan for plan, _ in {own.place for own in ranges})
    if found.total() < len(ranges) or any(found[own.place[0]] < own.planned for own in ranges):
        raise UsageError(
            "WriteShards needs each of the FileRanges of a ReadDocuments once, to account for "
            "whole files. To choose among documents, read them without ranges=True."
        )
    return sorted(written, key=lambda w: (0, w.ranges.place) if w.ranges else (1, w.source or ""))


def add_up(
    written: Sequence[Written], weights: Mapping[str | None, float], budget: int | None
) -> dict[str | None, SourceTotals]:
    """Each source's totals, judged; for a mix, with how often it is to be taken."""
    totals: dict[str | None, SourceTotals] = {}
    for own in written:
        if own.source not in totals:
            reading = own.ranges.reading if own.ranges else Reading()
            totals[own.source] = SourceTotals(
                Source(own.source, None, reading, weights.get(own.source))
            )
        total = totals[own.source]
        total.ledger += own.receipt.ledger
        for split, piece in own.pieces.items():
            total.documents[split] += piece.documents // (2 if piece.kind == "pairs" else 1)
            total.tokens[split] += piece.tokens
    for name in weights or totals or [None]:
        totals.setdefault(name, SourceTotals(Source(name, None, Reading(), weights.get(name))))
    for total in totals.values():
        total.judge()
    mixing.check_names(totals, weights)
    if weights:
        settle_passes(totals, budget)
    return totals


def inputs_of(written: Sequence[Written]) -> list[Input]:
    parts = ((part, own.source) for own in written if own.ranges for part in own.ranges.parts)
    return history.as_inputs((part.file, source) for part, source in parts if part.start == 0)


def streams_of(
    written: Sequence[Written], first_file: int, totals: Mapping[str | None, SourceTotals]
) -> Iterator[tuple[Group, list[Span]]]:
    """Each piece, knowing from which files and rows it is; or else in a mix, from which source."""
    mixed = [name for name, total in totals.items() if total.source.weight]
    stand_ins = {name: ((stand_in(number), 0),) for number, name in enumerate(mixed)}
    files = [own for own in written if own.ranges]
    places = origins([(own.ranges, own.receipt) for own in files if own.ranges], first_file)
    for own in written:
        found = next(places) if own.ranges else stand_ins.get(own.source, ())
        for split, piece in own.pieces.items():
            yield (own.source, split), [replace(piece, origins=found).whole()]


def origins(
    tasks: Sequence[tuple[FileRanges, Receipt]], first_file: int = 0
) -> Iterator[tuple[tuple[int, int], ...]]:
    """For each task, the number of each Part's file and the row at which the Part begins."""
    file, row = first_file - 1, 0
    for ranges, receipt in tasks:
        own = []
        for part, count in zip(ranges.parts, receipt.records, strict=True):
            if part.start == 0:
                file, row = file + 1, 0
            own.append((file, row))
            row += count
        yield tuple(own)
