"""The index of a piece or a shard: where each document lies, and where it came from."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.manifest import FileRecord
from tokenflow.storage import checked
from tokenflow.storage.arrow import mapped, to_arrow, to_numpy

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


# The names that an index, or a format that is a table, has for columns of its own.
_TAKEN = re.compile(
    r"start|length|file|row|id|labels|(input_|chosen_|rejected_|seq_|kept_).*|.*_mask", re.DOTALL
)


def stored_name(column: str) -> str:
    return f"kept_{column}" if _TAKEN.fullmatch(column) else column


def schema_with(kept: Sequence[str]) -> pa.Schema:
    return pa.schema([*INDEX, *((stored_name(name), pa.large_string()) for name in kept)])


def widened(index: pa.Table, schema: pa.Schema) -> pa.Table:
    """With nulls in the columns that it lacks."""
    if index.schema == schema:
        return index
    own = dict(zip(index.column_names, index.columns, strict=True))
    return pa.table([own.get(f.name, pa.nulls(len(index), f.type)) for f in schema], schema=schema)


def stand_in(source: int) -> int:
    """The `file` of a document that has none, in a mix, by its source's number; and the reverse."""
    return -2 - source


def read_index(location: str, checksum: str | None = None) -> pa.Table:
    if storage.is_remote(location):
        data = storage.read(location)
        if checksum:
            checked.verified(data, checksum, location)
    else:
        if checksum:  # and not through the map, all of whose pages would then count as memory
            checked.check_file(location, checksum)
        data = mapped(location)
    return pa.ipc.open_file(data).read_all()


def with_column(index: pa.Table, name: str, values: Array) -> pa.Table:
    return index.set_column(index.schema.get_field_index(name), name, to_arrow(values))


class IndexWriter:
    record: FileRecord  # once it is closed

    def __init__(self, file: pa.ipc.RecordBatchFileWriter, schema: pa.Schema) -> None:
        self._file, self.schema = file, schema
        self.documents = self.tokens = self.filled = 0

    def add(self, index: pa.Table, tokens: int) -> None:
        """Enter the documents of so many more tokens. Their starts count from the first token."""
        starts = to_numpy(index["start"]) + self.tokens
        ends = starts + to_numpy(index["length"])
        self.tokens += tokens
        if len(index):
            self._file.write_table(_compact(with_column(index, "start", starts)))
            self.documents += int((starts >= 0).sum())
            self.filled += int((ends.clip(max=self.tokens) - starts.clip(0)).sum())


def _compact(index: pa.Table) -> pa.Table:
    """One batch in buffers of its own. A slice would be written with bytes from beyond its end."""
    numbers = [to_arrow(to_numpy(index[name])) for name in INDEX.names[:-1]]
    texts = [
        own.take(to_arrow(np.arange(len(own)))).combine_chunks()
        if own.null_count < len(own)  # else `take` is not worth its slow import
        else pa.nulls(len(own), own.type)
        for own in index.columns[len(numbers) :]
    ]
    return pa.Table.from_arrays([*numbers, *texts], schema=index.schema)
