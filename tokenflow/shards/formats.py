"""What each trainer's reader expects: names, a header before the tokens, and files beside them."""

import csv
import gzip
import io
import pickle
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tokenflow.errors import DataError
from tokenflow.ragged import Array, offsets_of
from tokenflow.shards.manifest import IdLayout
from tokenflow.storage.arrow import to_numpy


@dataclass(frozen=True)
class Contents:
    """What the files beside a shard are made from."""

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


def _no_header(ids: IdLayout, count: int, row_length: int | None) -> bytes:
    return b""


@dataclass(frozen=True)
class Format:
    stem: str
    suffix: str
    header: Callable[[IdLayout, int, int | None], bytes] = _no_header
    # By suffix. Each gives a file's bytes, or None where the shard needs no such file.
    beside: Mapping[str, Callable[[Contents], bytes | None]] = field(default_factory=dict)
    # By name, once in each folder of shards.
    in_folder: Mapping[str, Callable[[IdLayout], bytes]] = field(default_factory=dict)
    wide_dtype: str | None = "uint32"
    narrow_limit: int = 2**16  # the largest vocabulary that goes in uint16
    shard_tokens: int | None = 10**9  # None: a shard for each piece, which saves a copy
    min_shard_tokens: int = 1
    max_shard_tokens: int = 2**63
    cuts_documents: bool = False
    marks_starts: bool = False
    reads_rows: bool = True
    names_tokenizer: bool = False  # for `AutoTokenizer` to load

    @property
    def is_one_file(self) -> bool:
        return "{number" not in self.stem


def _npy_header(ids: IdLayout, count: int, row_length: int | None) -> bytes:
    """Always 128 bytes, so that it can be filled in once the count is known."""
    shape = (count // row_length, row_length) if row_length else (count,)
    fields = f"{{'descr': '<u{ids.width}', 'fortran_order': False, 'shape': {shape}}}"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + fields.ljust(117).encode() + b"\n"


def _as_npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _native_padding(shard: Contents) -> bytes | None:
    """How many pad tokens end each row."""
    if not shard.row_length:
        return None
    ends = to_numpy(shard.index["start"]) + to_numpy(shard.index["length"])
    gaps = shard.bounds[1:] - ends
    padding = np.zeros(shard.tokens // shard.row_length, "<i8")
    padding[ends[gaps > 0] // shard.row_length] = gaps[gaps > 0]
    return _as_npy(padding)


def _llmc_header(ids: IdLayout, count: int, row_length: int | None) -> bytes:
    magic, version = (20240520, 1) if ids.width == 2 else (20240801, 7)
    return struct.pack("<3i", magic, version, count).ljust(1024, b"\0")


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


def _datatrove_metadata(shard: Contents) -> bytes:
    power = min((len(str(shard.tokens)) - 1) // 3, 4)
    readable = f"{shard.tokens / 1000**power:#.3g}".rstrip(".")
    unit = ("", "k", "M", "G", "T")[power]
    text = f"{shard.tokenizer_name}|{shard.ids.width}\n{shard.tokens}\n{readable} {unit}T"
    return text.encode(errors="surrogateescape")


def _olmo_documents(shard: Contents) -> bytes:
    packed = io.BytesIO()
    bounds, at = shard.bounds, 0
    with (
        gzip.GzipFile("", "wb", 1, packed, mtime=0) as compressed,
        io.TextIOWrapper(compressed, "utf-8", "backslashreplace", newline="") as text,
    ):
        for batch in shard.index.to_batches(1 << 16):
            rows = batch["row"].to_pylist()
            names = [shard.file_names[file] if file >= 0 else "" for file in batch["file"].tolist()]
            # The reader takes every line for a record, quoted or not.
            ids = [" ".join((name or "").splitlines()) for name in batch["id"].to_pylist()]
            starts, ends = bounds[at:][: len(rows)].tolist(), bounds[at + 1 :][: len(rows)].tolist()
            csv.writer(text).writerows(zip(starts, ends, ids, names, rows, strict=True))
            at += len(rows)
    return packed.getvalue()


FORMATS = {
    "native": Format(
        "{split}-{number:05}",
        ".tokens.npy",
        _npy_header,
        {".offsets.npy": lambda shard: _as_npy(shard.bounds), ".padding.npy": _native_padding},
        shard_tokens=None,
    ),
    "nanogpt": Format(
        "{split}",
        ".bin",
        in_folder={"meta.pkl": lambda ids: pickle.dumps({"vocab_size": ids.vocab_size}, 2)},
        wide_dtype=None,
        shard_tokens=2**62,
        cuts_documents=True,
        reads_rows=False,
    ),
    "llmc": Format(
        "tokens_{split}_{number:06}",
        ".bin",
        _llmc_header,
        shard_tokens=10**8,
        min_shard_tokens=2**20 + 1,  # one step of eight processes, each with 128 rows of 1,024
        max_shard_tokens=2**31 - 1,
        cuts_documents=True,
        marks_starts=True,
    ),
    "megatron": Format(
        "{split}-{number:05}",
        ".bin",
        beside={".idx": lambda shard: megatron_index(np.diff(shard.bounds), shard.ids.width)},
        wide_dtype="int32",
        narrow_limit=65_499,  # where Megatron's own writer switches
        shard_tokens=4 * 10**9,
        reads_rows=False,
    ),
    # Its reader takes every shard under a folder, so each split needs its own.
    "datatrove": Format(
        "{split}/{number:05}",
        ".ds",
        beside={
            ".ds.index": lambda shard: shard.bounds[1:].astype("<u8").tobytes(),
            ".ds.metadata": _datatrove_metadata,
        },
        names_tokenizer=True,
    ),
    "olmo": Format("{split}/part-{number:05}", ".npy", beside={".csv.gz": _olmo_documents}),
}
NATIVE = FORMATS["native"]
