"""Reading finished shards, in any format."""

from __future__ import annotations

import functools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import chat_style, tokenflow_json
from tokenflow.ragged import Array, offsets_of
from tokenflow.shards.edition import Edition
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.formats.base import Sliceable
from tokenflow.shards.index import read_index, schema_with, stand_in, stored_name, with_column
from tokenflow.shards.manifest import (
    TOKENIZER,
    Manifest,
    Shard,
    check_content,
    check_size,
    damaged,
)
from tokenflow.storage.arrow import to_arrow, to_numpy
from tokenflow.tokenizer import Tokenizer, as_tokenizer, from_spec


def open_shards(
    folder: storage.Location,
    split: str = "train",
    *,
    source: str | None = None,
    tokenizer: Tokenizer | storage.Location | None = None,
) -> Shards:
    """Open one split of a finished output; with `source`, only that named source's documents.

    With `tokenizer`, refuse shards that another tokenizer wrote.
    """
    if isinstance(folder, list | tuple):
        raise UsageError(
            "open_shards opens one folder. Write [open_shards(folder) for folder in folders], "
            "or encode all the inputs into one."
        )
    if not (isinstance(split, str) and isinstance(source, str | None)):
        raise UsageError("open_shards opens one split and one source. Call it once for each.")
    folder = storage.absolute(folder)
    manifest = Manifest.load(folder)
    is_in_mix = source and any(account.weight for account in manifest.sources)
    for kind, wanted, known in (
        ("split", split, {"train"} | {shard.split for shard in manifest.shards}),
        ("source", source, {None} | {account.name for account in manifest.sources}),
    ):
        if wanted not in known:
            names = ", ".join(sorted(filter(None, known))) or "no named sources"
            raise UsageError(f"{folder} has no {kind} {wanted!r}. It has {names}.")
    if tokenizer is not None and as_tokenizer(tokenizer).fingerprint != manifest.tokenizer:
        raise DataError(f"Another tokenizer wrote {folder}. It is in {folder}/{TOKENIZER}.")
    shards = Shards(folder, manifest, split, None if is_in_mix else source)
    if not storage.is_remote(folder):
        for shard in shards.shards:
            for stored in (shard.data, shard.index):
                check_size(folder, stored)
    return SourceInMix(shards, source) if source and is_in_mix else shards


class Origin(NamedTuple):
    """Where a document came from. A row is a record's number in its file, from zero."""

    file: str | None
    row: int | None
    id: str | None
    source: str | None


@dataclass(frozen=True)
class _Index:
    """Of the documents that begin in a shard."""

    table: pa.Table
    starts: Array
    lengths: Array


