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
_LONG = np.uint64(0xFF << 56)
_SALTS = tuple(np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64))
# Row n keeps the first n bytes of three words. Its fourth word marks the length, and is never zero.
_MASKS = (np.tri(_INLINE + 2, 32, -1, np.uint8) * np.uint8(255)).view(np.uint64)
_MASKS[:, 3] = np.arange(0x80, 0x80 + len(_MASKS), dtype=np.uint64) << np.uint64(56)
_MASKS[-1, 2] = 0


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
    for first in range(0, len(numbers), GROUP):
        group, found = bounds[first : first + GROUP + 1], numbers[first : first + GROUP]
        if group[-1] + 24 <= len(text):
            _look_at_home(text, group, found, slots, keys)
        else:
            found[:] = -1
        for i in range(len(found)):
            if found[i] < 0:
                found[i] = _probe(text, group[i], group[i + 1], slots, stored, offsets, size)
                size += found[i] == size
    return size


@kernel
def _look_at_home(text: Array, bounds: Array, found: Array, slots: Array, keys: Array) -> None:
    """Number the short chunks that lie in their first slot, as most do; the rest get -1.

    Neither loop branches, and the first fetches all the slots that the second will read.
    """
    last_slot = np.uint64(len(slots) // 4 - 1)
    for i in range(len(found)):
        a, b, c = _short_key(text, bounds[i], min(bounds[i + 1] - bounds[i], _INLINE + 1))
        home = (_hash(a, b, c) & last_slot) << 2
        prefetch(slots, home)
        keys[4 * i], keys[4 * i + 1], keys[4 * i + 2], keys[4 * i + 3] = a, b, c, home
    for i in range(len(found)):
        home = np.int64(keys[4 * i + 3])
        differs = keys[4 * i] ^ load_word(slots, home)
        differs |= keys[4 * i + 1] ^ load_word(slots, home + 1)
        differs |= keys[4 * i + 2] ^ load_word(slots, home + 2)
        found[i] = np.int64(load_word(slots, home + 3)) | -np.int64(differs != 0)


@kernel
def _probe(
    text: Array, start: int, stop: int, slots: Array, stored: Array, offsets: Array, size: int
) -> int:
    """Any chunk's number. A new one is stored, and gets the number `size`."""
    a, b, c = _key(text, start, stop)
    at = np.int64(_hash(a, b, c)) << 2
    while True:
        at &= len(slots) - 4
        if not slots[at + 2]:
            slots[at], slots[at + 1], slots[at + 2], slots[at + 3] = a, b, c, np.uint64(size)
            copy_items(stored, offsets[size], text, start, stop - start)
            offsets[size + 1] = offsets[size] + stop - start
            return size
        if slots[at] == a and slots[at + 1] == b and slots[at + 2] == c:
            number = np.int64(slots[at + 3])
            if c != _LONG or _same(text, start, stored, offsets[number], stop - start):
                return number
        at += 4


@kernel
def hash_chunks(text: Array, bounds: Array, hashes: Array) -> None:
    """Hashes that are the same in every process, and unrelated to a chunk's slot."""
    for i in range(len(hashes)):
        a, b, c = _key(text, bounds[i], bounds[i + 1])
        hashes[i] = folded_multiply(_hash(a, b, c) ^ c, _SALTS[2])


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
def _short_key(text: Array, start: int, length: int) -> tuple[Word, Word, Word]:
    """Reads 24 bytes. A length of 24 gives a key that no slot has."""
    row = np.uint64(length)
    return (
        load_word(text, start) & _MASKS[row, 0],
        load_word(text, start + 8) & _MASKS[row, 1],
        load_word(text, start + 16) & _MASKS[row, 2] | _MASKS[row, 3],
    )


@kernel
def _key(text: Array, start: int, stop: int) -> tuple[Word, Word, Word]:
    length = stop - start
    if length > _INLINE:
        digest = load_word(text, stop - 8)
        for at in range(start, stop - 8, 8):
            digest = folded_multiply(digest ^ _SALTS[0], _SALTS[2]) ^ load_word(text, at)
        return digest, np.uint64(length), _LONG
    if start + 24 <= len(text):
        return _short_key(text, start, length)
    last = _partial_word(text, start + 16, stop) | _MASKS[length, 3]
    return _partial_word(text, start, stop), _partial_word(text, start + 8, stop), last


@kernel
def _partial_word(text: Array, start: int, stop: int) -> Word:
    word = np.uint64(0)
    for place in range(min(stop - start, 8)):
        word |= np.uint64(text[start + place]) << 8 * place
    return word


@kernel
def _hash(a: Word, b: Word, c: Word) -> Word:
    return folded_multiply((a + c) ^ _SALTS[0], b ^ _SALTS[1])


@kernel
def _same(text: Array, start: int, stored: Array, at: int, length: int) -> bool:
    difference = load_word(text, start + length - 8) ^ load_word(stored, at + length - 8)
    for step in range(0, length - 8, 8):
        difference |= load_word(text, start + step) ^ load_word(stored, at + step)
    return not difference
