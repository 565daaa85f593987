"""From documents to weighted chunks, with most repeats already added up."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tokenflow.chunks.numbering import BLOCK
from tokenflow.chunks.split import as_counted, scanner
from tokenflow.chunks.transcode import in_charset
from tokenflow.kernels import hot
from tokenflow.kernels.counting import count_hot, drain
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.splitting import Splitting

_SLOTS = 1 << 18


def _alone(work: Callable[[Ragged], Iterable[Any]], batches: Iterable[Ragged], size: Any) -> Any:
    return (block for batch in batches for block in work(batch))


def weighted_chunks(
    batches: Iterable[Ragged], splitting: Splitting, flat_map: Callable[..., Any] = _alone
) -> Iterator[tuple[Ragged, Array]]:
    """Blocks of chunks with counts. A chunk may come many times, and its counts then add up.

    `flat_map` may share the batches among threads.
    """
    ready = scanner(splitting)
    tables: dict[int, tuple[Array, Array]] = defaultdict(_new_table)  # by thread

    def count(documents: Ragged) -> Iterator[tuple[Ragged, Array]]:
        table, room = tables[threading.get_ident()], hot.ROOM * BLOCK
        texts, style, guide = ready(as_counted(documents, splitting))
        row, at = 0, texts.offsets.item(0)
        while at < texts.offsets.item(-1):
            start, block = at, _empty_block(BLOCK, room)
            row, at, size = count_hot(
                texts.values, texts.offsets, row, at, style, guide, *table, *block
            )
            if at == start:  # a chunk is too long for the block
                room *= 2
            else:
                yield _filled(*block, size, splitting)

    yield from flat_map(count, batches, lambda documents: len(documents.flat))
    for slots, numbers in tables.values():
        block = _empty_block(len(slots) // hot.SLOT, len(slots))
        yield _filled(*block, drain(slots, numbers, *block), splitting)


def _new_table() -> tuple[Array, Array]:
    slots = hot.new_slots(_SLOTS)
    return slots, slots.view(np.int64)


def _empty_block(chunks: int, room: int) -> tuple[Array, Array, Array]:
    ends = np.empty(chunks + 1, np.int64)
    ends[0] = 0
    return np.empty(room, np.uint8), ends, np.empty(chunks, np.int64)


def _filled(
    text: Array, ends: Array, counts: Array, size: int, splitting: Splitting
) -> tuple[Ragged, Array]:
    return in_charset(Ragged(text, ends[: size + 1]), splitting), counts[:size]
