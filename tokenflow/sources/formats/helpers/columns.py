"""Finding columns in Arrow data, and turning its batches into Records."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tokenflow.errors import DataError, TokenflowError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers import chat_rows, names
from tokenflow.sources.formats.helpers.blocks import too_large
from tokenflow.sources.formats.helpers.unicode import binaries, strings
from tokenflow.sources.part import BATCH_BYTES, File, Records

Path = tuple[str, ...]

_AS_BYTES = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}
_TEXT_TYPES = {*_AS_BYTES, *_AS_BYTES.values(), pa.null()}


class Columns:
    """Where a schema keeps the text, and the labels that were asked for."""

    def __init__(
        self, schema: pa.Schema, name: str, reading: Reading, labels: Sequence[str]
    ) -> None:
        self._reading = reading
        self.labels = {label: self._find(schema, label, name)[0] for label in labels}
        self._chat: list[str] = []
        self.texts: list[Path] = []
        if not reading.text_column:  # a side file
            return
        is_staged = chat_rows.STAGED in schema.names
        if reading.chat and not is_staged:
            self._chat = chat_rows.columns(schema.names, reading)
            if not self._chat:
                raise DataError(f"{name}: {chat_rows.missing(schema.names, reading)}")
            self.texts = [self._find(schema, column, name)[0] for column in self._chat]
            return
        text, kind = self._find(schema, text_column(reading), name)
        self.texts = [text]
        if not is_text(kind):
            inner = f", such as {'.'.join(text)}.{kind[0].name}" if _fields(kind) else ""
            raise DataError(
                f"{name}: the column {reading.text_column!r} holds {str(kind)[:80]}, and not text. "
                f"Name another with --text-column{inner}."
                + f" {names.LIKE_CHATS}"
                * ("role: " in str(kind) or "from: " in str(kind))
            )

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys([*self.texts, *self.labels.values()]))

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys(path[0] for path in self.paths))

    def records(
        self,
        batch: pa.RecordBatch,
        file: File,
        span: tuple[int, int],
        rows_before: Callable[[], int] | None = None,
    ) -> Iterator[Records]:
        """The records of a batch that fills `span` of its file."""
        done = 0
        for rows, nulls, labels in self.pieces(batch):
            if rows.lengths.max() > self._reading.max_record_size:
                raise too_large(file, self._reading.max_record_size)
            place = partial(_place, rows_before, done) if rows_before else None
            done += len(rows)
            reached = span[0] + (span[1] - span[0]) * done // len(batch)
            yield Records(rows, reached, labels, nulls=int(nulls.sum()), place=place)

    def pieces(self, batch: pa.RecordBatch) -> Iterator[tuple[Ragged, Array, dict[str, pa.Array]]]:
        """A few megabytes at a time: the texts, which of them are null, and the labels."""
        if self._chat:
            texts = self._chats(batch)
        else:
            texts = _leaf(batch, self.texts[0]) if self.texts else pa.nulls(len(batch))
        columns = {label: _leaf(batch, path) for label, path in self.labels.items()}
        for start, stop in _spans(texts):
            labels = {label: _values(column[start:stop]) for label, column in columns.items()}
            yield _rows(texts[start:stop]), _nulls(texts[start:stop]), labels

    def values(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """The labels alone."""
        return {label: _values(_leaf(batch, path)) for label, path in self.labels.items()}

    def _chats(self, batch: pa.RecordBatch) -> pa.Array:
        (table := batch.select(self._chat)).validate(full=True)
        found = map(chat_rows.without_nulls, table.to_pylist(maps_as_pydicts="lossy"))
        rows = Ragged.from_bytes(chat_rows.as_json(row, self._reading) for row in found)
        return binaries(rows, rows.lengths == 0)

    def _find(self, schema: pa.Schema, wanted: str, name: str) -> tuple[Path, pa.DataType]:
        for path, kind in _matches(list(schema), wanted):
            if schema.names.count(path[0]) > 1:
                raise DataError(f"{name} has two columns named {path[0]!r}. Rename one.")
            return path, kind
        present = [*schema.names, *(f"{f.name}.{g.name}" for f in schema for g in _fields(f.type))]
        raise DataError(f"{name}: {names.missing(wanted, present, self._reading)}")


def text_column(reading: Reading) -> str:
    """The one column that holds each document whole."""
    return chat_rows.STAGED if reading.chat else reading.text_column


def types_in(fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    """The type of each column and nested field, by its dotted path."""
    types = {}
    for field in fields:
        holds_text = is_text(field.type) and field.type != pa.null()
        types[field.name] = pa.large_string() if holds_text else field.type
        types |= {f"{field.name}.{name}": t for name, t in types_in(_fields(field.type)).items()}
    return types


def _place(rows_before: Callable[[], int], done: int, row: int) -> str:
    return f"row {rows_before() + done + row + 1}"


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return any(kind == text for text in _TEXT_TYPES)


@contextmanager
def parsing(file: File, format: str) -> Iterator[None]:
    """Put Arrow's complaints about a file in the user's terms."""
    try:
        yield
    except TokenflowError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
        reason = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise DataError(f"{file.name} is cut short, damaged or not {format}: {reason}.") from None


def _fields(kind: pa.DataType) -> list[pa.Field]:
    return list(kind) if pa.types.is_struct(kind) else []


def _matches(fields: list[pa.Field], wanted: str) -> Iterator[tuple[Path, pa.DataType]]:
    kinds = {field.name: field.type for field in fields}
    for name, rest in names.steps(wanted, kinds):
        if rest:
            for path, kind in _matches(_fields(kinds[name]), rest):
                yield (name, *path), kind
        else:
            yield (name,), kinds[name]


def _leaf(batch: pa.RecordBatch, path: Path) -> pa.Array:
    """A column that is safe to index. Text stays bytes, since any bytes are a document."""
    column = batch.column(path[0])
    for name in path[1:]:
        column.validate()
        column = column.flatten()[column.type.get_field_index(name)]
    column.validate()
    for text, binary in _AS_BYTES.items():
        if column.type == text:
            column = column.view(binary)
    column.validate(full=True)
    return column


def _spans(texts: pa.Array) -> Iterator[tuple[int, int]]:
    if pa.types.is_dictionary(texts.type):  # one long text may stand for thousands
        lengths = np.append(_rows(texts.dictionary).lengths, 0)
        lengths = lengths[np.where(_nulls(texts.indices), -1, _numbers(texts.indices))]
    elif texts.type == pa.binary_view():
        lengths = np.frombuffer(texts.buffers()[1] or b"", np.int32)[4 * texts.offset :: 4]
        lengths = np.where(_nulls(texts), 0, lengths[: len(texts)])
    else:
        lengths = _rows(texts).lengths
    ends, start = np.cumsum(lengths, dtype=np.int64), 0
    while start < len(texts):
        room = ends[start] - lengths[start] + 2 * BATCH_BYTES
        stop = max(start + 1, int(np.searchsorted(ends, room)))
        yield start, stop
        start = stop


def _numbers(array: pa.Array) -> Array:
    array = array.cast(pa.int64())
    return np.frombuffer(array.buffers()[1] or b"", np.int64, len(array), 8 * array.offset)


def _nulls(array: pa.Array) -> Array:
    if pa.types.is_dictionary(array.type) and array.dictionary.null_count:
        array = array.dictionary_decode()
    if array.null_count in (0, len(array)):
        return np.full(len(array), bool(array.null_count))
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)] == 0


def _rows(array: pa.Array) -> Ragged:
    """Each value's bytes, and none for a null."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary.cast(pa.large_binary()).take(array.indices)
    if array.type == pa.binary() and len(array):  # a cast would import pyarrow.compute
        _, offsets, values = array.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
        rows = Ragged(np.frombuffer(values or b"", np.uint8), bounds)
    else:
        rows = Ragged.from_arrow(array)
    if array.null_count and rows.lengths[nulls := _nulls(array)].any():  # Arrow allows this
        return Ragged.from_lengths(rows.take(np.flatnonzero(~nulls)).values, rows.lengths * ~nulls)
    return rows


def _values(column: pa.Array) -> pa.Array:
    """Text of any type as large strings; all else as it is."""
    if is_text(column.type):
        return strings(_rows(column), _nulls(column))
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_labels(column: pa.Array) -> pa.Array:
    """A column of Records as text."""
    if column.type == pa.large_string():
        return column
    if pa.types.is_integer(column.type):
        return column.cast(pa.large_string())
    values: list[Any] = column.to_pylist()
    return strings(Ragged.from_bytes(str(value).encode() for value in values), _nulls(column))


def as_kept(column: pa.Array) -> pa.Array:
    """As text that reads as it would from JSON Lines."""
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_float32(kind):
        return column.cast(pa.large_string())
    if not pa.types.is_nested(kind):
        return as_labels(column)
    values = column.to_pylist(maps_as_pydicts="lossy")
    texts = (json.dumps(value, ensure_ascii=False, default=str).encode() for value in values)
    return strings(Ragged.from_bytes(texts), _nulls(column))
