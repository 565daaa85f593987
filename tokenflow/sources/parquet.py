"""Parquet."""

from collections.abc import Iterator, Sequence

import pyarrow.parquet as pq

from tokenflow import storage
from tokenflow.settings import Reading
from tokenflow.sources.columns import check, to_records
from tokenflow.sources.part import File, Part, Records


def holds_counts(file: File) -> bool:
    with storage.open_binary(file.path) as stored:
        return b"tokenflow.counts" in (pq.read_schema(stored).metadata or {})


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    with storage.open_binary(part.file.path) as stored:
        table = pq.ParquetFile(stored, buffer_size=1 << 20, pre_buffer=False)
        names = [reading.text_column, *columns]
        check(part.file, table.schema_arrow, names)
        count = table.num_row_groups
        for group in range(count):
            if part.start <= (position := part.file.size * group // count) < part.stop:
                for batch in table.iter_batches(512, [group], names, use_threads=False):
                    yield to_records(batch, reading.text_column, columns, position)
