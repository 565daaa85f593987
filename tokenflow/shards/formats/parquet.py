"""Parquet, for TRL, axolotl and whatever else loads it with `datasets`."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.formats.base import Create
from tokenflow.shards.formats.columns import Labelled
from tokenflow.shards.formats.tables import OpenTable, TableFormat
from tokenflow.shards.manifest import Shard

_BOUNDS = b"tokenflow.groups"  # in the footer


class Parquet(TableFormat):
    def write_table(
        self, create: Create, schema: pa.Schema, groups: Iterable[pa.RecordBatch], bounds: Array
    ) -> None:
        with pq.ParquetWriter(
            create(self.suffix),
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        ) as writer:
            for group in groups:
                writer.write_batch(group, row_group_size=len(group))
            writer.add_key_value_metadata({_BOUNDS: json.dumps(bounds.tolist())})

    def open_table(self, folder: str, shard: Shard) -> OpenTable:
        location = storage.join(folder, shard.data.path)
        with storage.open_binary(location) as file:
            footer = pq.read_metadata(file)

        def read(number: int, names: Sequence[str]) -> pa.Table:
            with storage.open_binary(location) as file:  # a reader may hold thousands of shards
                table = pq.ParquetFile(
                    file, metadata=footer, pre_buffer=False, page_checksum_verification=True
                )
                return table.read_row_group(number, names, use_threads=False)

        return OpenTable(np.array(json.loads((footer.metadata or {})[_BOUNDS]), np.int64), read)


# With a folder for each split, `load_dataset` finds both and takes nothing else for data.
FORMAT = Parquet("{split}/part-{number:05}", ".parquet", columns=Labelled(pair_ids="ids"))
