"""What `datasets` writes in `save_to_disk`: Arrow streams, and lists of them in JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.formats.base import Create, file_beside
from tokenflow.shards.formats.columns import Labelled
from tokenflow.shards.formats.tables import OpenTable, TableFormat
from tokenflow.shards.manifest import IdLayout, Shard, check_content

_PLACES = ".batches"  # a stream has no footer, so this tells each batch's first token and byte
_END = b"\xff\xff\xff\xff\0\0\0\0"


class Streams(TableFormat):
    def write_table(
        self, create: Create, schema: pa.Schema, groups: Iterable[pa.RecordBatch], bounds: Array
    ) -> None:
        file = create(self.suffix)
        sizes = [file.write(schema.serialize()), *(file.write(own.serialize()) for own in groups)]
        file.write(_END)
        create(_PLACES).write(np.array([bounds, np.cumsum(sizes)], "<i8").tobytes())

    def open_table(self, folder: str, shard: Shard) -> OpenTable:
        location = storage.join(folder, shard.data.path)
        stored = file_beside(folder, shard, _PLACES)
        check_content(folder, stored)
        places = storage.read(storage.join(folder, stored.path))
        bounds, offsets = np.frombuffer(places, "<i8").reshape(2, -1)
        schema = pa.ipc.read_schema(pa.py_buffer(storage.read_range(location, 0, int(offsets[0]))))

        def read(number: int, names: Sequence[str]) -> pa.RecordBatch:
            start, stop = offsets[number : number + 2].tolist()
            data = storage.read_range(location, start, stop - start)
            return pa.ipc.read_record_batch(pa.py_buffer(data), schema)

        return OpenTable(bounds, read)


def _listings(ids: IdLayout, shards: Sequence[Shard]) -> Mapping[str, bytes]:
    splits: dict[str, list[Shard]] = {}
    for shard in sorted(shards, key=lambda shard: shard.split):
        splits.setdefault(PurePosixPath(shard.data.path).parent.name, []).append(shard)
    files: dict[str, Any] = {"dataset_dict.json": {"splits": list(splits)}}
    for name, own in splits.items():
        files[f"{name}/dataset_info.json"] = {}  # the features follow from the schema
        files[f"{name}/state.json"] = {
            "_data_files": [{"filename": PurePosixPath(shard.data.path).name} for shard in own],
            # `map` names its caches after this, so it must change with the content.
            "_fingerprint": xxhash.xxh3_64_hexdigest(
                "".join(s.data.checksum for s in own).encode()
            ),
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": name,
        }
    return {name: json.dumps(content, indent=1).encode() + b"\n" for name, content in files.items()}


FORMAT = Streams(
    "{split}/data-{number:05}",
    ".arrow",
    in_folder=_listings,
    columns=Labelled("input_ids", ("images", "videos", "audios")),  # as LlamaFactory wants pairs
)