class Shards(Sequence[Array]):
    """Documents as arrays of ids, markers included. Local files are memory-mapped."""

    def __init__(self, folder: str, manifest: Manifest, split: str, source: str | None) -> None:
        self.folder, self.manifest, self.split, self.source = folder, manifest, split, source
        self.shards = self._chosen()
        self.first_documents = offsets_of([shard.documents for shard in self.shards])
        self.first_tokens = offsets_of([shard.tokens for shard in self.shards])
        self._firsts: list[int] = self.first_tokens.tolist()  # quicker for one at a time
        self._checked: set[int] = set()
        # A process may hold only so many maps; and a bucket's indexes take real memory.
        indexes = 16 if storage.is_remote(folder) else 256
        self._edition = edition = Edition(folder, manifest)
        self._index = functools.lru_cache(indexes)(edition.checking(self._open_index))
        self._data = functools.lru_cache(16_384)(edition.checking(self._open_data))
        self._masks = functools.lru_cache(16_384)(edition.checking(self._open_mask))

    @property
    def tokens(self) -> int:
        """How many there are, markers and padding included."""
        return int(self.first_tokens[-1])

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer that wrote the shards."""
        location = storage.join(self.folder, TOKENIZER, tokenflow_json.NAME)
        if not storage.exists(location):
            raise damaged(location, "is missing")
        tokenizer = from_spec(tokenflow_json.loads(storage.read(location), location))
        if tokenizer.fingerprint != self.manifest.tokenizer:
            raise damaged(location, "is not the tokenizer that wrote the shards")
        if self.manifest.has_masks:
            return from_spec(chat_style.with_saved(tokenizer, storage.join(self.folder, TOKENIZER)))
        return tokenizer

    def __len__(self) -> int:
        return int(self.first_documents[-1])

    def __getitem__(self, document: Any) -> Any:
        if isinstance(document, slice):
            return [self[number] for number in range(len(self))[document]]
        return self.read(*self._span(document))

    def mask(self, document: int) -> Array:
        """A byte for each of a document's tokens: 1 where it is trained."""
        return self.read_mask(*self._span(document))

    def __iter__(self) -> Iterator[Array]:
        for shard in range(len(self.shards)):
            yield from self.documents_in(shard)

    def documents_in(self, shard: int, masks: bool = False) -> Iterator[Array]:
        """The documents that begin in one shard, or their masks, a few megabytes at a time."""
        read = self.read_mask if masks else self.read
        index, first = self._index(shard), int(self.first_tokens[shard])
        block, begins, ends = np.empty(0), 0, 0
        for start, length in zip(map(int, index.starts), map(int, index.lengths), strict=True):
            if start + length > ends:
                begins = start
                ends = max(start + length, min(start + (1 << 22), self.shards[shard].tokens))
                block = read(first + begins, first + ends)
            yield block[start - begins : start - begins + length]

    def index_of(self, shard: int) -> pa.Table:
        """The start, length, file, row and id of each document that begins in one shard."""
        return self._index(shard).table

    def read(self, start: int, stop: int) -> Array:
        """A range of the tokens of all the shards, laid end to end."""
        return self.read_each([(start, stop)])[0]

    def read_mask(self, start: int, stop: int) -> Array:
        """The mask of such a range. Padding is not trained."""
        return self.read_each([(start, stop)], masks=True)[0]

    def read_each(self, ranges: Sequence[tuple[int, int]], masks: bool = False) -> list[Array]:
        """Many ranges, or their masks. In a bucket the requests overlap."""
        if masks and not self.manifest.has_masks:
            raise UsageError(f"{self.folder} has no masks: it was not encoded with --chat.")
        kind = (self._masks, "uint8") if masks else (self._data, self.manifest.dtype)
        each = storage.each if len(ranges) > 1 and not self._edition.is_local else map
        found = list(each(functools.partial(self._read, *kind), ranges))
        if self._edition.is_local:  # in a bucket, each request names its version
            self._edition.check()
        return found

    def _read(self, opened: Callable[[int], Sliceable], dtype: str, span: tuple[int, int]) -> Array:
        (start, stop), firsts = span, self._firsts
        if not 0 <= start <= stop <= firsts[-1]:
            raise IndexError(f"Tokens {start:,} to {stop:,} are not among these {self.tokens:,}.")
        shard, blocks = bisect_right(firsts, start) - 1, []
        while start < stop:
            first, end = firsts[shard : shard + 2]
            blocks.append(opened(shard)[start - first : min(stop, end) - first])
            start, shard = end, shard + 1
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty(0, dtype), *blocks])

    def origin(self, document: int) -> Origin:
        """A document's file, row, id and source. A row is a record's number, from zero."""
        shard, row = self._find(document)
        [entry] = self.index_of(shard).slice(row, 1).to_pylist()
        if entry["file"] < 0:
            is_noted = (number := stand_in(entry["file"])) >= 0
            source = self.manifest.sources[number].name if is_noted else self.shards[shard].source
            return Origin(None, None, entry["id"], source)
        file = self.manifest.inputs[entry["file"]]
        return Origin(file.name, entry["row"], entry["id"], file.source)

    def columns(self, document: int) -> dict[str, str | None]:
        """What `keep_column` kept of a document's record."""
        shard, row = self._find(document)
        index = self.index_of(shard)
        return {name: index[stored_name(name)][row].as_py() for name in self.manifest.ids.kept}

    def decode(self, ids: Array) -> bytes:
        """The text of a document or of any run of ids, without a marker at either end."""
        if len(ids) and ids[0] == self.manifest.ids.before:
            ids = ids[1:]
        if len(ids) and ids[-1] == self.manifest.ids.after:
            ids = ids[:-1]
        return self.tokenizer.decode_bytes(ids)

    def windows(self, length: int, stride: int | None = None) -> Windows:
        """Training windows of `length` tokens, one every `stride` (by default, end to end)."""
        if length < 1 or (stride is not None and stride < 1):
            raise UsageError("A window's length and stride must be at least 1.")
        return Windows(self, length, stride or length)

    def release(self) -> None:
        """Unmap the files that no array uses, so that their pages stop counting as memory."""
        self._index.cache_clear()
        self._data.cache_clear()
        self._masks.cache_clear()

    def __reduce__(self) -> tuple[Any, ...]:
        # A DataLoader's workers map the files again, and do not receive copies.
        return Shards, (self.folder, self.manifest, self.split, self.source)

    def __repr__(self) -> str:
        return f"<Shards: {len(self):,} {self.split} documents, {self.tokens:,} tokens>"

    def _chosen(self) -> list[Shard]:
        in_split = (shard for shard in self.manifest.shards if shard.split == self.split)
        return [shard for shard in in_split if self.source in (None, shard.source)]

    def _find(self, document: int) -> tuple[int, int]:
        number = _position(document, len(self), "document")
        shard = int(self.first_documents.searchsorted(number, "right")) - 1
        return shard, number - int(self.first_documents[shard])

    def _span(self, document: int) -> tuple[int, int]:
        shard, row = self._find(document)
        index = self._index(shard)
        start = int(self.first_tokens[shard] + index.starts[row])
        return start, start + int(index.lengths[row])

    def _open_data(self, number: int) -> Sliceable:
        shard = self.shards[number]
        check_size(self.folder, shard.data)
        return FORMATS[self.manifest.format].read(self.folder, shard, self.manifest)

    def _open_mask(self, number: int) -> Sliceable:
        format = FORMATS[self.manifest.format]
        return format.read_mask(self.folder, self.shards[number], self.manifest)

    def _open_index(self, number: int) -> _Index:
        shard = self.shards[number]
        location = storage.join(self.folder, shard.index.path)
        first_time = number not in self._checked
        if first_time:
            check_content(self.folder, shard.index)
        try:
            table = read_index(location)
            table.validate(full=first_time)
            if (
                table.schema != schema_with(self.manifest.ids.kept)
                or not 0 <= len(table) - shard.documents <= 1
            ):
                raise ValueError
            table = table.slice(len(table) - shard.documents)
            index = _Index(table, to_numpy(table["start"]), to_numpy(table["length"]))
            if first_time and not self._fits(index, number):
                raise ValueError
        except (ValueError, OSError, pa.ArrowException):
            raise damaged(location, "does not describe its shard") from None
        self._checked.add(number)
        return index

    def _fits(self, index: _Index, number: int) -> bool:
        starts, lengths = index.starts, index.lengths
        room = np.diff(starts, append=self.tokens - self.first_tokens[number])
        return bool(
            not any(index.table[name].null_count for name in ("start", "length", "file", "row"))
            and ((starts >= 0) & (starts < self.shards[number].tokens)).all()
            and ((lengths > 0) & (lengths <= room)).all()
            and (to_numpy(index.table["file"]) < len(self.manifest.inputs)).all()
            and (to_numpy(index.table["file"]) > stand_in(len(self.manifest.sources))).all()
        )


