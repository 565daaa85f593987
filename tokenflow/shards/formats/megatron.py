"""Megatron-LM: bare ids, with an index of its own beside them.

GPT-NeoX takes labels as a second such pair of files.
"""

import struct

import numpy as np

from tokenflow.errors import DataError
from tokenflow.ragged import Array, offsets_of
from tokenflow.shards.formats.base import Contents, Format, MaskFile


def megatron_index(lengths: Array, width: int) -> bytes:
    count = len(lengths)
    if lengths.max(initial=0) >= 2**31:
        raise DataError(
            f"A document of {lengths.max():,} tokens is too long for Megatron. Split it."
        )
    return b"".join(
        [
            b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8 if width == 2 else 4, count, count + 1),
            lengths.astype("<i4").tobytes(),
            (offsets_of(lengths)[:-1] * width).astype("<i8").tobytes(),
            np.arange(count + 1, dtype="<i8").tobytes(),
        ]
    )


def _label_index(shard: Contents) -> bytes | None:
    return megatron_index(np.diff(shard.bounds), 4) if shard.ids.masks else None


FORMAT = Format(
    "{split}-{number:05}",
    ".bin",
    beside={
        ".idx": lambda shard: megatron_index(np.diff(shard.bounds), shard.ids.width),
        ".label.idx": _label_index,
    },
    mask_file=MaskFile(".label.bin", as_labels=True),
    holds=("text", "chats"),
    wide_dtype="int32",
    narrow_limit=65_499,  # where Megatron's own writer switches
    shard_tokens=4 * 10**9,
    reads_rows=False,
)
