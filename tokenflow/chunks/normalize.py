"""Unicode normalization, with the same result in Hugging Face and in every version of Python."""

import re
import unicodedata
from typing import Any

from tokenflow.ragged import Ragged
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
    if splitting.normalize == "none" or texts.flat.max(initial=0) < 0x80:
        return texts
    form = splitting.normalize.upper()
    return Ragged.from_bytes(
        text if text.isascii() else to_bytes(_normalized(form, to_text(text)))
        for text in texts.to_bytes()
    )


def to_text(data: bytes) -> str:
    """Bytes that are not UTF-8 survive the trip back."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _normalized(form: Any, text: str) -> str:
    if unicodedata.is_normalized(form, text):
        return text
    pieces = _SINCE_UNICODE_9.split(text)
    pieces[::2] = [unicodedata.normalize(form, piece) for piece in pieces[::2]]
    return "".join(pieces)
