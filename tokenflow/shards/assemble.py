"""Cutting a stream of pieces into shards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tokenflow.settings.sharding import Sharding
from tokenflow.shards.formats import FORMATS, NATIVE, Contents
from tokenflow.shards.layout import shard_sizes
from tokenflow.shards.manifest import FileRecord
from tokenflow.shards.pieces import (
    Piece,
    PieceStore,
    Stream,
    covering,
    divide,
    read_index,
    with_column,
)
from tokenflow.storage.arrow import to_numpy


@dataclass(frozen=True)
class Assembled:
    """A shard that still lies in the workspace, and has no number yet."""

    piece: Piece
    beside: dict[str, FileRecord]  # by suffix

    def files(self) -> Iterable[FileRecord]:
        return *self.piece.files(), *self.beside.values()


def plan(stream: Stream, sharding: Sharding) -> Sequence[Stream]:
    """The spans that go in each shard."""
    size, least = shard_sizes(sharding)
    return divide(stream, size, least) if size else [[span] for span in stream if span.tokens]


@dataclass(frozen=True)
class Assembler:
    store: PieceStore
    sharding: Sharding
    tokenizer_name: str
    file_names: Sequence[str]

    def __call__(self, spans: Stream, stem: str) -> Assembled:
        """Write one shard. It is empty if it lies within a document that may not be cut."""
        format, row_length = FORMATS[self.sharding.format], self.sharding.sequence_length
        first = spans[0].piece
        if self.is_ready(spans):
            piece = self.store.relabel(first, stem) if first.origins else first
        else:
            piece = self._copy(spans, stem)
        index = read_index(self.store.locate(piece.index.path))
        shard = Contents(
            index, piece.tokens, self.store.ids, row_length, self.tokenizer_name, self.file_names
        )
        beside = {
            suffix: self.store.put(stem + suffix, data)
            for suffix, make in format.beside.items()
            if (data := make(shard)) is not None
        }
        return Assembled(piece, beside)

    def is_ready(self, spans: Stream) -> bool:
        """Whether a shard is one whole piece, whose tokens need no copying."""
        is_plain = FORMATS[self.sharding.format] is NATIVE and not self.sharding.sequence_length
        return is_plain and list(spans) == [spans[0].piece.whole()]

    def _copy(self, spans: Stream, stem: str) -> Piece:
        format, row_length = FORMATS[self.sharding.format], self.sharding.sequence_length
        cut = format.cuts_documents or bool(row_length)
        with self.store.writing(stem, format, row_length) as writer:
            for planned in spans:
                index = self.store.index(planned, cut)
                span = planned if cut else covering(planned, index)
                starts = to_numpy(index["start"]) - span.start
                writer.add(self.store.blocks(span), with_column(index, "start", starts))
            if row_length:
                ids = self.store.ids
                writer.add([np.full(-writer.tokens % row_length, ids.pad, ids.dtype)])
        return writer.piece
