"""Pieces: a file of tokens, with an index that says where each document lies and came from.

A shard is a piece with its format's header, so one writer serves for both.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.shards.formats import NATIVE, Format
from tokenflow.shards.manifest import FileRecord, IdLayout
from tokenflow.storage.arrow import to_arrow, to_numpy

# `start` and `length` are in tokens. A document that began in an earlier shard starts below zero.
INDEX = pa.schema(
    [
        ("start", pa.int64()),
        ("length", pa.int64()),
        ("file", pa.int64()),
        ("row", pa.int64()),
        ("id", pa.large_string()),
    ]
)
_BLOCK = 1 << 21  # tokens copied at a time
_WAITING = 1024  # documents that may wait to enter the index


@dataclass(frozen=True)
class Piece:
    data: FileRecord  # both paths are within the workspace
    index: FileRecord
    documents: int
    tokens: int
    padding: int
    # A worker can number only its own Parts, and the rows within each. These are the file and
    # first row of every such Part. Without them, the index already holds files and rows.
    origins: tuple[tuple[int, int], ...] = ()

    def files(self) -> Iterable[FileRecord]:
        return self.data, self.index

    def whole(self) -> Span:
        return Span(self, 0, self.tokens)


@dataclass(frozen=True)
class Span:
    """A range of a piece's tokens."""

    piece: Piece
    start: int
    stop: int

    @property
    def tokens(self) -> int:
        return self.stop - self.start


Stream = Sequence[Span]


def divide(stream: Stream, size: int, least: int = 1) -> list[list[Span]]:
    """Cut after every `size` tokens, except where fewer than `least` would be left."""
    left = sum(span.tokens for span in stream)
    groups: list[list[Span]] = []
    room = 0
    for span in stream:
        start = span.start
        while start < span.stop:
            if not room:
                room = size if left - size >= least else left
                left -= room
                groups.append([])
            stop = min(span.stop, start + room)
            groups[-1].append(Span(span.piece, start, stop))
            start, room = stop, room - (stop - start)
    return groups


def with_column(index: pa.Table, name: str, values: Array) -> pa.Table:
    return index.set_column(index.schema.get_field_index(name), name, to_arrow(values))


def mapped(location: str) -> pa.Buffer:
    """A local file in memory. Unlike `np.memmap`, this keeps no file descriptor open."""
    with pa.memory_map(os.fsencode(location)) as file:
        return file.read_buffer()


def read_index(location: str) -> pa.Table:
    data = storage.read(location) if storage.is_remote(location) else mapped(location)
    return pa.ipc.open_file(data).read_all()


def read_tokens(location: str, dtype: str, offset: int, count: int) -> Array:
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(storage.read_range(location, offset, size), dtype, count)


@dataclass(frozen=True)
class PieceStore:
    """The pieces in a workspace."""

    folder: str
    ids: IdLayout

    def locate(self, path: str) -> str:
        return storage.join(self.folder, path)

    def index(self, span: Span, cut: bool = False) -> pa.Table:
        """The documents that end in a span; or with `cut`, all that have a token in it."""
        index = read_index(self.locate(span.piece.index.path))
        starts = to_numpy(index["start"])
        ends = starts + to_numpy(index["length"])
        first = np.searchsorted(ends, span.start, "right")
        last = np.searchsorted(starts, span.stop) if cut else ends.searchsorted(span.stop, "right")
        index = index.slice(first, last - first)
        if span.piece.origins:
            files, first_rows = np.array(span.piece.origins)[to_numpy(index["file"])].T
            index = with_column(index, "row", to_numpy(index["row"]) + first_rows)
            index = with_column(index, "file", files)
        return index

    def blocks(self, span: Span) -> Iterator[Array]:
        location, header = self.locate(span.piece.data.path), len(NATIVE.header(self.ids, 0, None))
        for start in range(span.start, span.stop, _BLOCK):
            offset, count = header + start * self.ids.width, min(_BLOCK, span.stop - start)
            yield read_tokens(location, self.ids.dtype, offset, count)

    def load(self, stream: Stream) -> tuple[Ragged, pa.Table]:
        """The documents that end in these spans, in memory, and their index."""
        indexes = [self.index(span) for span in stream]
        index = pa.concat_tables(indexes).combine_chunks()
        offsets = offsets_of(to_numpy(index["length"]))
        values, at = np.empty(offsets[-1], self.ids.dtype), 0
        for span, own in zip(stream, indexes, strict=True):
            for block in self.blocks(covering(span, own)):
                values[at : at + len(block)] = block
                at += len(block)
        return Ragged(values, offsets), index

    @contextmanager
    def writing(
        self, stem: str, format: Format = NATIVE, row_length: int | None = None
    ) -> Iterator[Writer]:
        """Write a piece. Its files appear whole, so two workers may write the same one at once."""
        with (
            self.creating(f"{stem}.tokens") as data,
            self.creating(f"{stem}.arrow") as index,
        ):
            with ExitStack() as files:
                file = files.enter_context(data.path.open("wb"))
                table = pa.ipc.new_file(files.enter_context(index.path.open("wb")), INDEX)
                writer = Writer(file, files.enter_context(table))
                file.write(format.header(self.ids, 0, row_length))
                yield writer
                writer.enter_waiting()
                file.seek(0)
                file.write(format.header(self.ids, writer.tokens, row_length))
            padding = writer.tokens - writer.filled
            writer.piece = Piece(
                data.stored(), index.stored(), writer.documents, writer.tokens, padding
            )

    @contextmanager
    def creating(self, name: str) -> Iterator[Draft]:
        with storage.creating(self.locate(name)) as path:
            yield Draft(name, path)

    def put(self, name: str, data: bytes) -> FileRecord:
        with self.creating(name) as draft:
            draft.path.write_bytes(data)
            return draft.stored()

    def relabel(self, piece: Piece, stem: str) -> Piece:
        """The same tokens, with an index that names files and rows."""
        with self.creating(f"{stem}.arrow") as draft:
            with draft.path.open("wb") as file, pa.ipc.new_file(file, INDEX) as table:
                table.write_table(_compact(self.index(piece.whole())))
            return replace(piece, index=draft.stored(), origins=())


