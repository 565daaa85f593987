"""Cutting a Part of a stream into blocks of whole records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from tokenflow import spill
from tokenflow.console import readable_size
from tokenflow.errors import DataError
from tokenflow.kernels import records
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.sources.formats.helpers.streams import Stream
from tokenflow.sources.part import BATCH_BYTES, File, Part

_NO_END = 1 << 62


@dataclass(frozen=True)
class Block:
    """Record `i` is `data[starts[i]:ends[i]]`. `data` is padded, and its reader's to keep."""

    data: Array
    starts: Array
    ends: Array
    position: int  # of `data` in the stream
    alone: bool  # whether its one record is all of the stream


def blocks(stream: Stream, part: Part, separator: bytes, limit: int) -> Iterator[Block]:
    """The records that begin in a Part, or all of them in a stream that cannot be cut."""
    if part.start and not stream.plain:
        return
    start, stop = (part.start, part.stop) if stream.plain else (0, _NO_END)
    base = _seek_before(stream.data, start, separator)  # where in the stream `data` begins
    begin = 0 if base == 0 else -1  # where the unfinished record began, if that was seen
    reach = 2 * len(separator)  # a separator is longest with CRLF for each line feed
    rest, ended = np.empty(0, np.uint8), False
    while not ended and base < stop:
        data, size, until = rest, len(rest), 0
        step = max(min(BATCH_BYTES, stop - base), 2 * reach, 4096)
        while True:
            data, size, ended = _read_on(stream, data, size, step, limit)
            searched, until = until, size if ended else size - reach
            found = _separators(data, searched, until, size, separator)
            if ended or len(found) or begin < 0 or base < start:
                break
            if until > limit:
                raise too_large(part.file, limit)
            step = max(step, min(BATCH_BYTES, size))
        starts, ends = np.append(begin, found[:, 1]), np.append(found[:, 0], size)
        mine = (starts >= max(0, start - base)) & (starts < stop - base)
        last = int(starts[-1])
        keep_from = last if mine[-1] else max(last, until - 1)
        rest = data[keep_from:size].copy() if not ended else rest
        # The last record is not whole until the stream ends, and then is none if it is empty.
        mine[-1] &= ended and last < size
        if mine.any():
            if (ends - starts)[mine].max() > limit:
                raise too_large(part.file, limit)
            alone = ended and not base and not len(found)
            yield Block(data[: size + records.PADDING], starts[mine], ends[mine], base, alone)
        base, begin = base + keep_from, 0 if keep_from == last else -1


def block_of(rows: Sequence[bytes], gap: bytes = b"") -> Block:
    """Records that are in memory already, each followed by `gap`."""
    data = np.frombuffer(bytearray(gap).join([*rows, bytes(records.PADDING)]), np.uint8)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    starts = offsets_of(lengths + len(gap))[:-1]
    return Block(data, starts, starts + lengths, 0, False)


def whole(stream: Stream, limit: int) -> Ragged:
    """All of a stream as one row, whose values are padded."""
    file = stream.stored.file
    data, size, ended = np.empty(0, np.uint8), 0, False
    step = file.size + 1 if stream.plain else 1 << 16
    while not ended:
        if max(size, file.size * stream.plain) > limit:
            raise too_large(file, limit)
        data, size, ended = _read_on(stream, data, size, step, limit)
        step = min(BATCH_BYTES, size)
    if size > limit:
        raise too_large(file, limit)
    return Ragged(data[: size + records.PADDING], (0, size))


def _read_on(
    stream: Stream, data: Array, size: int, step: int, limit: int
) -> tuple[Array, int, bool]:
    """Add `step` bytes to the `size` in `data`. Returns both anew, and whether the stream ended."""
    needed = size + step + records.PADDING
    if len(data) < needed:
        # Pages that are never touched cost nothing, whereas each move holds a long record twice.
        old, spare = data, min(32 * size, limit) if size > BATCH_BYTES else 0
        if needed > spill.MOST_IN_MEMORY:
            data = spill.in_file(needed + min(3 * size, limit), np.uint8)
        else:
            data = np.empty(min(needed + spare, spill.MOST_IN_MEMORY), np.uint8)
        data[:size] = old[:size]
    count = stream.data.readinto(data[size : size + step])
    return data, size + count, count < step


def too_large(file: File, limit: int) -> DataError:
    return DataError(
        f"{file.name} holds a record of more than {readable_size(limit)}. "
        "Raise --max-record-size or, for a text file, cut it into documents with --separator."
    )


def _seek_before(stream: IO[bytes], position: int, separator: bytes) -> int:
    """Go back to a byte that is no part of a separator, since separators may overlap."""
    if not position:
        return 0
    while position:
        window = stream.seek(max(0, position - 4096))
        other = stream.read(position - window).rstrip(separator + b"\r")
        position = window + len(other)
        if other:
            return stream.seek(position - 1)
    return stream.seek(0)


def _separators(data: Array, at: int, stop: int, size: int, separator: bytes) -> Array:
    pieces = []
    while True:
        found = np.empty((1 << 14, 2), np.int64)
        pattern = np.frombuffer(separator, np.uint8)
        count = records.find_separators(data, at, stop, size, pattern, found)
        pieces.append(found[:count])
        if count < len(found):
            break
        at = int(found[-1, 1])
    return np.concatenate(pieces)
