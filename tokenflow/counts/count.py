"""From documents to weighted chunks, with most repeats already added up."""

from collections.abc import Iterable, Iterator

import numpy as np

from tokenflow.chunks.numbering import BLOCK
from tokenflow.chunks.split import as_counted, scanner
from tokenflow.chunks.transcode import in_charset
from tokenflow.kernels import hot
from tokenflow.kernels.counting import count_hot, drain
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.splitting import Splitting

_SLOTS = 1 << 18


def weighted_chunks(
    batches: Iterable[Ragged], splitting: Splitting
) -> Iterator[tuple[Ragged, Array]]:
    """Blocks of chunks with counts. A chunk may come many times, and its counts then add up."""
    slots, ready, room = hot.new_slots(_SLOTS), scanner(splitting), hot.ROOM * BLOCK
    table = slots, slots.view(np.int64)
    for documents in batches:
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
    block = _empty_block(len(slots) // hot.SLOT, len(slots))
    yield _filled(*block, drain(*table, *block), splitting)


def _empty_block(chunks: int, room: int) -> tuple[Array, Array, Array]:
    ends = np.empty(chunks + 1, np.int64)
    ends[0] = 0
    return np.empty(room, np.uint8), ends, np.empty(chunks, np.int64)


def _filled(
    text: Array, ends: Array, counts: Array, size: int, splitting: Splitting
) -> tuple[Ragged, Array]:
    return in_charset(Ragged(text, ends[: size + 1]), splitting), counts[:size]
