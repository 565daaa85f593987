"""Reading side files: row by row, or into a table in memory that finds rows by their keys."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenflow.console import readable_size
from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged
from tokenflow.rules.digests import BYTES_EACH, DigestTable, digests
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.formats.helpers.columns import as_labels
from tokenflow.sources.formats.helpers.unicode import strings
from tokenflow.sources.part import File, Part, Records, Side
from tokenflow.sources.shelf import Shelf
from tokenflow.storage.arrow import to_arrow, to_numpy


def values_of(records: Records, name: str, file: File) -> pa.Array:
    """A column in which a missing value is null, even in a format that has no nulls."""
    column = records.columns[name]
    if file.format != "delimited":
        return column
    is_filled = pc.binary_length(column).cast(pa.bool_())
    return pc.if_else(is_filled, column, pa.nulls(len(column), column.type))


def as_keys(column: pa.Array) -> pa.Array:
    """The number 7 and the text 7 are one key. So is 7.0, as pandas saves it beside a null."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), pa.nulls(len(column), column.type), column)
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    keys = as_labels(column)
    if pc.any(pc.ends_with(keys, ".0")).as_py():
        return pc.replace_substring_regex(keys, r"^(-?\d+)\.0$", r"\1")
    return keys


def tables_in(file: File, names: Sequence[str], reading: Reading) -> Iterator[tuple[pa.Table, int]]:
    """Some columns of a side file, in batches, each with how far into the file it reaches."""
    is_list = formats.FORMATS[file.format].plain  # of ids, one to a line
    own = {"separator": "\n"} if is_list else {"text_column": ""}
    textless = Reading(encoding=reading.encoding).model_copy(update=own)
    for records in formats.module(file.format).read(Part(file, 0, file.size), textless, names):
        if records.bad:
            raise DataError(f"{records.bad[0]}\nA side file may hold no bad records.")
        if is_list:
            columns = [pc.ascii_trim_whitespace(strings(records.texts))]
        else:
            columns = [values_of(records, name, file) for name in names]
        if len(records.texts):
            yield pa.Table.from_arrays(columns, list(names)), records.reached


class Mirror:
    """The side file whose rows go with those of `file`, one for one."""

    def __init__(self, file: File, side: Side, reading: Reading) -> None:
        self.file, self.side, self.row = file, side, 0
        self.tables = (table for table, _ in tables_in(side.files[0], side.names, reading))
        self.ahead: list[pa.Table] = []

    def next(self, count: int) -> dict[str, pa.Array]:
        if not count:
            return dict.fromkeys(self.side.names, pa.nulls(0, pa.large_string()))
        while sum(map(len, self.ahead)) < count:
            if (more := next(self.tables, None)) is None:
                raise self.unlike("fewer rows than")
            self.ahead.append(more)
        table = pa.concat_tables(self.ahead)
        self.ahead, self.row = [table.slice(count)], self.row + count
        return {name: table[name].slice(0, count).combine_chunks() for name in self.side.names}

    def check_ids(self, own: pa.Array, theirs: pa.Array) -> None:
        own, theirs = as_keys(own), as_keys(theirs)
        if len(wrong := to_numpy(pc.indices_nonzero(pc.not_equal(own, theirs)))):
            at = int(wrong[0])
            ids = f"{theirs[at].as_py()[:80]!r}, and not {own[at].as_py()[:80]!r}"
            row = self.row - len(own) + at + 1
            raise self.unlike(f"in row {row:,} the {self.side.key} {ids} as in")

    def finish(self) -> None:
        if any(map(len, self.ahead)) or any(map(len, self.tables)):
            raise self.unlike("more rows than")

    def unlike(self, difference: str) -> DataError:
        return DataError(
            f"{self.side.files[0].name} has {difference} {self.file.name}. "
            "To match rows by a column and not by their order, name it with --join-key."
        )


