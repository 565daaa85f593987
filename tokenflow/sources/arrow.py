"""Arrow IPC."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tokenflow import storage
from tokenflow.settings import Reading
from tokenflow.sources.columns import to_records
from tokenflow.sources.part import Part, Records


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    if not part.start:
        with storage.open_binary(part.file.path) as stored:
            for batch in pa.ipc.open_stream(stored):
                yield to_records(batch, reading.text_column, columns, stored.tell())
