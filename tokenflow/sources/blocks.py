"""Cutting a Part of a stream into blocks of whole records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from tokenflow.console import readable_size
from tokenflow.errors import DataError
from tokenflow.kernels import records
from tokenflow.ragged import Array
from tokenflow.sources.part import BATCH_BYTES, File, Part
from tokenflow.sources.streams import Stream

_NO_END = 1 << 62


@dataclass(frozen=True)
class Block:
    """Record `i` is `data[starts[i]:ends[i]]`. `data` is padded, and its reader's to keep."""

    data: Array
    starts: Array
    ends: Array
    position: int  # of `data` in the stream
    whole: bool  # whether its one record is all of the stream


def blocks(stream: Stream, part: Part, separator: bytes, limit: int) -> Iterator[Block]:
    """The records that begin in a Part. Without a separator the whole stream is one.

    A stream that cannot be entered in the middle belongs to its file's first Part.
    """
    if part.start and not (separator and stream.plain):
        return
    start, stop = (part.start, max(part.stop, 1)) if stream.plain else (0, _NO_END)
    base = _seek_before(stream.data, start, separator)  # where in the stream `data` begins
    begin = 0 if base == 0 else -1  # where the unfinished record began, if that was seen
    reach = 2 * len(separator)  # a separator is longest with CRLF for each line feed
    rest, ended = np.empty(0, np.uint8), False
    while not ended and base + max(begin, 0) < stop:
        room = max(min(BATCH_BYTES, stop - base + 1), 2 * len(rest), 2 * reach, 4096)
        data = np.empty(room + records.PADDING, np.uint8)
        data[: len(rest)] = rest
        size, searched = len(rest), 0
        while True:
            size += stream.data.readinto(data[size : -records.PADDING])
            ended = size < len(data) - records.PADDING
            until = size if ended else size - reach
            found = _separators(data, searched, until, size, separator)
            if ended or len(found) or base + begin < start or begin < 0:
                break
            if size > limit + reach:
                raise too_large(part.file, limit)
            searched = until
            data.resize(len(data) + max(BATCH_BYTES, len(data) // 8), refcheck=False)
        starts, ends = np.append(begin, found[:, 1]), np.append(found[:, 0], size)
        mine = (starts >= max(0, start - base)) & (starts < stop - base)
        last = int(starts[-1])
        # The last record is not whole until the stream ends, and then is none if it is empty.
        keep_from = last if mine[-1] else max(last, until - 1)
        mine[-1] &= ended and (last < size or (base + size == 0 and not separator))
        rest = data[keep_from:size].copy()
        if mine.any():
            if (ends - starts)[mine].max() > limit:
                raise too_large(part.file, limit)
            yield Block(data, starts[mine], ends[mine], base, ended and not base and not len(found))
        base, begin = base + keep_from, 0 if keep_from == last else -1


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
    pieces = [np.empty((0, 2), np.int64)]
    while separator:
        found = np.empty((1 << 14, 2), np.int64)
        pattern = np.frombuffer(separator, np.uint8)
        count = records.find_separators(data, at, stop, size, pattern, found)
        pieces.append(found[:count])
        if count < len(found):
            break
        at = int(found[-1, 1])
    return np.concatenate(pieces)
