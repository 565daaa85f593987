"""What a trainer's reader expects: names, the file of tokens, and the files beside it."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Protocol

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.edition import changed
from tokenflow.shards.manifest import (
    FileRecord,
    IdLayout,
    Kind,
    Manifest,
    Shard,
    check_size,
    damaged,
)
from tokenflow.storage import buckets, pinned
from tokenflow.storage.arrow import mapped, to_numpy

IGNORED = -100  # the label of a token that is not trained

Block = Mapping[str, Array]  # consecutive tokens, as an array for each column
Create = Callable[[str], IO[bytes]]  # opens the shard's file that has this suffix


@dataclass(frozen=True)
class Contents:
    """All that is known of a shard before its tokens are written."""

    index: pa.Table
    tokens: int
    ids: IdLayout
    row_length: int | None
    tokenizer_name: str
    file_names: Sequence[str]

    @property
    def bounds(self) -> Array:
        """Where each document, or the rest of one, begins; and where the shard ends."""
        starts = map(to_numpy, self.index["start"].chunks)  # a shard may have millions: copy once
        bounds = np.concatenate([*starts, [self.tokens]], dtype="<i8")
        return bounds.clip(0, out=bounds)


class Sliceable(Protocol):
    def __getitem__(self, tokens: slice, /) -> Array: ...


class FlatFile:
    """An array that follows a header in a bucket. Each slice is read from the same version."""

    def __init__(self, location: str, dtype: str, header_size: int) -> None:
        self.location, self.dtype, self.header_size = location, dtype, header_size
        self._version = pinned.version_of(location)
        self._opened: dict[tuple[int, int], pinned.Patient] = {}  # by process and thread

    def __getitem__(self, tokens: slice) -> Array:
        width, count = np.dtype(self.dtype).itemsize, tokens.stop - tokens.start
        offset = self.header_size + tokens.start * width
        if (user := (os.getpid(), threading.get_ident())) not in self._opened:
            error = partial(changed, self.location)
            self._opened[user] = buckets.ask(
                self.location, lambda _: pinned.Patient(self.location, error, self._version)
            )
        data = self._opened[user].fetch(offset, offset + count * width)
        return np.frombuffer(data, self.dtype, count)


@dataclass(frozen=True)
class MaskFile:
    """A file beside the ids: a header, then a value for each token."""

    suffix: str
    header: Callable[..., bytes] = lambda dtype, count, row_length: b""
    as_labels: bool = False  # the id where it is trained, else IGNORED; or else 1 and 0

    @property
    def dtype(self) -> str:
        return "int32" if self.as_labels else "uint8"


@dataclass(frozen=True)
class _Trained:
    labels: Sliceable

    def __getitem__(self, tokens: slice) -> Array:
        return (self.labels[tokens] != IGNORED).view(np.uint8)


def labels_of(block: Block) -> Array:
    return np.where(block["mask"], block["ids"].astype(np.int32, copy=False), np.int32(IGNORED))


@dataclass(frozen=True)
class Format:
    """A header, then the ids end to end. A format that differs overrides the methods."""

    stem: str
    suffix: str
    header: Callable[[IdLayout, int, int | None], bytes] = lambda ids, count, row_length: b""
    # By suffix. Each gives a file's bytes, or None where the shard needs no such file.
    beside: Mapping[str, Callable[[Contents], bytes | None]] = field(default_factory=dict)
    # The files that a folder has once, by name, given all of its shards.
    in_folder: Callable[[IdLayout, Sequence[Shard]], Mapping[str, bytes]] = lambda ids, shards: {}
    val_name: str = "val"  # in a stem
    mask_file: MaskFile | None = None
    holds: tuple[Kind, ...] = ("text",)
    wide_dtype: str | None = "uint32"
    narrow_limit: int = 2**16  # the largest vocabulary that goes in uint16
    shard_tokens: int | None = 10**9  # None: a piece is in this format, and can serve as a shard
    min_shard_tokens: int = 1
    max_shard_tokens: int = 2**63
    cuts_documents: bool = False
    marks_starts: bool = False
    reads_rows: bool = True
    names_tokenizer: bool = False  # for `AutoTokenizer` to load
    names_inputs: bool = False  # whether it needs `Contents.file_names`
    without_val: str | None = None  # a warning, if its trainer needs a validation split

    @property
    def is_one_file(self) -> bool:
        return "{number" not in self.stem

    def write(self, create: Create, shard: Contents, blocks: Iterable[Block]) -> None:
        file, masks = create(self.suffix), self.mask_file if shard.ids.masks else None
        file.write(self.header(shard.ids, shard.tokens, shard.row_length))
        if masks:
            mask_file = create(masks.suffix)
            mask_file.write(masks.header(masks.dtype, shard.tokens, shard.row_length))
        for block in blocks:
            file.write(block["ids"].data)
            if masks:
                mask_file.write((labels_of(block) if masks.as_labels else block["mask"]).data)

    def read(self, folder: str, shard: Shard, manifest: Manifest) -> Sliceable:
        """Open a shard's ids, to be sliced like one array."""
        header = self.header(manifest.ids, shard.tokens, manifest.settings.sequence_length)
        return _open_flat(folder, shard.data, header, manifest.dtype, shard.tokens)

    def read_mask(self, folder: str, shard: Shard, manifest: Manifest) -> Sliceable:
        """Open a shard's mask in the same way."""
        masks = self.mask_file
        assert masks
        header = masks.header(masks.dtype, shard.tokens, manifest.settings.sequence_length)
        stored = file_beside(folder, shard, masks.suffix)
        values = _open_flat(folder, stored, header, masks.dtype, shard.tokens)
        return _Trained(values) if masks.as_labels else values


def file_beside(folder: str, shard: Shard, suffix: str) -> FileRecord:
    for stored in shard.extras:
        if stored.path.endswith(suffix):
            check_size(folder, stored)
            return stored
    raise damaged(storage.join(folder, shard.data.path), f"has no {suffix} file in the manifest")


def _open_flat(folder: str, stored: FileRecord, header: bytes, dtype: str, count: int) -> Sliceable:
    location = storage.join(folder, stored.path)
    if header and storage.read_range(location, 0, len(header)) != header:
        raise damaged(location, "has the wrong header")
    if len(header) + count * np.dtype(dtype).itemsize != stored.size:
        raise damaged(location, f"does not hold {count:,} tokens")
    if storage.is_remote(location):
        return FlatFile(location, dtype, len(header))
    return np.frombuffer(mapped(location), dtype, count, len(header))
