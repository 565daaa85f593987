"""Single tokens, for people to look at.

A token's spelling is a `str` in which a byte of half a character is U+DC00 plus the byte.
"""

import functools
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenflow.errors import UsageError
from tokenflow.settings.base import as_list
from tokenflow.tokenizer import Tokenizer, as_tokenizer


def load_named(tokenizers: Any) -> dict[str, Tokenizer]:
    """Tokenizers or their locations, by name: a mapping's keys, or else as they were given."""
    if not isinstance(tokenizers, Mapping):
        given = [
            item if isinstance(item, str | os.PathLike) else as_tokenizer(item)
            for item in as_list(tokenizers)
        ]
        names = (title(item) if isinstance(item, Tokenizer) else os.fspath(item) for item in given)
        tokenizers = dict(zip(distinct(names), given, strict=True))
    if not tokenizers:
        raise UsageError("Name at least one tokenizer.")
    return {str(name): as_tokenizer(item) for name, item in tokenizers.items()}


def title(tokenizer: Tokenizer) -> str:
    return f"{tokenizer.algorithm}-{tokenizer.vocab_size}"


def distinct(names: Iterable[str]) -> list[str]:
    """With its place after each name that is taken."""
    result: list[str] = []
    for place, name in enumerate(names, 1):
        result.append(f"{name} ({place})" if name in result else name)
    return result


def shortened(names: Collection[str]) -> list[str]:
    """Paths by their last part, or their last two, if that tells them apart."""
    for parts in (1, 2):
        short = ["/".join(name.rstrip("/").split("/")[-parts:]) for name in names]
        # A bare size, as from sizes/500, would pass for one of the figures.
        if len(set(short)) == len(names) and not any(map(str.isdigit, short)):
            return short
    return list(names)


def spell(data: bytes, charset: str = "utf-8") -> str:
    if charset != "utf-16":
        return data.decode(errors="surrogateescape")
    try:
        return data.decode("utf-16-le")
    except UnicodeDecodeError:
        return _as_bytes(data)


@functools.lru_cache(maxsize=32)
def spellings(tokenizer: Tokenizer) -> Sequence[str]:
    """By id; empty where an id has no token."""
    vocabulary, charset = tokenizer.vocabulary, tokenizer.splitting.charset
    spelled = [spell(data, charset) for data in vocabulary.spellings.to_bytes()]
    for token in vocabulary.added:
        spelled[token.id] = token.text
    return spelled


@dataclass(frozen=True)
class Cut:
    """One text, as one tokenizer cuts it."""

    ids: list[int]
    tokens: list[str]
    lossless: bool  # whether the ids decode to the text


def cut(tokenizer: Tokenizer, text: bytes, allow_special: bool = False) -> Cut:
    ids = tokenizer.encode_batch([text], "all" if allow_special else "none", noted=Counter())[0]
    tokens = list(map(spellings(tokenizer).__getitem__, ids.tolist()))
    if tokenizer.splitting.charset == "utf-16":
        _realign(tokens, ids.tolist(), tokenizer)
    return Cut(ids.tolist(), tokens, tokenizer.decode_bytes(ids) == text)


def _realign(tokens: list[str], ids: list[int], tokenizer: Tokenizer) -> None:
    """A token that starts in the middle of a UTF-16 unit would read as other characters."""
    added, size = {token.id for token in tokenizer.vocabulary.added}, 0
    for place, id in enumerate(ids):
        if id not in added:
            data = tokenizer.vocabulary.tokens[id]
            if size % 2:
                tokens[place] = _as_bytes(data)
            size += len(data)


def _as_bytes(data: bytes) -> str:
    return "".join(chr(0xDC00 + byte) for byte in data)
