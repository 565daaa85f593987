"""llm.c: a header of 1,024 bytes, and a marker before each document."""

import struct

from tokenflow.shards.formats.base import Format
from tokenflow.shards.manifest import IdLayout


def _header(ids: IdLayout, count: int, row_length: int | None) -> bytes:
    magic, version = (20240520, 1) if ids.width == 2 else (20240801, 7)
    return struct.pack("<3i", magic, version, count).ljust(1024, b"\0")


FORMAT = Format(
    "tokens_{split}_{number:06}",
    ".bin",
    _header,
    shard_tokens=10**8,
    min_shard_tokens=2**20 + 1,  # one step of eight processes, each with 128 rows of 1,024
    max_shard_tokens=2**31 - 1,
    cuts_documents=True,
    marks_starts=True,
)
