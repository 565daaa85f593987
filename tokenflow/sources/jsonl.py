"""JSON Lines."""

import json
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tokenflow.ragged import Ragged
from tokenflow.settings import Reading
from tokenflow.sources.blocks import blocks
from tokenflow.sources.part import Part, Records
from tokenflow.sources.streams import open_text


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    with open_text(part.file, reading.encoding) as stream:
        for block in blocks(stream, part, b"\n", reading.max_record_size):
            lines = (
                block.data[a:b].tobytes() for a, b in zip(block.starts, block.ends, strict=True)
            )
            rows = [json.loads(line) for line in lines if line.strip()]
            texts = [row[reading.text_column] for row in rows]
            yield Records(
                Ragged.from_bytes((text or "").encode() for text in texts),
                stream.stored.tell(),
                {
                    c: pa.array([str(row.get(c)) for row in rows], pa.large_string())
                    for c in columns
                },
                nulls=texts.count(None),
            )
