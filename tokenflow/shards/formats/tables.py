"""Formats that are tables, written and read a group of rows at a time."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.shards.formats import rows
from tokenflow.shards.formats.base import Block, Contents, Create, Format, Sliceable
from tokenflow.shards.formats.columns import Columns
from tokenflow.shards.index import stored_name
from tokenflow.shards.manifest import Kind, Manifest, Shard, damaged
from tokenflow.storage.arrow import to_arrow, to_numpy


class OpenTable(NamedTuple):
    bounds: Array  # of its groups, in the shard's tokens
    read: Callable[[int, Sequence[str]], pa.Table | pa.RecordBatch]  # these columns of one group


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format, ABC):
    columns: Columns
    holds: tuple[Kind, ...] = ("text", "chats", "pairs")
    val_name: str = "validation"
    wide_dtype: str | None = "int32"
    narrow_limit: int = 0  # labels need 32 bits, and trainers expect ids like them
    shard_tokens: int | None = 25_000_000  # one worker writes each

    @abstractmethod
    def write_table(
        self, create: Create, schema: pa.Schema, groups: Iterable[pa.RecordBatch], bounds: Array
    ) -> None: ...

    @abstractmethod
    def open_table(self, folder: str, shard: Shard) -> OpenTable: ...

    def write(self, create: Create, shard: Contents, blocks: Iterable[Block]) -> None:
        groups: Iterator[pa.RecordBatch] = (
            _batch(self.columns.of(own, shard.ids)) for own in rows.groups(shard, blocks)
        )
        if shard.ids.kept and not shard.row_length:
            groups = _with_kept(groups, shard)
        if (first := next(groups, None)) is None:
            create(self.suffix)  # an empty shard is never published
        else:
            self.write_table(create, first.schema, chain([first], groups), rows.group_bounds(shard))

    def read(self, folder: str, shard: Shard, manifest: Manifest) -> Sliceable:
        return _Tokens(self, folder, shard, manifest, mask=False)

    def read_mask(self, folder: str, shard: Shard, manifest: Manifest) -> Sliceable:
        return _Tokens(self, folder, shard, manifest, mask=True)


def _batch(columns: dict[str, Ragged]) -> pa.RecordBatch:
    lists = [
        pa.ListArray.from_arrays(to_arrow(own.offsets.astype(np.int32)), to_arrow(own.values))
        for own in columns.values()
    ]
    return pa.RecordBatch.from_arrays(lists, list(columns))


def _with_kept(groups: Iterable[pa.RecordBatch], shard: Contents) -> Iterator[pa.RecordBatch]:
    first = 0
    for group in groups:
        own = to_arrow(np.arange(first, first := first + len(group)) * shard.ids.together)
        for name in map(stored_name, shard.ids.kept):
            group = group.append_column(name, shard.index[name].take(own).combine_chunks())
        yield group


def _ragged(column: pa.Array | pa.ChunkedArray) -> Ragged:
    lists = column.chunk(0) if isinstance(column, pa.ChunkedArray) else column
    lists.validate(full=True)
    return Ragged(to_numpy(lists.values), to_numpy(lists.offsets))


class _Tokens:
    """A table's ids or its mask, as one array in which packed rows have their padding again."""

    def __init__(
        self, format: TableFormat, folder: str, shard: Shard, manifest: Manifest, mask: bool
    ) -> None:
        self._columns, self._manifest, self._mask = format.columns, manifest, mask
        self._location = storage.join(folder, shard.data.path)
        with self._blaming():
            self._table = format.open_table(folder, shard)
            bounds = self._table.bounds
            if bounds[0] or bounds[-1] != shard.tokens or (np.diff(bounds) <= 0).any():
                raise ValueError

    def __getitem__(self, tokens: slice) -> Array:
        bounds, parts = self._table.bounds, []
        first = int(bounds.searchsorted(tokens.start, "right")) - 1
        for number in range(first, int(bounds.searchsorted(tokens.stop))):
            start = int(bounds[number])
            parts.append(_cached(self, number)[max(tokens.start - start, 0) : tokens.stop - start])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def group(self, number: int) -> Array:
        ids, length = self._manifest.ids, self._manifest.settings.sequence_length
        names, dtype = self._columns.names(ids, self._mask), "uint8" if self._mask else ids.dtype
        with self._blaming():
            table = self._table.read(number, names)
            found = self._columns.restore([_ragged(table[name]) for name in names], self._mask)
            values = found.flat
            if length:
                values = np.full(len(found) * length, 0 if self._mask else ids.pad, values.dtype)
                values[rows.filled(found.lengths, length)] = found.flat
            start, stop = self._table.bounds[number : number + 2]
            if len(values) != stop - start or values.dtype != dtype:
                raise ValueError
        return read_only(values)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, EOFError, ValueError, LookupError) as error:
            # Arrow reports damage as an OSError too, but without a number.
            if isinstance(error, (DataError, FileNotFoundError)) or getattr(error, "errno", None):
                raise
            raise damaged(self._location, "is not the table that the manifest describes") from None


_cached = functools.lru_cache(64)(_Tokens.group)  # one for all shards, so that memory has a bound
