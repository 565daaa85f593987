"""A tokenizer.json, run by `tokenizers`."""

import json
import os
from functools import cache, cached_property
from typing import Any

from tokenflow.encoding.foreign import ForeignEngine, Spans
from tokenflow.ragged import Ragged


class HuggingFaceEngine(ForeignEngine):
    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        theirs = self._allowing(allowed)
        if hasattr(theirs, "encode_batch_fast"):
            encodings = theirs.encode_batch_fast(texts, add_special_tokens=False)
        else:
            encodings = theirs.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True
            )
        return Ragged.from_lists(encoding.ids for encoding in encodings)

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        encoding = self._allowing(allowed).encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def _decode_ids(self, ids: list[int]) -> str:
        return self._allowing(frozenset()).decode(ids, skip_special_tokens=False)

    def _allowing(self, allowed: frozenset[str]) -> Any:
        if (theirs := self._loaded.get(allowed)) is None:
            if len(self._loaded) > 2:
                self._loaded.clear()
            theirs = self._loaded[allowed] = load(self._file.source, allowed)
        return theirs

    @cached_property
    def _loaded(self) -> dict[frozenset[str], Any]:
        return {}


def load(source: bytes, allowed: frozenset[str] = frozenset()) -> Any:
    """The library's own tokenizer. It allows all special tokens or none, so these turn ordinary."""
    import tokenizers

    text = source.decode()
    if allowed:
        document = json.loads(text)
        for token in document["added_tokens"]:
            token["special"] &= token["content"] not in allowed
        text = json.dumps(document, ensure_ascii=False)
    theirs = tokenizers.Tokenizer.from_str(text)
    if hasattr(theirs, "compile"):  # since 1.0
        return theirs.compile()
    theirs.encode_special_tokens = True
    _no_threads_after_a_fork()
    return theirs


@cache
def _no_threads_after_a_fork() -> None:
    """Told to use its threads, the library waits for them even in a child, which has none."""
    os.register_at_fork(after_in_child=lambda: os.environ.update(TOKENIZERS_PARALLELISM="false"))