@dataclass(frozen=True)
class Keyed:
    keys: DigestTable
    columns: dict[str, pa.Array]

    def rows_of(self, keys: pa.Array) -> Array:
        """-1 for a key that is null, or not here."""
        rows = np.full(len(keys), -1)
        present, hashed = _hashed(keys)
        rows[present] = self.keys.find(hashed)
        return rows

    def at(self, rows: Array) -> dict[str, pa.Array]:
        """Nulls for row -1."""
        valid = pa.py_buffer(np.packbits(rows >= 0, bitorder="little"))
        numbers = pa.Array.from_buffers(pa.int64(), len(rows), [valid, pa.py_buffer(rows)])
        return {name: column.take(numbers) for name, column in self.columns.items()}


def keyed(
    joined: tuple[Side, ...], excluded: tuple[Side, ...], reading: Reading, shelf: Shelf
) -> tuple[list[Keyed], Keyed | None]:
    """A table for each join, and one of all the ids to exclude. They are loaded only once."""

    def load() -> tuple[list[Keyed], Keyed | None]:
        memory = shelf.room // (len(joined) + bool(excluded))
        tables = [_loaded((side,), reading, reading.join_repeated, memory) for side in joined]
        return tables, _loaded(excluded, reading, "first", memory) if excluded else None

    key = joined, excluded, reading.encoding, reading.join_repeated
    return shelf.get(key, load) if joined or excluded else ([], None)


def _loaded(sides: tuple[Side, ...], reading: Reading, repeated: str, memory: int) -> Keyed:
    tables, hashes = [], []
    files = [(side, file) for side in sides for file in side.files]
    total, before, needed = sum(file.size for _, file in files), 0, 0
    for side, file in files:
        for table, reached in tables_in(file, side.names, reading):
            present, hashed = _hashed(table[side.key].chunk(0))
            hashes.append(hashed)
            if side.columns:
                tables.append(table.select(side.columns).take(to_arrow(present)))
                needed += 2 * tables[-1].nbytes
            needed += hashed.nbytes + BYTES_EACH * len(hashed)
            # Once enough is read to judge by, the rest is taken to be alike.
            expected = needed * total // max(1, before + reached) if needed > memory // 8 else 0
            if max(needed, expected) > memory:
                raise _too_large(files[0][1], max(needed, expected), memory)
        before += file.size
    if repeated == "last":
        hashes = [hashed[::-1] for hashed in reversed(hashes)]
        tables = [table.take(to_arrow(np.arange(len(table))[::-1])) for table in reversed(tables)]
    keys = DigestTable(sum(map(len, hashes)))
    for hashed in hashes:
        if (again := keys.add(hashed) >= 0).any() and repeated == "error":
            raise _repeated(sides[0], hashed[again][:1], reading)
    return Keyed(keys, _joined(tables, sides[0]))


def _hashed(keys: pa.Array) -> tuple[Array, Array]:
    """The rows that have a key, and its digest."""
    labels = as_keys(keys)
    present = to_numpy(pc.indices_nonzero(pc.binary_length(labels))).astype(np.int64)
    return present, digests(Ragged.from_arrow(labels.take(to_arrow(present))))


def _joined(tables: list[pa.Table], side: Side) -> dict[str, pa.Array]:
    if not tables:
        return {name: pa.nulls(0) for name in side.columns}
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(
            f"{side.files[0].name} and the side files after it differ in their types: {error}."
        ) from None
    return {name: table[name].combine_chunks() for name in side.columns}


def _too_large(file: File, needed: int, memory: int) -> DataError:
    return DataError(
        f"The keys of {file.name} and the files with it need about {readable_size(needed)}, and "
        f"the limit is {readable_size(memory)}. Raise --max-memory, or --join mirrored files row "
        "by row, which takes no memory."
    )


def _repeated(side: Side, digest: Array, reading: Reading) -> DataError:
    """Only the key's digest was kept, so this looks for it again."""
    places = []
    for file in side.files:
        for table, _ in tables_in(file, [side.key], reading):
            present, hashed = _hashed(keys := as_keys(table[side.key].chunk(0)))
            places += [(file.name, keys[row]) for row in present[(hashed == digest).all(1)][:2]]
        if places[1:]:
            break
    (first, key), (second, _) = places[:2]
    files = f"twice in {first}" if first == second else f"in {first} and in {second}"
    return DataError(
        f"The {side.key} {key.as_py()[:80]!r} is {files}. "
        "To choose between such rows, set --join-repeated first or last."
    )
