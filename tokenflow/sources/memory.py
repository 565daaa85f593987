"""Documents held in memory. They are staged as files, which any runner's workers can read."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from tokenflow import storage
from tokenflow.settings import Reading
from tokenflow.sources.part import File


class Text:
    """Literal documents. A plain `str` input is always a location."""

    def __init__(self, *documents: str | bytes) -> None:
        self.documents = documents

    def __iter__(self) -> Iterator[str | bytes]:
        return iter(self.documents)


def stage(documents: Iterable[str | bytes], reading: Reading, scratch: str) -> list[File]:
    table = pa.table({reading.text_column: pa.array(list(documents), pa.large_binary())})
    path = storage.join(scratch, "staged")
    with storage.creating(path) as draft:
        with pa.ipc.new_stream(str(draft), table.schema) as writer:
            writer.write(table)
        stamp, size = storage.checksum(draft), draft.stat().st_size
    storage.move(path, f"{path}-{stamp}.arrow")
    return [File(f"{path}-{stamp}.arrow", f"<memory {stamp[:8]}>", "arrow", size, stamp)]