class SourceInMix(Shards):
    """One source's documents, as if the shards of a mix held no others, and no padding."""

    def __init__(self, mix: Shards, source: str, shards: list[Shard] | None = None) -> None:
        self._mix, manifest, self._counted = mix, mix.manifest, shards
        if not manifest.inputs and not any(account.splits for account in manifest.sources):
            raise UsageError(f"{mix.folder} does not note its documents' sources. Write it again.")
        number = [account.name for account in manifest.sources].index(source)
        files = (n for n, file in enumerate(manifest.inputs) if file.source == source)
        self._files = np.array([stand_in(number), *files])
        super().__init__(mix.folder, manifest, mix.split, source)

    def release(self) -> None:
        super().release()
        self._mix.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceInMix, (self._mix, self.source, self.shards)

    def _chosen(self) -> list[Shard]:
        return self._counted or list(map(self._narrowed, range(len(self._mix.shards))))

    def _narrowed(self, number: int) -> Shard:
        rows, _, bounds = self._places(number)
        counts = {"documents": len(rows), "tokens": int(bounds[-1]), "padding": 0, "trained": None}
        return self._mix.shards[number].model_copy(update=counts)

    def _places(self, number: int) -> tuple[Array, Array, Array]:
        """Its documents' rows in an index, their starts in the mix, and their bounds here."""
        index = self._mix._index(number)
        rows = np.flatnonzero(np.isin(to_numpy(index.table["file"]), self._files))
        starts = index.starts[rows] + self._mix.first_tokens[number]
        return rows, starts, offsets_of(index.lengths[rows])

    def _open_index(self, number: int) -> _Index:
        rows, _, bounds = self._places(number)
        table = with_column(self._mix.index_of(number).take(to_arrow(rows)), "start", bounds[:-1])
        return _Index(table, bounds[:-1], np.diff(bounds))

    def _open_data(self, number: int) -> Sliceable:
        return _Joined(self._mix.read, *self._places(number)[1:])

    def _open_mask(self, number: int) -> Sliceable:
        return _Joined(self._mix.read_mask, *self._places(number)[1:])


@dataclass(frozen=True)
class _Joined:
    """Documents that lie apart, as one array."""

    read: Callable[[int, int], Array]
    starts: Array  # where they lie
    bounds: Array  # between them, once they are joined

    def __getitem__(self, span: slice) -> Array:
        first = int(self.bounds.searchsorted(span.start, "right")) - 1
        last = int(self.bounds.searchsorted(span.stop))
        shifts = (self.starts[first:last] - self.bounds[first:last]).tolist()
        bounds = pairwise(self.bounds[first : last + 1].clip(span.start, span.stop).tolist())
        parts = [self.read(a + by, b + by) for (a, b), by in zip(bounds, shifts, strict=True)]
        return np.concatenate([self.read(0, 0), *parts])


@dataclass(frozen=True)
class Windows:
    """A map-style dataset. Each item is a fresh int64 array, which PyTorch takes as it is."""

    shards: Shards
    length: int
    stride: int

    def __len__(self) -> int:
        return max((self.shards.tokens - self.length) // self.stride + 1, 0)

    def __getitem__(self, window: int) -> Array:
        start = _position(window, len(self), "window") * self.stride
        return self.shards.read(start, start + self.length).astype(np.int64)

    def __repr__(self) -> str:
        return (
            f"<Windows: {len(self):,} of {self.length:,} {self.shards.split} tokens, "
            f"one every {self.stride:,}>"
        )


def _position(number: int, count: int, noun: str) -> int:
    number = operator.index(number)
    if not -count <= number < count:
        raise IndexError(f"There is no {noun} {number:,}: there are {count:,}, numbered from 0.")
    return number % count
