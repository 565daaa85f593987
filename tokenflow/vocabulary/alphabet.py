"""GPT-2's way to spell any bytes as printable characters, which tokenizer files share."""

import codecs

_OWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BORROWED = [byte for byte in range(256) if byte not in _OWN]

BYTES_BY_CHARACTER = _OWN + _BORROWED  # the order that breaks ties in Hugging Face's trainer

_CHARACTERS = "".join(chr(b if b in _OWN else 256 + _BORROWED.index(b)) for b in range(256))
_BYTES = codecs.charmap_build(_CHARACTERS)


def spell(token: bytes) -> str:
    return codecs.charmap_decode(token, "strict", _CHARACTERS)[0]


def unspell(text: str) -> bytes:
    """Raises UnicodeEncodeError for a character outside the alphabet."""
    return codecs.charmap_encode(text, "strict", _BYTES)[0]
