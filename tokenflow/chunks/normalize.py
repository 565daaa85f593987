"""Unicode normalization, with the same result in Hugging Face and in every version of Python."""

import re
import unicodedata
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from tokenflow import spill
from tokenflow.kernels import quick_check
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings.splitting import Splitting

# Hugging Face normalizes by Unicode 9. These are the later characters that would be touched.
_SINCE_UNICODE_9 = re.compile(
    r"([\u07fd\u0897-\u089f\u08ca-\u08d3\u09fe\u0c3c\u0d3b\u0d3c\u0eba\u1715\u1abf-\u1aff"
    r"\u1df6-\u1dfa\u32ff\ua7f1-\ua7f4\ua82c\uab69\U000105c0-\U000105ff\U00010780-\U000107bf"
    r"\U00010d00-\U00010d8f\U00010e80-\U00010faf\U00011070\U0001133b\U00011380-\U000113ff"
    r"\U0001145e\U00011800-\U0001184f\U00011900-\U00011aaf\U00011d00-\U00011daf"
    r"\U00011f00-\U00011f5f\U00016100-\U0001613f\U00016d40-\U00016d7f\U00016ff0\U00016ff1"
    r"\U0001ccd6-\U0001ccf9\U0001e030-\U0001e7df\U0001f16c\U0001fbf0-\U0001fbf9])"
)


def normalize(texts: Ragged, splitting: Splitting) -> Ragged:
    """The same object if it is normal already."""
    if splitting.normalize == "none":
        return texts
    form, data = splitting.normalize.upper(), texts.values.data
    pieces: list[Any] = []
    stops, growth, done = [], [], texts.offsets.item(0)
    for start, stop in doubtful(texts, form):
        old = bytes(data[start:stop])
        if (new := to_bytes(normalized(form, to_text(old)))) != old:
            pieces += data[done:start], new
            stops.append(done := stop)
            growth.append(len(new) - len(old))
    if not pieces:
        return texts
    pieces.append(data[done : texts.offsets[-1]])
    if spill.is_in_file(data):
        values = spill.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces])
    else:
        values = np.frombuffer(b"".join(pieces), np.uint8)
    moves = offsets_of(growth)[np.searchsorted(stops, texts.offsets, "right")]
    return Ragged(values, texts.offsets - texts.offsets[0] + moves)


def normalize_short(text: bytes, splitting: Splitting) -> bytes:
    """The same for one text, for which calling a kernel would take longer than the work."""
    if splitting.normalize == "none" or text.isascii():
        return text
    return to_bytes(normalized(splitting.normalize.upper(), to_text(text)))


def to_text(data: bytes) -> str:
    """Bytes that are not UTF-8 survive the trip back."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def normalized(form: Any, text: str) -> str:
    if unicodedata.is_normalized(form, text):
        return text
    pieces = _SINCE_UNICODE_9.split(text)
    pieces[::2] = [unicodedata.normalize(form, piece) for piece in pieces[::2]]
    return "".join(pieces)


def combining(character: str) -> int:
    """The class by which marks are sorted; zero for other characters."""
    return _traits("NFD").item(ord(character)) & quick_check.ORDER


def doubtful(texts: Ragged, form: str) -> list[list[int]]:
    """The start and stop of each stretch of `texts.values` that may not be normal."""
    if texts.flat.max(initial=0) < 0x80:
        return []
    room = len(texts.flat) // 64
    while True:
        found = np.empty((room, 2), np.int64)
        room = quick_check.doubtful(texts.values, texts.offsets, _traits(form), found)
        if room <= len(found):
            return found[:room].tolist()


@cache
def _traits(form: Any) -> Array:
    """What the quick check needs to know of each code point."""
    # Normalization touches none but these.
    codes = np.r_[:0x3400, 0xA600:0xD800, 0xF900:0x12000, 0x16A00:0x1F300, 0x2F800:0x2FB00]
    known = _SINCE_UNICODE_9.sub("", codes.astype("<u4").tobytes().decode("utf-32-le"))
    traits = np.zeros(0x110000, np.uint16)
    traits[_codes(known)] = np.frombuffer(bytes(map(unicodedata.combining, known)), np.uint8)
    parted = "".join(filterfalse(partial(unicodedata.is_normalized, "NFKD"), known))
    composed = "".join(c for c in parted if unicodedata.is_normalized(form, c))
    traits[_codes(parted)] |= quick_check.CHANGES
    traits[_codes(composed)] ^= quick_check.CHANGES
    if form.endswith("C"):
        parts = [unicodedata.normalize("NFD", character) for character in composed]
        traits[_codes("".join(part[1:] for part in parts))] |= quick_check.JOINS
        traits[_codes(composed + "".join(part[:-1] for part in parts))] |= quick_check.TAKES
    return traits


def _codes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
