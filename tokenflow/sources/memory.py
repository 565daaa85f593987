"""Documents held in memory. They are staged as files, which any runner's workers can read."""

from __future__ import annotations

import os
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from tokenflow import storage
from tokenflow.chats.rows import dumps
from tokenflow.console import log, plural
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Ragged
from tokenflow.rules import syntax
from tokenflow.settings import Reading
from tokenflow.sources.documents import account
from tokenflow.sources.formats.helpers import chat_rows, names
from tokenflow.sources.part import BATCH_BYTES, File, Ledger

if TYPE_CHECKING:
    import pyarrow as pa

_FILE_BYTES = 16 << 20
_BATCH_ROWS = 1 << 16


class Text:
    """Literal documents. A plain `str` input is always a location."""

    def __init__(self, *documents: str | bytes) -> None:
        if wrong := [type(item) for item in documents if not isinstance(item, str | bytes)]:
            kind = wrong[0].__name__
            raise UsageError(f"Text takes str or bytes, not {kind}. For many, write Text(*texts).")
        self.documents = documents

    def __iter__(self) -> Iterator[str | bytes]:
        return iter(self.documents)

    def __repr__(self) -> str:
        return f"<Text: {plural(len(self.documents), 'document')}>"


def batches_of(source: Any, reading: Reading) -> Iterator[pa.RecordBatch]:
    """An Arrow array or table, anything that exports one, or an iterable of documents."""
    import pyarrow as pa

    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        if type(source).__module__.startswith("pandas"):
            source = _used_columns(source, reading)
        return iter(pa.RecordBatchReader.from_stream(source))
    if isinstance(source, pa.RecordBatchReader):
        return iter(source)
    if isinstance(source, pa.Array):
        source = pa.chunked_array([source])
    elif hasattr(source, "__arrow_c_stream__"):
        source = pa.chunked_array(source)
    if isinstance(source, pa.ChunkedArray):
        if pa.types.is_struct(source.type):
            return map(pa.RecordBatch.from_struct_array, source.chunks)
        name = (
            "messages" if reading.chat and not chat_rows.is_named(reading) else reading.text_column
        )
        return (pa.record_batch([chunk], [name]) for chunk in source.chunks)
    if isinstance(source, set | frozenset):
        raise UsageError("A set has no order. Give a list of locations, or Text(*sorted(texts)).")
    if isinstance(source, bytes | bytearray) or not isinstance(source, Iterable):
        raise UsageError(
            f"An input cannot be of type {type(source).__name__}. Give a location, Text(...), "
            "a dataset, Arrow data or an iterable of documents."
        )
    return _batched(source, reading)


def stage(batches: Iterator[pa.RecordBatch], reading: Reading, work_folder: str) -> list[File]:
    """Write the columns that the job uses as Arrow files, small enough to share out."""
    import pyarrow as pa

    files, pieces = [], _flattened(batches, reading)
    for first in pieces:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), first.schema) as writer:
            writer.write(first)
            while sink.tell() < _FILE_BYTES and (piece := next(pieces, None)) is not None:
                writer.write(piece)
        path, size, stamp = keep([sink.getvalue()], work_folder)
        files.append(File(path, f"<memory {stamp[:8]}>", "arrow", size, stamp))
    return files


