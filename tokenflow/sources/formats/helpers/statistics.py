"""The bounds that a Parquet footer states for the columns of a row group."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenflow.ragged import Ragged
from tokenflow.rules.bounds import Bounds
from tokenflow.sources.formats.helpers.columns import Path, is_text
from tokenflow.storage.arrow import to_arrow


def bounds_in(table: pq.ParquetFile, index: int, paths: Mapping[str, Path]) -> dict[str, Bounds]:
    """Of those of these columns that have statistics."""
    leaves = {tuple(path): number for number, path in enumerate(table.reader.column_paths)}
    found = {}
    for name, path in paths.items():
        if path not in leaves:  # a list or a struct
            continue
        # Asked about a damaged column, pyarrow aborts the process. Reading it first raises instead.
        first = next(table.reader.iter_batches(1, [index], [leaves[path]], use_threads=False))
        kind = first.column(0).type
        for step in path[1:]:
            kind = kind[step].type if pa.types.is_struct(kind) else kind
        stated = table.metadata.row_group(index).column(leaves[path]).statistics
        if stated is not None and stated.has_null_count and not pa.types.is_nested(kind):
            ends = _ends(stated, kind) if stated.has_min_max else None
            found[name] = Bounds(ends, stated.null_count)
    return found


def _ends(stated: pq.Statistics, kind: pa.DataType) -> pa.Array | None:
    """None for floats: NaN counts as a null here, and statistics leave it out."""
    ends = [stated.min_raw, stated.max_raw]
    if is_text(kind) and stated.physical_type == "BYTE_ARRAY":
        if all(end.decode(errors="replace").encode() == end for end in ends):  # else cut short
            return Ragged.from_bytes(ends).to_arrow().view(pa.large_string())
    elif pa.types.is_boolean(kind):
        return to_arrow(np.array(ends, np.uint8)).cast(kind)
    elif pa.types.is_integer(kind) or pa.types.is_date32(kind) or pa.types.is_timestamp(kind):
        return to_arrow(np.array(ends, np.int64).astype(f"i{kind.byte_width}")).view(kind)
    return None
