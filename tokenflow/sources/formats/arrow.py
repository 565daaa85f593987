"""Arrow IPC: the file format, which Feather is, and the stream format, which `datasets` saves."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import IO

import pyarrow as pa

from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers.columns import Columns, parsing, types_in
from tokenflow.sources.formats.helpers.streams import open_seekable
from tokenflow.sources.part import File, Part, Records


def read(part: Part, reading: Reading, labels: Sequence[str]) -> Iterator[Records]:
    with open_seekable(part.file) as data, parsing(part.file, "Arrow IPC"):
        is_file = data.read(6) == b"ARROW1"
        if part.start and not is_file:  # a stream has no index, so its first Part reads it all
            return
        data.seek(0)
        opener = pa.ipc.open_file if is_file else pa.ipc.open_stream
        schema = opener(data).schema
        columns = Columns(schema, part.file.name, reading, labels)
        wanted = sorted(map(schema.get_field_index, columns.roots))
        data.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted)
        reader = opener(data, options=options)
        for batch, span, before in _indexed(reader, part) if is_file else _streamed(reader, data):
            yield from columns.records(batch, part.file, span, before)


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, pa.DataType]:
    with open_seekable(file) as data, parsing(file, "Arrow IPC"):
        opener = pa.ipc.open_file if data.read(6) == b"ARROW1" else pa.ipc.open_stream
        data.seek(0)
        return types_in(opener(data).schema)


Batches = Iterator[tuple[pa.RecordBatch, tuple[int, int], Callable[[], int] | None]]


def _indexed(reader: pa.ipc.RecordBatchFileReader, part: Part) -> Batches:
    size, count = part.file.size, reader.num_record_batches
    length = cache(lambda index: reader.get_batch(index).num_rows)

    def rows_before(index: int) -> int:
        return sum(map(length, range(index)))

    for index in range(count):
        if part.start <= (start := size * index // count) < part.stop:
            span = start, size * (index + 1) // count
            yield reader.get_batch(index), span, partial(rows_before, index)


def _streamed(reader: pa.ipc.RecordBatchStreamReader, data: IO[bytes]) -> Batches:
    position = data.tell()
    for batch in reader:
        yield batch, (position, position := data.tell()), None
    # Arrow takes the end of the file for the end of the stream, and ignores what follows one.
    if data.tell() == position:
        raise ValueError("it has no end-of-stream marker")
    if data.read(1):
        raise ValueError("more data follows its end-of-stream marker")
