"""Plain text: one document to a file, or documents between separators."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tokenflow.kernels import records
from tokenflow.ragged import Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources.blocks import blocks, invalid_utf8
from tokenflow.sources.part import Part, Records
from tokenflow.sources.streams import open_text


def read(part: Part, reading: Reading, columns: Sequence[str]) -> Iterator[Records]:
    separator = (reading.separator or "").encode(errors="surrogateescape")
    with open_text(part.file, reading.encoding) as stream:
        for block in blocks(stream, part, separator, reading.max_record_size):
            offsets = offsets_of(block.ends - block.starts)
            records.close_gaps(block.data, block.starts, offsets)
            yield Records(
                Ragged(block.data, offsets),
                stream.stored.tell(),
                {name: pa.nulls(len(block.starts), pa.large_string()) for name in columns},
                noted=Counter(invalid_utf8=int(invalid_utf8(block.data, offsets).sum())),
            )
