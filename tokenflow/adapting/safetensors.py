"""The safetensors format, read and written a block at a time. Its library needs torch for bf16."""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tokenflow import storage
from tokenflow.interchange.common import Json, checked, reading
from tokenflow.ragged import Array

FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}  # NumPy has no bf16
_MOST_HEADER_BYTES = 100_000_000  # the format's own limit
_METADATA = "__metadata__"
_BLOCK = 1 << 23


@dataclass(frozen=True)
class Tensor:
    location: str
    dtype: str
    shape: tuple[int, ...]
    start: int  # in the file, in bytes
    size: int

    def blocks(self, unit: int = 1) -> Iterator[bytes]:
        """Its bytes, each time a multiple of `unit`."""
        step = unit * max(1, _BLOCK // unit)
        for at in range(0, self.size, step):
            yield storage.read_range(self.location, self.start + at, min(step, self.size - at))

    def rows(self) -> Iterator[Array]:
        """A few at a time, as they are stored."""
        for block in self.blocks(self.size // self.shape[0]):
            yield np.frombuffer(block, FLOATS[self.dtype]).reshape(-1, math.prod(self.shape[1:]))

    def as_floats(self, stored: Array) -> Array:
        return (stored.astype("<u4") << 16).view("<f4") if self.dtype == "BF16" else stored

    def as_stored(self, floats: Array) -> Array:
        if self.dtype != "BF16":
            return floats.astype(FLOATS[self.dtype])
        bits = floats.astype("<f4").view("<u4")
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2")  # to the nearest even


def read_header(location: str) -> tuple[dict[str, Tensor], Json | None]:
    """The tensors in the order in which they lie, and the file's metadata."""
    with reading(location):
        first = 8 + int.from_bytes(start := storage.read_range(location, 0, 8), "little")
        if start == b"version ":
            raise ValueError("it is a Git LFS pointer, which `git lfs pull` replaces")
        if not 8 < first <= min(_MOST_HEADER_BYTES, size := storage.size(location)):
            raise ValueError("it does not begin as a safetensors file")
        header = json.loads(storage.read_range(location, 8, first - 8))
        metadata, tensors, at = header.pop(_METADATA, None), {}, first
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            begin, end = checked(tuple[int, int], entry["data_offsets"])
            dtype, shape = entry["dtype"], checked(tuple[int, ...], entry["shape"])
            width = np.dtype(FLOATS.get(dtype, "V0")).itemsize
            if first + begin != at or (width and math.prod(shape) * width != end - begin):
                raise ValueError(f"{name} does not lie where its shape says")
            tensors[name], at = Tensor(location, dtype, shape, at, end - begin), first + end
        if at != size:
            raise ValueError(f"it has {size:,} bytes where its header says {at:,}")
        return tensors, metadata


def write(
    location: str, tensors: Mapping[str, Tensor], metadata: Json | None, data: Iterable[bytes]
) -> None:
    header, at = {_METADATA: metadata} if metadata else {}, 0
    for name, tensor in tensors.items():
        offsets = at, at + tensor.size
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
        at += tensor.size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with storage.creating(location) as draft, draft.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(data)
