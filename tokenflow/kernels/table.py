"""A hash table that numbers chunks in the order first seen. Counting and encoding both use it.

The chunks lie end to end. A slot is one word: a tag from the chunk's hash, above its number.
"""

import numpy as np

from tokenflow.kernels.intrinsics import copy_items, folded_multiply, load_word, prefetch, scratch
from tokenflow.kernels.jit import Array, Word, kernel

PADDING = 24  # bytes that may be read past a stored chunk's start

_GROUP = 64  # chunks that are fetched together, so that their cache misses overlap
_NUMBER = (1 << 40) - 1
_INLINE = 23
_LONG = np.uint64(0xFF << 56)
_SALTS = tuple(np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64))
# Row n keeps the first n bytes of three words. Its fourth word marks the length, and is never zero.
_MASKS = (np.tri(_INLINE + 1, 32, -1, np.uint8) * np.uint8(255)).view(np.uint64)
_MASKS[:, 3] = np.arange(0x80, 0x80 + len(_MASKS), dtype=np.uint64) << np.uint64(56)


@kernel
def number_chunks(
    text: Array,
    bounds: Array,
    numbers: Array,
    slots: Array,
    stored: Array,
    offsets: Array,
    size: int,
) -> int:
    """Write each chunk's number, storing new chunks after the `size` known. Returns the new size.

    The table must have room for every chunk to be new. A lookup reads a slot, an offset and the
    stored bytes, each found from the last: so there is a pass to fetch each of the three.
    """
    hashes, last_slot = scratch(_GROUP, np.int64), len(slots) - 1
    for first in range(0, len(numbers), _GROUP):
        group, found = bounds[first : first + _GROUP + 1], numbers[first : first + _GROUP]
        for i in range(len(found)):
            a, b, c = _key(text, group[i], group[i + 1])
            hashes[i] = _hash(a, b, c)
            prefetch(slots, hashes[i] & last_slot)
        for i in range(len(found)):
            found[i] = slots[_next_slot(slots, hashes[i], hashes[i])] & _NUMBER
            prefetch(offsets, found[i])
        for i in range(len(found)):
            prefetch(stored, offsets[np.uint64(found[i])])
        for i in range(len(found)):
            found[i] = _probe(text, group[i], group[i + 1], hashes[i], slots, stored, offsets, size)
            size += found[i] == size
    return size


@kernel
def _next_slot(slots: Array, at: int, hashed: int) -> Word:
    """The first from `at` on that is empty, or has this hash's tag."""
    while True:
        place = np.uint64(at & len(slots) - 1)
        if (slots[place] == 0) | (slots[place] & ~_NUMBER == _tag(hashed)):
            return place
        at += 1


@kernel
def _tag(hashed: int) -> int:
    return hashed & ~_NUMBER | _NUMBER + 1  # never zero


@kernel
def _probe(
    text: Array,
    start: int,
    stop: int,
    hashed: int,
    slots: Array,
    stored: Array,
    offsets: Array,
    size: int,
) -> int:
    """A chunk's number. A new one is stored, and gets the number `size`."""
    at, length = _next_slot(slots, hashed, hashed), stop - start
    while slots[at]:
        number = slots[at] & _NUMBER
        kept = offsets[number]
        if offsets[number + 1] - kept == length and _same(text, start, stored, kept, length):
            return number
        at = _next_slot(slots, np.int64(at) + 1, hashed)
    slots[at] = _tag(hashed) | size
    copy_items(stored, offsets[size], text, start, length)
    offsets[size + 1] = offsets[size] + length
    return size


@kernel
def hash_chunks(text: Array, bounds: Array, hashes: Array) -> None:
    """Hashes that are the same in every process, and unrelated to a chunk's slot."""
    for i in range(len(hashes)):
        a, b, c = _key(text, bounds[i], bounds[i + 1])
        hashes[i] = folded_multiply(_hash(a, b, c) ^ c, _SALTS[2])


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
    """The chunk itself, with its length in the last byte. Reads 24 bytes."""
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
    if start + PADDING <= len(text):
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
    if length <= _INLINE:
        a, b, c = _key(text, start, start + length)
        x, y, z = _short_key(stored, at, length)
        return not a ^ x | b ^ y | c ^ z
    difference = load_word(text, start + length - 8) ^ load_word(stored, at + length - 8)
    for step in range(0, length - 8, 8):
        difference |= load_word(text, start + step) ^ load_word(stored, at + step)
    return not difference
