"""A tokenizer.json, with `tokenizers` for what the kernels lack."""

import json
import os
from collections.abc import Collection
from dataclasses import asdict
from functools import cache, cached_property
from typing import Any

import numpy as np

from tokenflow.encoding.foreign import ForeignEngine, Spans
from tokenflow.errors import UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.pieces import CharacterBpe, spaced


class HuggingFaceEngine(ForeignEngine):
    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        return () if self._file.native else self._strangers

    @cached_property
    def _strangers(self) -> tuple[AddedToken, ...]:
        """The tokens added since the file was read, if the library would number them otherwise."""
        if later := self._added[self._file.own_added :]:
            theirs = load(self._file.source, later=later)
            if all(theirs.token_to_id(token.text) == token.id for token in later):
                return ()
        return later

    def decode(self, ids: Array) -> bytes:
        model = self._file.native
        if not isinstance(model, CharacterBpe) or model.strips is None:
            return super().decode(ids)
        data = self._spellings.take(ids).flat.tobytes()
        if data.decode(errors="replace").encode() != data:
            # A run of bytes that is not UTF-8 as a whole becomes a U+FFFD for each.
            changes = np.flatnonzero(np.diff(np.isin(ids, model.symbols[:256]))) + 1
            runs = (self._spellings.take(run).flat.tobytes() for run in np.split(ids, changes))
            data = b"".join(
                run
                if run.decode(errors="replace").encode() == run
                else "\ufffd".encode() * len(run)
                for run in runs
            )
        return data.removeprefix(b" " * model.strips)

    @cached_property
    def _spellings(self) -> Ragged:
        """A token that is found after the normalizer is decoded as that leaves it."""
        rows, model = self._vocabulary.spellings.to_bytes(), self._file.native
        prefixed = isinstance(model, CharacterBpe) and model.prefix == "always"
        for token in self._added:
            rows[token.id] = b" " * (token.normalized and prefixed) + spaced(token.text)
        return Ragged.from_bytes(rows)

    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        theirs = self._allowing(allowed)
        if hasattr(theirs, "encode_batch_fast"):
            encodings = theirs.encode_batch_fast(texts, add_special_tokens=False)
        else:
            encodings = theirs.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True
            )
        return Ragged.from_lists(encoding.ids for encoding in encodings)

    def spans(self, text: str | bytes, allowed: Collection[str], ids: list[int]) -> Spans:
        if self._file.lacking and not hasattr(self._allowing(frozenset()), "encode_batch_fast"):
            raise UsageError(
                "This tokenizer runs through `tokenizers`, whose version 1 gives no offsets. "
                "Install 'tokenizers<1'."
            )
        return super().spans(text, allowed, ids)

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        encoding = self._allowing(allowed).encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def _decode_ids(self, ids: list[int]) -> str:
        return self._allowing(frozenset()).decode(ids, skip_special_tokens=False)

    def _allowing(self, allowed: frozenset[str]) -> Any:
        if (theirs := self._loaded.get(allowed)) is None:
            if len(self._loaded) > 2:
                self._loaded.clear()
            later = () if self._strangers else self._added[self._file.own_added :]
            theirs = self._loaded[allowed] = load(self._file.source, allowed, later)
        return theirs

    @cached_property
    def _loaded(self) -> dict[frozenset[str], Any]:
        return {}


def load(
    source: bytes, allowed: frozenset[str] = frozenset(), later: tuple[AddedToken, ...] = ()
) -> Any:
    """The library's own tokenizer. It allows all special tokens or none, so these turn ordinary."""
    import tokenizers

    text = source.decode()
    if allowed or later:
        document = json.loads(text)
        for entry in map(asdict, later):
            document["added_tokens"].append({"content": entry.pop("text")} | entry)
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
