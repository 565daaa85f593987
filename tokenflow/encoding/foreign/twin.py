"""Another library's file, run as the byte-level tokenizer that gives the same ids."""

from collections import Counter
from collections.abc import Collection

from tokenflow.encoding.foreign import as_utf8_only
from tokenflow.encoding.native import TextEncoder
from tokenflow.ragged import Ragged


class TwinEncoder(TextEncoder):
    """The libraries take only UTF-8, so other bytes get the ids that they would have got there."""

    def encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        return super().encode(as_utf8_only(texts, noted), allowed, noted)

    def encode_short(self, text: bytes) -> list[int] | None:
        return super().encode_short(text) if text.isascii() else None
