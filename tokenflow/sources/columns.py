"""Finding columns by name, and turning Arrow batches into Records."""

from collections.abc import Sequence

import pyarrow as pa

from tokenflow.errors import DataError
from tokenflow.ragged import Ragged
from tokenflow.sources.part import File, Records


def check(file: File, schema: pa.Schema, names: Sequence[str]) -> None:
    for name in names:
        if name not in schema.names:
            raise DataError(
                f"{file.name} has no column {name!r}; it has {', '.join(schema.names)}. "
                "Name one with --text-column."
            )


def to_records(batch: pa.RecordBatch, text: str, others: Sequence[str], reached: int) -> Records:
    texts = batch[text]
    return Records(
        Ragged.from_arrow(texts.fill_null("") if texts.null_count else texts),
        reached,
        {name: batch[name].cast(pa.large_string()) for name in others},
        nulls=texts.null_count,
    )