@dataclass(frozen=True)
class Draft:
    name: str
    path: Path

    def stored(self) -> FileRecord:
        size, checksum = self.path.stat().st_size, storage.checksum(self.path)
        return FileRecord(path=self.name, size=size, checksum=checksum)


class Writer:
    piece: Piece  # once it is closed

    def __init__(self, file: IO[bytes], index: pa.ipc.RecordBatchFileWriter) -> None:
        self._file, self._index = file, index
        self.documents = self.tokens = self.filled = 0
        # Documents whose tokens are written, but which `documents` and `filled` do not count yet.
        self._waiting = 0
        self._numbers: list[tuple[Array, ...]] = []
        self._names: list[pa.Array] = []

    def add_encoded(
        self, documents: Ragged, file: int, rows: Array, names: pa.Array | None = None
    ) -> None:
        """Append whole documents. A few wait for more, since each write to the index is slow."""
        starts = documents.offsets[:-1] + (self.tokens - documents.offsets[0])
        self._numbers.append((starts, documents.lengths, np.full(len(rows), file), rows))
        self._names.append(pa.nulls(len(rows), pa.large_string()) if names is None else names)
        self._file.write(documents.flat.data)
        self.tokens += len(documents.flat)
        self._waiting += len(rows)
        if self._waiting >= _WAITING:
            self.enter_waiting()

    def enter_waiting(self) -> None:
        if self._waiting:
            numbers = [to_arrow(np.concatenate(own)) for own in zip(*self._numbers, strict=True)]
            index = pa.Table.from_arrays([*numbers, pa.concat_arrays(self._names)], schema=INDEX)
            self._waiting, self._numbers, self._names = 0, [], []
            self._enter(index, 0)

    def add(self, blocks: Iterable[Array], index: pa.Table | None = None) -> None:
        """Append tokens. The starts in their index count from the first of them."""
        self.enter_waiting()
        base = self.tokens
        for block in blocks:
            self._file.write(block.data)
            self.tokens += len(block)
        if index is not None:
            self._enter(index, base)

    def add_documents(self, documents: Ragged, index: pa.Table, order: Array) -> None:
        """Append these rows of what `PieceStore.load` gave, a few megabytes at a time."""
        blocks = offsets_of(documents.lengths[order])[:-1] // _BLOCK
        for rows in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
            chosen = documents.take(rows)
            self.add(
                [chosen.flat], with_column(index.take(to_arrow(rows)), "start", chosen.offsets[:-1])
            )

    def _enter(self, index: pa.Table, base: int) -> None:
        if len(index):
            starts = to_numpy(index["start"]) + base
            ends = starts + to_numpy(index["length"])
            self._index.write_table(_compact(with_column(index, "start", starts)))
            self.documents += int((starts >= 0).sum())
            self.filled += int((ends.clip(max=self.tokens) - starts.clip(0)).sum())


def covering(span: Span, index: pa.Table) -> Span:
    """The span that holds exactly these consecutive documents of the same piece."""
    if not len(index):
        return Span(span.piece, span.start, span.start)
    stop = index["start"][-1].as_py() + index["length"][-1].as_py()
    return Span(span.piece, index["start"][0].as_py(), stop)


def _compact(index: pa.Table) -> pa.Table:
    """One batch in buffers of its own. A slice would be written with bytes from beyond its end."""
    numbers = [to_arrow(to_numpy(index[name])) for name in INDEX.names[:-1]]
    names = pa.nulls(len(index), pa.large_string())
    if index["id"].null_count < len(index):  # else `take` is not worth its slow import
        names = index["id"].take(to_arrow(np.arange(len(index)))).combine_chunks()
    return pa.Table.from_arrays([*numbers, names], schema=INDEX)
