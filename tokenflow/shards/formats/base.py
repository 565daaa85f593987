"""What a trainer's reader expects: names, the file of tokens, and the files beside it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Protocol

import numpy as np
import pyarrow as pa

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.manifest import IdLayout, Manifest, Shard, damaged
from tokenflow.storage.arrow import mapped, to_numpy

Block = Mapping[str, Array]  # consecutive tokens, as an array for each column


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
        return np.append(to_numpy(self.index["start"]).clip(0), self.tokens).astype("<i8")


class Sliceable(Protocol):
    def __getitem__(self, tokens: slice, /) -> Array: ...


@dataclass(frozen=True)
class FlatFile:
    """An array that follows a header. Each slice is read when it is asked for."""

    location: str
    dtype: str
    header_size: int

    def __getitem__(self, tokens: slice) -> Array:
        width, count = np.dtype(self.dtype).itemsize, tokens.stop - tokens.start
        offset = self.header_size + tokens.start * width
        data = storage.read_range(self.location, offset, count * width)
        return np.frombuffer(data, self.dtype, count)


@dataclass(frozen=True)
class Format:
    """A header, then the ids end to end. A format that differs overrides `write` and `read`."""

    stem: str
    suffix: str
    header: Callable[[IdLayout, int, int | None], bytes] = lambda ids, count, row_length: b""
    # By suffix. Each gives a file's bytes, or None where the shard needs no such file.
    beside: Mapping[str, Callable[[Contents], bytes | None]] = field(default_factory=dict)
    # By name, once in each folder of shards.
    in_folder: Mapping[str, Callable[[IdLayout], bytes]] = field(default_factory=dict)
    wide_dtype: str | None = "uint32"
    narrow_limit: int = 2**16  # the largest vocabulary that goes in uint16
    shard_tokens: int | None = 10**9  # None: a piece is in this format, and can serve as a shard
    min_shard_tokens: int = 1
    max_shard_tokens: int = 2**63
    cuts_documents: bool = False
    marks_starts: bool = False
    reads_rows: bool = True
    names_tokenizer: bool = False  # for `AutoTokenizer` to load
    without_val: str | None = None  # a warning, if its trainer needs a validation split

    @property
    def is_one_file(self) -> bool:
        return "{number" not in self.stem

    def write(self, file: IO[bytes], shard: Contents, blocks: Iterable[Block]) -> None:
        file.write(self.header(shard.ids, shard.tokens, shard.row_length))
        file.writelines(block["ids"].data for block in blocks)

    def read(self, location: str, shard: Shard, manifest: Manifest) -> Sliceable:
        """Open a shard's ids, to be sliced like one array."""
        ids = manifest.ids
        header = self.header(ids, shard.tokens, manifest.settings.sequence_length)
        if header and storage.read_range(location, 0, len(header)) != header:
            raise damaged(location, "has the wrong header")
        if len(header) + shard.tokens * ids.width != shard.data.size:
            raise damaged(location, f"does not hold {shard.tokens:,} tokens")
        if storage.is_remote(location):
            return FlatFile(location, ids.dtype, len(header))
        return np.frombuffer(mapped(location), ids.dtype, shard.tokens, len(header))
