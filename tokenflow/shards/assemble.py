"""Cutting a stream of pieces into shards."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import IO

import numpy as np

from tokenflow.console import log, plural
from tokenflow.errors import UsageError
from tokenflow.settings.sharding import Sharding
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.formats.base import Block, Contents
from tokenflow.shards.formats.native import MASK_SUFFIX
from tokenflow.shards.index import with_column
from tokenflow.shards.layout import shard_sizes
from tokenflow.shards.manifest import FileRecord
from tokenflow.shards.pieces import Draft, Piece, PieceStore, Stream, covering, divide
from tokenflow.storage.arrow import to_numpy

_MANY_SHARDS, _MOST_SHARDS = 20_000, 1_000_000  # one worker holds a record of each


@dataclass(frozen=True)
class Assembled:
    """A shard that still lies in the work folder, and has no number yet."""

    piece: Piece
    beside: dict[str, FileRecord]  # by suffix


def copies_nothing(sharding: Sharding) -> bool:
    """Whether each piece becomes a shard as it is."""
    return shard_sizes(sharding)[0] is None


def plan(stream: Stream, sharding: Sharding) -> Sequence[Stream]:
    """The spans that go in each shard."""
    size, least = shard_sizes(sharding)
    if size and (shards := sum(span.tokens for span in stream) // size) > _MANY_SHARDS:
        message = f"These settings make {shards:,} shards of {plural(size, 'token')}."
        if shards > _MOST_SHARDS:
            raise UsageError(f"{message} The most is {_MOST_SHARDS:,}. Raise --shard-tokens.")
        log.warning(f"{message} For fewer files, raise --shard-tokens.")
    return divide(stream, size, least) if size else [[span] for span in stream if span.tokens]


@dataclass(frozen=True)
class Assembler:
    store: PieceStore
    sharding: Sharding
    tokenizer_name: str
    file_names: Sequence[str]

    def __call__(self, spans: Stream, stem: str) -> Assembled:
        """Write one shard. It is empty if it lies within a document that may not be cut."""
        first = spans[0].piece
        if self.is_ready(spans):
            is_stale = first.origins or self.store.ids.kept
            piece = self.store.relabel(first, stem) if is_stale else first
            shard = self._contents(piece.index, piece.tokens)
            beside = {MASK_SUFFIX: piece.columns["mask"]} if shard.ids.masks else {}
        else:
            piece, shard, beside = self._copy(spans, stem)
        beside |= {
            suffix: self.store.put(stem + suffix, data)
            for suffix, make in FORMATS[self.sharding.format].beside.items()
            if (data := make(shard)) is not None
        }
        return Assembled(piece, beside)

    def is_ready(self, spans: Stream) -> bool:
        """Whether a shard is one whole piece, whose tokens need no copying."""
        is_plain = not (FORMATS[self.sharding.format].shard_tokens or self.sharding.sequence_length)
        piece = spans[0].piece
        is_complete = piece.columns.keys() == self.store.columns.keys()
        return is_plain and is_complete and list(spans) == [piece.whole()]

    def _copy(self, spans: Stream, stem: str) -> tuple[Piece, Contents, dict[str, FileRecord]]:
        """The index comes first, so that a format knows every document when it writes."""
        store, row_length = self.store, self.sharding.sequence_length
        format, taken = FORMATS[self.sharding.format], []
        cut = format.cuts_documents or bool(row_length)
        with store.indexing(stem) as index:
            for planned in spans:
                own = store.index(planned, cut)
                span = planned if cut else covering(planned, own)
                starts = to_numpy(own["start"]) - span.start
                index.add(with_column(own, "start", starts), span.tokens)
                taken.append(store.blocks(span))
        tokens = index.tokens
        if short := -tokens % (row_length or 1):
            taken.append(iter([store.padding(short)]))
            tokens += short
        shard = self._contents(index.record, tokens)
        files, trained = self._write(shard, chain.from_iterable(taken), stem)
        data, padding = {"ids": files.pop(format.suffix)}, tokens - index.filled
        piece = Piece(data, index.record, index.documents, tokens, padding, trained=trained)
        return piece, shard, files

    def _write(
        self, shard: Contents, blocks: Iterator[Block], stem: str
    ) -> tuple[dict[str, FileRecord], int | None]:
        """The format's files by their suffixes, and how many of the tokens are trained."""
        drafts: dict[str, Draft] = {}
        trained = []

        def create(suffix: str) -> IO[bytes]:
            drafts[suffix] = files.enter_context(self.store.creating(f"{stem}-own{suffix}"))
            return drafts[suffix].file

        def counted(block: Block) -> Block:
            trained.append(int(np.count_nonzero(block.get("mask", ()))))
            return block

        with ExitStack() as files:
            FORMATS[self.sharding.format].write(create, shard, map(counted, blocks))
        records = {suffix: draft.record for suffix, draft in drafts.items()}
        self.store.retire(records.values())
        return records, sum(trained) if shard.ids.masks else None

    def _contents(self, index: FileRecord, tokens: int) -> Contents:
        table, row_length = self.store.table(index), self.sharding.sequence_length
        return Contents(
            table, tokens, self.store.ids, row_length, self.tokenizer_name, self.file_names
        )