def keep(pieces: Iterable[Any], work_folder: str, suffix: str = "") -> tuple[str, int, str]:
    """Store bytes under the hash of their content. Returns the path, the size and the hash."""
    digest, temporary = xxhash.xxh3_128(), storage.join(work_folder, f"input-{uuid.uuid4().hex}")
    with storage.creating(temporary) as draft, draft.open("wb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        size = file.tell()
    path = storage.join(work_folder, f"input-{digest.hexdigest()}{suffix}")
    storage.move(temporary, path)
    return path, size, digest.hexdigest()


def labels(reading: Reading, present: Collection[str]) -> list[str]:
    """The columns that a job uses beside the text. With side files, some may lie in those."""
    tested = [name for name in syntax.columns_in(reading.where) if name != reading.text_column]
    tested += reading.keep_column
    own = [name for name in tested if not reading.join or names.match(name, present)]
    return list(dict.fromkeys(filter(None, [reading.id_column, reading.join_key, *own])))


def _used_columns(frame: Any, reading: Reading) -> Any:
    """A data frame's other columns might not convert to Arrow."""
    wanted = [
        reading.text_column,
        *labels(reading, [*syntax.columns_in(reading.where), *reading.keep_column]),
    ]
    present = [name for name in frame.columns if isinstance(name, str)]
    used = dict.fromkeys(name for path in wanted for name, _ in names.steps(path, present))
    if reading.chat:
        used |= dict.fromkeys(chat_rows.columns(present, reading))
    tested = () if reading.join else syntax.columns_in(reading.where)
    if lacking := [path for path in tested if not any(names.steps(path, present))]:
        raise DataError(f"The data frame: {names.missing(lacking[0], present, reading)}")
    return frame[list(used)] if used else frame.head(1).astype(str)


def _flattened(batches: Iterator[pa.RecordBatch], reading: Reading) -> Iterator[pa.RecordBatch]:
    """Plain bytes, since Arrow would write a whole dictionary or view buffer with each slice."""
    import pyarrow as pa

    from tokenflow.sources.formats.helpers.columns import Columns, as_labels, text_column, types_in
    from tokenflow.sources.formats.helpers.unicode import binaries

    for batch in batches:
        wanted = labels(reading, types_in(batch.schema))
        columns = Columns(batch.schema, "The input in memory", reading, wanted)
        for rows, nulls, values in columns.pieces(batch):
            if reading.id_column:
                values[reading.id_column] = as_labels(values[reading.id_column])
            texts = binaries(Ragged(rows.flat, rows.offsets - rows.offsets[0]), nulls)
            arrays = values | {text_column(reading): texts}
            yield pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _batched(documents: Iterable[Any], reading: Reading) -> Iterator[pa.RecordBatch]:
    """Each document is a str, bytes or None, or a mapping that holds one as its text column."""
    from tokenflow.sources.formats.helpers.unicode import utf8

    texts: list[bytes | None] = []
    values: list[dict[str, bytes | None]] = []
    wanted = labels(reading, [*syntax.columns_in(reading.where), *reading.keep_column])
    kept: list[str] | None = None  # those that the first batch has
    keys: list[str] = []  # of the first document
    noted: Counter[str] = Counter()
    size = 0
    for number, text in enumerate(documents, 1):
        values.append(_values(text, wanted, reading) if isinstance(text, Mapping) else {})
        if number == 1 and isinstance(text, Mapping):
            keys = list(map(str, text))
        if number == 1 and (isinstance(text, os.PathLike) or _names_a_file(text)):
            log.warning(
                f"The first document in memory is the name of a file, {text}. "
                "An iterable holds documents: to read files, make it a list."
            )
        if isinstance(text, Mapping) and not reading.chat:
            text = next(names.values_at(text, reading.text_column), text)
        if reading.chat:
            text = chat_rows.from_memory(text, reading)
        if isinstance(text, str):
            text = utf8(text, noted)
        elif isinstance(text, Mapping):
            problem = names.missing(reading.text_column, list(map(str, text)), reading, "key")
            raise DataError(f"Document {number:,} in memory: {problem}")
        elif not isinstance(text, bytes | bytearray | None):
            raise DataError(f"Document {number:,} in memory is {type(text).__name__}, not text.")
        texts.append(text)
        size += len(text or b"")
        if size > BATCH_BYTES or len(texts) == _BATCH_ROWS:
            kept = _present(wanted, values, keys, reading) if kept is None else kept
            yield _batch(texts, values, kept, reading)
            texts, values, size = [], [], 0
    kept = _present(wanted, values, keys, reading) if kept is None else kept
    yield _batch(texts, values, kept, reading)
    account(Ledger(noted=noted), reading)


def _values(row: Mapping[str, Any], wanted: list[str], reading: Reading) -> dict[str, bytes | None]:
    """As text, in the way that JSON gives its values."""
    from tokenflow.sources.formats.helpers.unicode import utf8

    def spelled(name: str, value: Any) -> bytes:
        if isinstance(value, bool | dict | list | tuple | np.ndarray) and name != reading.id_column:
            return dumps(value)
        return utf8(str(value), Counter())

    found = ((name, value) for name in wanted for value in islice(names.values_at(row, name), 1))
    return {name: None if value is None else spelled(name, value) for name, value in found}


def _present(
    wanted: list[str], values: list[dict[str, bytes | None]], keys: list[str], reading: Reading
) -> list[str]:
    """Documents may lack ids, and what side files hold."""
    found = {reading.id_column}.union(*values) if values else {*wanted}
    for name in labels(reading, ()):
        if name not in found:
            raise DataError(f"The documents in memory: {names.missing(name, keys, reading, 'key')}")
    return [name for name in wanted if name in found]


def _names_a_file(text: Any) -> bool:
    return isinstance(text, str) and os.path.isfile(text)  # noqa: PTH113 (it never raises)


def _batch(
    texts: list[bytes | None],
    rows: list[dict[str, bytes | None]],
    kept: list[str],
    reading: Reading,
) -> pa.RecordBatch:
    import pyarrow as pa

    from tokenflow.sources.formats.helpers.columns import text_column
    from tokenflow.sources.formats.helpers.unicode import binaries

    columns = {name: [row.get(name) for row in rows] for name in kept}
    columns[text_column(reading)] = texts
    arrays = []
    for values in columns.values():
        nulls = np.array([value is None for value in values], bool)
        arrays.append(binaries(Ragged.from_bytes(value or b"" for value in values), nulls))
    return pa.RecordBatch.from_arrays(arrays, list(columns))
