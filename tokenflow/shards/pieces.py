"""Pieces: tokens in the work folder, as a NumPy file for each column, with an index."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from tokenflow import spill, storage
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.shards.formats.base import Block
from tokenflow.shards.formats.native import HEADER_SIZE, npy_header
from tokenflow.shards.index import IndexWriter, read_index, schema_with, widened, with_column
from tokenflow.shards.manifest import FileRecord, IdLayout, Kind
from tokenflow.storage import checked
from tokenflow.storage.arrow import to_arrow, to_numpy

_BLOCK = 1 << 21  # tokens copied at a time
_LONGEST = spill.MOST_IN_MEMORY // 4  # tokens of a document that is loaded into memory
# A loaded document takes 130 bytes beside its tokens. This shapes a shuffle and a packing.
_DOCUMENTS_LOADED = 1 << 19
_WAITING = 1024  # documents that may wait to enter the index


@dataclass(frozen=True)
class Piece:
    columns: dict[str, FileRecord]  # all paths are within the work folder
    index: FileRecord
    documents: int
    tokens: int
    padding: int
    # A worker can number only its own Parts, and the rows within each. These are the file and
    # first row of every such Part. Without them, the index already holds files and rows.
    origins: tuple[tuple[int, int], ...] = ()
    # For each column that is longer than a block, the file of its blocks' checksums.
    sums: dict[str, FileRecord] = field(default_factory=dict)
    kind: Kind = "text"
    trained: int | None = None  # tokens, if it has masks

    @property
    def data(self) -> FileRecord:
        return self.columns["ids"]

    def crowding(self, block: int) -> int:
        """What each token counts for, so that a block of that many has not too many documents."""
        return max(self.documents * block // (max(self.tokens, 1) * _DOCUMENTS_LOADED), 1)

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


def divide(stream: Stream, size: int, least: int = 1, to_load: bool = False) -> list[list[Span]]:
    """Cut after every `size` tokens, except where fewer than `least` would be left.

    Blocks `to_load` are cut sooner where the documents are tiny.
    """
    left = bulk(stream, size) if to_load else sum(span.tokens for span in stream)
    groups: list[list[Span]] = []
    room = 0
    for span in stream:
        start, each = span.start, span.piece.crowding(size) if to_load else 1
        while start < span.stop:
            if room <= 0:
                room = size if left - size >= least else left
                left -= room
                groups.append([])
            stop = min(span.stop, start - -room // each)
            is_whole = stop - start == span.stop - span.start  # then millions need no copy
            groups[-1].append(span if is_whole else Span(span.piece, start, stop))
            start, room = stop, room - (stop - start) * each
    return groups


def bulk(stream: Stream, block: int) -> int:
    """Its tokens, as they count against a block of that many."""
    return sum(span.tokens * span.piece.crowding(block) for span in stream)


def covering(span: Span, index: pa.Table) -> Span:
    """The span that holds exactly these consecutive documents of the same piece."""
    if not len(index):
        return Span(span.piece, span.start, span.start)
    stop = index["start"][-1].as_py() + index["length"][-1].as_py()
    return Span(span.piece, index["start"][0].as_py(), stop)


class Column(NamedTuple):
    """Something that has a value for each token."""

    dtype: str
    pad: int | None


@dataclass(frozen=True)
class PieceStore:
    """The pieces in a work folder."""

    folder: str
    ids: IdLayout

    @property
    def columns(self) -> dict[str, Column]:
        ids = {"ids": Column(self.ids.dtype, self.ids.pad)}
        return ids | {"mask": Column("uint8", 0)} if self.ids.masks else ids

    def holding(self, kind: Kind) -> PieceStore:
        """For pieces of one kind of document. Any store can read those of plain text."""
        flags = {"masks": kind != "text", "pairs": kind == "pairs"}
        return replace(self, ids=self.ids.model_copy(update=flags))

    def keeping(self, columns: Iterable[str]) -> PieceStore:
        """For pieces with these columns in their index. It can read those that have fewer."""
        return replace(
            self, ids=self.ids.model_copy(update={"kept": tuple(dict.fromkeys(columns))})
        )

    def padding(self, count: int) -> Block:
        return {name: np.full(count, pad, dtype) for name, (dtype, pad) in self.columns.items()}

    def locate(self, path: str) -> str:
        return storage.join(self.folder, path)

    def table(self, index: FileRecord) -> pa.Table:
        return read_index(self.locate(index.path), index.checksum)

    def index(self, span: Span, cut: bool = False) -> pa.Table:
        """The documents that end in a span; or with `cut`, all that have a token in it.

        A pair ends where its second document does.
        """
        index = self.table(span.piece.index)
        rows, starts, lengths = range(len(index)), index["start"], index["length"]

        def end(row: int) -> int:  # row by row, so that the rest of a large index is not loaded
            return starts[row].as_py() + lengths[row].as_py()

        first, last = (bisect_right(rows, token, key=end) for token in (span.start, span.stop))
        if cut:
            last = bisect_left(rows, span.stop, key=lambda row: starts[row].as_py())
        first, last = (row - row % self.ids.together for row in (first, last))
        index = index.slice(first, last - first)
        if span.piece.origins:
            files, first_rows = np.array(span.piece.origins)[to_numpy(index["file"])].T
            index = with_column(index, "row", to_numpy(index["row"]) + first_rows)
            index = with_column(index, "file", files)
        return widened(index, schema_with(self.ids.kept))

    def blocks(self, span: Span) -> Iterator[Block]:
        columns = {name: self._values(span, name) for name in span.piece.columns}
        for values in zip(*columns.values(), strict=True):
            block = dict(zip(columns, values, strict=True))
            if self.ids.masks and "mask" not in block:  # all of plain text is trained
                block["mask"] = np.ones(len(block["ids"]), np.uint8)
            yield block

    def _values(self, span: Span, column: str) -> Iterator[Array]:
        stored, dtype = span.piece.columns[column], np.dtype(self.columns[column].dtype)
        sums = stored.checksum.encode()
        if record := span.piece.sums.get(column):
            location = self.locate(record.path)
            sums = checked.verified(storage.read(location), record.checksum, location)
        for start in range(span.start, span.stop, _BLOCK):
            at, size = HEADER_SIZE + start * dtype.itemsize, min(_BLOCK, span.stop - start)
            data = checked.read_range(self.locate(stored.path), sums, at, size * dtype.itemsize)
            yield np.frombuffer(data, dtype)

    def load(self, stream: Stream) -> tuple[dict[str, Ragged], pa.Table]:
        """Each column of the documents that end in these spans, in memory, and their index."""
        # Copies, or the mapped pages of every piece's index would count as memory at once.
        indexes = [own.take(to_arrow(np.arange(len(own)))) for own in map(self.index, stream)]
        index = pa.concat_tables(indexes).combine_chunks()
        offsets, at = offsets_of(to_numpy(index["length"])), 0
        new = spill.in_file if np.diff(offsets).max(initial=0) > _LONGEST else np.empty
        loaded = {name: new(offsets[-1], dtype) for name, (dtype, _) in self.columns.items()}
        for span, own in zip(stream, indexes, strict=True):
            for block in self.blocks(covering(span, own)):
                for name, values in block.items():
                    loaded[name][at : at + len(values)] = values
                at += len(block["ids"])
        return {name: Ragged(values, offsets) for name, values in loaded.items()}, index

    @contextmanager
    def writing(self, stem: str) -> Iterator[Writer]:
        """Write a piece. Its files appear whole, so two workers may write the same one at once."""
        with self.indexing(stem) as index, ExitStack() as files:
            drafts = {
                name: files.enter_context(self.creating(f"{stem}-{name}.tokens"))
                for name in self.columns
            }
            for draft in drafts.values():
                draft.file.seek(HEADER_SIZE)
            writer = Writer({name: draft.file for name, draft in drafts.items()}, index)
            yield writer
            writer.enter_waiting()
            for name, draft in drafts.items():
                draft.file.seek(0)
                draft.file.write(npy_header(self.columns[name].dtype, index.tokens))
        columns = {name: draft.record for name, draft in drafts.items()}
        padding = index.tokens - index.filled
        sums = {
            name: self.put(f"{stem}-{name}.sums", draft.sums)
            for name, draft in drafts.items()
            if draft.record.size > checked.BLOCK
        }
        writer.piece = Piece(
            columns, index.record, index.documents, index.tokens, padding, sums=sums
        )
        if self.ids.masks:
            kind: Kind = "pairs" if self.ids.pairs else "chats"
            writer.piece = replace(writer.piece, kind=kind, trained=writer.trained)

    @contextmanager
    def indexing(self, stem: str) -> Iterator[IndexWriter]:
        schema = schema_with(self.ids.kept)
        with self.creating(f"{stem}.arrow") as draft, pa.ipc.new_file(draft.file, schema) as table:
            index = IndexWriter(table, schema)
            yield index
        index.record = draft.record

    @contextmanager
    def creating(self, name: str) -> Iterator[Draft]:
        with storage.creating(self.locate(name)) as path:
            with path.open("wb") as file:
                draft = Draft(file)
                yield draft
            checksum, draft.sums = checked.checksums(path)
            draft.record = FileRecord(path=name, size=path.stat().st_size, checksum=checksum)
        if draft.record.size > checked.BLOCK and not storage.is_remote(self.folder):
            checked.begin_flush(self.locate(name))

    def retire(self, files: Iterable[FileRecord]) -> None:
        """These will be published as they are, unread."""
        for file in files:
            if file.size > checked.BLOCK and not storage.is_remote(self.folder):
                checked.retire(self.locate(file.path))

    def put(self, name: str, data: bytes) -> FileRecord:
        with self.creating(name) as draft:
            draft.file.write(data)
        return draft.record

    def relabel(self, piece: Piece, stem: str) -> Piece:
        """The same tokens, with an index that names files and rows."""
        with self.indexing(stem) as index:
            size = piece.tokens // (piece.documents // (2 * _DOCUMENTS_LOADED) + 1) + 1
            for [span] in divide([piece.whole()], size):
                index.add(self.index(span), 0)  # its starts count from the piece's first token
        return replace(piece, index=index.record, origins=())


class Draft:
    record: FileRecord  # once it is closed
    sums: bytes

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file


class Writer:
    piece: Piece  # once it is closed

    def __init__(self, files: Mapping[str, IO[bytes]], index: IndexWriter) -> None:
        self._files, self._index = files, index
        self.tokens = self.trained = 0
        # Documents whose tokens are written, but which the index does not hold yet.
        self._waiting = 0
        self._numbers: list[tuple[Array, ...]] = []
        self._labels: list[tuple[pa.Array, ...]] = []

    @property
    def documents(self) -> int:
        return self._index.documents

    def add_encoded(
        self,
        documents: Ragged,
        file: Array | int,
        rows: Array,
        names: pa.Array | None = None,
        mask: Array | None = None,
        kept: Sequence[pa.Array] = (),
    ) -> None:
        """Append whole documents. A few wait for more, since each write to the index is slow.

        `mask` has a byte for each of `documents.flat`: 1 where that token is trained.
        """
        starts = documents.offsets[:-1] + (self.tokens - self._index.tokens - documents.offsets[0])
        self._numbers.append((starts, documents.lengths, np.full(len(rows), file), rows))
        names = pa.nulls(len(rows), pa.large_string()) if names is None else names
        self._labels.append((names, *kept))
        self._write({"ids": documents.flat} | ({} if mask is None else {"mask": mask}))
        self._waiting += len(rows)
        if self._waiting >= _WAITING:
            self.enter_waiting()

    def enter_waiting(self) -> None:
        if self._waiting:
            numbers = [to_arrow(np.concatenate(own)) for own in zip(*self._numbers, strict=True)]
            labels = map(pa.concat_arrays, zip(*self._labels, strict=True))
            index = pa.Table.from_arrays([*numbers, *labels], schema=self._index.schema)
            self._waiting, self._numbers, self._labels = 0, [], []
            self._index.add(index, self.tokens - self._index.tokens)

    def add(self, block: Block, index: pa.Table) -> None:
        """Append tokens. The starts in their index count from the first of them."""
        self.enter_waiting()
        self._write(block)
        self._index.add(index, len(block["ids"]))

    def add_documents(self, columns: Mapping[str, Ragged], index: pa.Table, order: Array) -> None:
        """Append these rows of what `PieceStore.load` gave, a few megabytes at a time."""
        blocks = offsets_of(columns["ids"].lengths[order])[:-1] // _BLOCK
        for rows in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
            chosen = {name: documents.take(rows) for name, documents in columns.items()}
            own = with_column(index.take(to_arrow(rows)), "start", chosen["ids"].offsets[:-1])
            self.add({name: documents.flat for name, documents in chosen.items()}, own)

    def _write(self, block: Block) -> None:
        for name, file in self._files.items():
            file.write(block[name].data)
        self.tokens += len(block["ids"])
        self.trained += int(np.count_nonzero(block.get("mask", ())))
