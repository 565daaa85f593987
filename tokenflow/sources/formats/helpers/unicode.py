"""Between bytes, Python's strings and Arrow's."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.kernels import records
from tokenflow.ragged import Array, Ragged, read_only

if TYPE_CHECKING:
    import pyarrow as pa

NOT_UTF8 = "the text is not UTF-8. Name the file's encoding, as in --encoding windows-1252."


def utf8(text: str, noted: Counter[str]) -> bytes:
    """Half of a surrogate pair has no UTF-8, and becomes U+FFFD."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        noted["lone_surrogate"] += 1
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def invalid_utf8(data: Array, offsets: Array) -> Array:
    """Which rows of padded data are not UTF-8."""
    invalid = np.empty(len(offsets) - 1, np.bool_)
    records.mark_invalid_utf8(read_only(data), read_only(offsets), invalid)
    return invalid


def binaries(rows: Ragged, null: Array | None = None) -> pa.Array:
    """Made by hand, since `pa.array` imports pandas."""
    import pyarrow as pa

    valid = None if null is None else pa.py_buffer(np.packbits(~null, bitorder="little"))
    buffers = [valid, pa.py_buffer(rows.offsets), pa.py_buffer(rows.values)]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)


def strings(rows: Ragged, null: Array | None = None) -> pa.Array:
    """For labels, which only name or sort documents: bytes that are not UTF-8 are spelled out."""
    import pyarrow as pa

    array = binaries(rows, null).view(pa.large_string())
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        spelled = (row.decode(errors="backslashreplace").encode() for row in rows.to_bytes())
        return strings(Ragged.from_bytes(spelled), null)
    return array


def null_strings(count: int) -> pa.Array:
    import pyarrow as pa

    return pa.nulls(count, pa.large_string())
