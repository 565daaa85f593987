"""A hash table that numbers chunks in the order first seen. Counting and encoding both use it.

A slot is four words, half a cache line: three of key, then the chunk's number. A chunk of up to
23 bytes is its own key, with its length in the last byte, so a hit reads no other memory. A longer
chunk's key is its hash, and its bytes are compared with the stored copy.
"""

import numpy as np

from tokenflow.kernels.intrinsics import copy_items, folded_multiply, load_word, prefetch
from tokenflow.kernels.jit import Array, Word, kernel

GROUP = 128  # chunks whose slots are fetched together, so that their cache misses overlap

_INLINE = 23
_USED = np.uint64(1 << 63)
_LONG = np.uint64(0xFF << 56)
_SALTS = tuple(np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64))
# Row n keeps the first n bytes of three words.
_MASKS = (np.tri(_INLINE + 1, _INLINE + 1, -1, np.uint8) * np.uint8(255)).view(np.uint64)


@kernel
def number_chunks(
    text: Array,
    bounds: Array,
    numbers: Array,
    slots: Array,
    stored: Array,
    offsets: Array,
    size: int,
    keys: Array,
) -> int:
    """Write each chunk's number, storing new chunks after the `size` known. Returns the new size.

    The table must have room for every chunk to be new. `keys` is scratch space for one group.
    """
    last_slot = np.uint64(len(slots) // 4 - 1)
    for first in range(0, len(numbers), GROUP):
        group = bounds[first : first + GROUP + 1]
        found = numbers[first : first + GROUP]
        for i in range(len(found)):
            a, b, c = _key(text, group[i], group[i + 1])
            slot = _hash(a, b, c) & last_slot
            prefetch(slots, slot << 2)
            keys[4 * i], keys[4 * i + 1], keys[4 * i + 2], keys[4 * i + 3] = a, b, c, slot
        for i in range(len(found)):
            a, b, c, slot = keys[4 * i], keys[4 * i + 1], keys[4 * i + 2], keys[4 * i + 3]
            while True:
                entry = slots[slot << 2 :]
                if not (entry[0] ^ a) | (entry[1] ^ b) | (entry[2] ^ c):
                    number = np.int64(entry[3])
                    if c != _LONG or _same(text, group[i], stored, offsets[number], np.int64(b)):
                        break
                elif not entry[2]:
                    number, length = size, group[i + 1] - group[i]
                    entry[0], entry[1], entry[2], entry[3] = a, b, c, np.uint64(number)
                    copy_items(stored, offsets[number], text, group[i], length)
                    offsets[number + 1] = offsets[number] + length
                    size += 1
                    break
                slot = (slot + np.uint64(1)) & last_slot
            found[i] = number
    return size


@kernel
def rehash(old: Array, slots: Array) -> None:
    last_slot = np.uint64(len(slots) // 4 - 1)
    for at in range(0, len(old), 4):
        if old[at + 2]:
            slot = _hash(old[at], old[at + 1], old[at + 2]) & last_slot
            while slots[np.int64(slot << 2) + 2]:
                slot = (slot + np.uint64(1)) & last_slot
            copy_items(slots, slot << 2, old, at, 4)


@kernel
def hash_chunks(text: Array, bounds: Array, hashes: Array) -> None:
    """Hashes that are the same in every process. Group by their top bits: slots use the bottom."""
    for i in range(len(hashes)):
        a, b, c = _key(text, bounds[i], bounds[i + 1])
        hashes[i] = _hash(a, b, c)


@kernel
def tally(totals: Array, numbers: Array) -> None:
    for number in numbers:
        totals[np.uint64(number)] += 1


@kernel
def add_at(totals: Array, numbers: Array, amounts: Array) -> bool:
    """Add amounts that are not negative. Returns whether every total still fits."""
    signs = 0
    for i in range(len(numbers)):
        totals[numbers[i]] += amounts[i]
        signs |= totals[numbers[i]]
    return signs >= 0


@kernel
def _key(text: Array, start: int, stop: int) -> tuple[Word, Word, Word]:
    length = stop - start
    if length > _INLINE or start + 24 > len(text):
        return _rare_key(text, start, stop)
    row = np.uint64(length)
    return (
        load_word(text, start) & _MASKS[row, 0],
        load_word(text, start + 8) & _MASKS[row, 1],
        load_word(text, start + 16) & _MASKS[row, 2] | row << 56 | _USED,
    )


@kernel
def _rare_key(text: Array, start: int, stop: int) -> tuple[Word, Word, Word]:
    """The key of a long chunk, or of one too near the end of the text for whole words."""
    length = np.uint64(stop - start)
    if stop - start > _INLINE:
        digest = load_word(text, stop - 8)
        for at in range(start, stop - 8, 8):
            digest = folded_multiply(digest ^ _SALTS[0], _SALTS[2]) ^ load_word(text, at)
        return digest, length, _LONG
    last = _partial_word(text, start + 16, stop) | length << 56 | _USED
    return _partial_word(text, start, stop), _partial_word(text, start + 8, stop), last


@kernel
def _partial_word(text: Array, start: int, stop: int) -> Word:
    word = np.uint64(0)
    for place in range(min(stop - start, 8)):
        word |= np.uint64(text[start + place]) << 8 * place
    return word


@kernel
def _hash(a: Word, b: Word, c: Word) -> Word:
    return folded_multiply(folded_multiply(a ^ _SALTS[0], b ^ _SALTS[1]) ^ c, _SALTS[2])


@kernel
def _same(text: Array, start: int, stored: Array, at: int, length: int) -> bool:
    difference = load_word(text, start + length - 8) ^ load_word(stored, at + length - 8)
    for step in range(0, length - 8, 8):
        difference |= load_word(text, start + step) ^ load_word(stored, at + step)
    return not difference
