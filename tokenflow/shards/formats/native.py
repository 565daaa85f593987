"""Arrays that NumPy opens: the tokens, and where each document begins."""

import io
import struct

import numpy as np

from tokenflow.ragged import Array
from tokenflow.shards.formats.base import Contents, Format, MaskFile
from tokenflow.storage.arrow import to_numpy

HEADER_SIZE = 128  # always, so that a header can be filled in once the count is known
MASK_SUFFIX = ".mask.npy"


def npy_header(dtype: str, *shape: int) -> bytes:
    fields = f"{{'descr': '{np.dtype(dtype).str}', 'fortran_order': False, 'shape': {shape}}}"
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", HEADER_SIZE - 10)
    return (start + fields.encode()).ljust(HEADER_SIZE - 1) + b"\n"


def _header(dtype: str, count: int, row_length: int | None) -> bytes:
    shape = (count // row_length, row_length) if row_length else (count,)
    return npy_header(dtype, *shape)


def _as_npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _padding(shard: Contents) -> bytes | None:
    """How many pad tokens end each row."""
    if not shard.row_length:
        return None
    padding = np.zeros(shard.tokens // shard.row_length, "<i8")
    bounds, done = shard.bounds, 0
    for batch in shard.index.to_batches():
        ends = to_numpy(batch["start"]) + to_numpy(batch["length"])
        gaps = bounds[done + 1 : done + 1 + len(batch)] - ends
        padding[ends[gaps > 0] // shard.row_length] = gaps[gaps > 0]
        done += len(batch)
    return _as_npy(padding)


FORMAT = Format(
    "{split}-{number:05}",
    ".tokens.npy",
    lambda ids, count, row_length: _header(ids.dtype, count, row_length),
    beside={".offsets.npy": lambda shard: _as_npy(shard.bounds), ".padding.npy": _padding},
    mask_file=MaskFile(MASK_SUFFIX, _header),
    holds=("text", "chats", "pairs"),
    shard_tokens=None,
)
