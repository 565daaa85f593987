"""Rows of unequal length in two flat arrays: documents, chunks and token ids all travel so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import prod
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tokenflow import spill

if TYPE_CHECKING:
    import pyarrow as pa

Array = NDArray[Any]


class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. The first offset need not be zero."""

    __slots__ = ("offsets", "values")

    def __init__(self, values: Array, offsets: ArrayLike) -> None:
        self.values = read_only(values)
        self.offsets = read_only(offsets, np.int64)

    @classmethod
    def from_lengths(cls, values: Array, lengths: ArrayLike) -> Ragged:
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_bytes(cls, rows: Iterable[bytes]) -> Ragged:
        rows = list(rows)
        return cls.from_lengths(np.frombuffer(b"".join(rows), np.uint8), list(map(len, rows)))

    @classmethod
    def from_lists(cls, rows: Iterable[Sequence[int]], dtype: DTypeLike = np.uint32) -> Ragged:
        rows = list(rows)
        values = np.fromiter(chain.from_iterable(rows), dtype)
        return cls.from_lengths(values, list(map(len, rows)))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> Ragged:
        """View a string or binary array without nulls, copying none of its text."""
        import pyarrow as pa

        array = array.cast(pa.large_binary())
        if not len(array):
            return cls.from_bytes([])
        _, offsets, values = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        return cls(np.frombuffer(values or b"", np.uint8), bounds)

    @classmethod
    def concatenate(cls, pieces: Sequence[Ragged]) -> Ragged:
        """The rows of one or more pieces, in order."""
        if len(pieces) == 1:
            return pieces[0]
        values = spill.concatenate([piece.flat for piece in pieces])
        return cls.from_lengths(values, np.concatenate([piece.lengths for piece in pieces]))

    @property
    def flat(self) -> Array:
        """Every row's values, end to end."""
        return self.values[self.offsets.item(0) : self.offsets.item(-1)]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: ArrayLike) -> Ragged:
        """A copy of the given rows, by number, in the order given."""
        from tokenflow.kernels.rows import gather

        chosen = read_only(rows, np.int64)
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < len(self):
            raise IndexError("row number out of range")
        offsets = np.empty(len(chosen) + 1, np.int64)
        offsets[0], room = 0, 16 * len(chosen)  # untouched memory is free, and a second pass is not
        while True:
            values = spill.empty(room, self.values.dtype, self.values)
            gather(self.values, self.offsets, chosen, values, offsets)
            if offsets[-1] <= room:
                if values.flags.owndata:
                    values.resize(offsets[-1], refcheck=False)
                return Ragged(values[: offsets[-1]], offsets)
            room = offsets[-1]

    def grouped(self, pieces: Ragged, wholes: Ragged) -> Ragged:
        """Given a row for each piece into which `wholes` were cut, join those of each whole."""
        return Ragged(self.values, self.offsets[np.searchsorted(pieces.offsets, wholes.offsets)])

    def batches(self, size: int) -> Iterator[Ragged]:
        """Consecutive views of whole rows, each of about `size` values or one longer row."""
        start = 0
        while start < len(self):
            stop = int(np.searchsorted(self.offsets, self.offsets[start] + max(size, 1)))
            yield self[start:stop]
            start = stop

    def to_bytes(self) -> list[bytes]:
        data = self.flat.tobytes()
        return [data[a:b] for a, b in pairwise((self.offsets - self.offsets[0]).tolist())]

    def to_arrow(self) -> pa.Array:
        """View rows of bytes as a large binary array."""
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> Ragged: ...
    def __getitem__(self, index: int | slice) -> Array | Ragged:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.values[self.offsets[rows] : self.offsets[rows + 1]]
        if rows.step != 1:
            return self.take(rows)
        return Ragged(self.values, self.offsets[rows.start : rows.start + len(rows) + 1])

    def __iter__(self) -> Iterator[Array]:
        return (self.values[a:b] for a, b in pairwise(self.offsets.tolist()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self.flat, self.offsets - self.offsets[0])

    def __repr__(self) -> str:
        return f"<Ragged: {len(self):,} rows, {len(self.flat):,} {self.values.dtype} values>"


def offsets_of(lengths: ArrayLike) -> Array:
    """Where rows of these lengths start when laid end to end, and where the last one ends."""
    sizes = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A contiguous, read-only view. Numba would compile a second kernel for any other kind."""
    array = np.ascontiguousarray(values, dtype)
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def with_room(array: Array, size: int, used: int) -> Array:
    """`array` if it holds `size` items, else a larger one that starts with its first `used`."""
    if len(array) >= size:
        return array
    rows, shape = max(size, 2 * len(array)), array.shape[1:]
    larger = spill.zeros(rows * prod(shape), array.dtype, array).reshape(rows, *shape)
    larger[:used] = array[:used]
    return larger
