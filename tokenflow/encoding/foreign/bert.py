"""BERT's vocabularies on the WordPiece kernel. `tokenizers` only cleans and cuts each new word."""

from __future__ import annotations

import json
import string
import threading
from functools import cached_property

import numpy as np

from tokenflow.encoding.added import AddedTokens
from tokenflow.encoding.cache import ChunkCache
from tokenflow.encoding.encoders import wordpiece
from tokenflow.encoding.foreign.huggingface import HuggingFaceEngine
from tokenflow.kernels.match import WHOLE
from tokenflow.ragged import Ragged, offsets_of
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import by_id

_PUNCTUATION = np.isin(np.arange(256), list(string.punctuation.encode()))


class BertEngine(HuggingFaceEngine):
    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        data = Ragged.from_bytes(text.encode() for text in texts)
        return self._own_added.encode(data, allowed, self._words.encode)

    @cached_property
    def _own_added(self) -> AddedTokens:
        own = self._added[: self._file.own_added]
        return AddedTokens({token.text.encode(): token for token in own})

    @cached_property
    def _words(self) -> _Words:
        return _Words(self._file.source.decode())


class _Words:
    def __init__(self, source: str) -> None:
        import tokenizers

        library, model = tokenizers.Tokenizer.from_str(source), json.loads(source)["model"]
        self._normalize = library.normalizer.normalize_str
        self._cut = library.pre_tokenizer.pre_tokenize_str
        self._isolates_chinese = library.normalizer.handle_chinese_chars
        self._longest = model["max_input_chars_per_word"]
        # No word starts with ##, since the pre-tokenizer cuts at each #.
        marked = {id: text[2:] for text, id in model["vocab"].items() if text[:2] == "##" != text}
        texts = {id: text for text, id in model["vocab"].items()} | marked
        tokens = by_id({id: text.encode() for id, text in texts.items()})
        self._pieces = Vocabulary(tokens, continuing=tuple(marked))
        self._model = wordpiece.build(self._pieces, model["vocab"][model["unk_token"]])
        self._threads = threading.local()

    def encode(self, texts: Ragged) -> Ragged:
        if not hasattr(self._threads, "cache"):
            self._threads.cache = ChunkCache(self._encode_new, self._pieces, Splitting())
        blocks = [Ragged.from_lists([])]
        for batch in texts.batches(1 << 20):
            chunks = self._split(batch)
            blocks.append(self._threads.cache.encode(chunks, WHOLE).grouped(chunks, batch))
        return Ragged.concatenate(blocks)

    def _split(self, texts: Ragged) -> Ragged:
        """Some of the cuts that BERT is sure to make. The more there are, the more chunks recur."""
        text = texts.flat
        cuts = np.zeros(len(text) + 1, bool)
        cuts[texts.offsets - texts.offsets[0]] = True
        marks = _PUNCTUATION[text]
        cuts[:-1] |= marks | (text == ord(" ")) | (text == ord("\n"))
        cuts[1:] |= marks
        if self._isolates_chinese:
            starts = np.flatnonzero((text >= 0xE5) & (text <= 0xE9))  # of U+5000 to U+9FFF
            cuts[starts] = cuts[starts + 3] = True
        return Ragged(texts.values, texts.offsets[0] + np.flatnonzero(cuts))

    def _encode_new(self, chunks: Ragged) -> Ragged:
        cut = [self._cut(self._normalize(chunk.decode())) for chunk in chunks.to_bytes()]
        # A word that is too long becomes the unknown token, as does a byte that UTF-8 never has.
        words = Ragged.from_bytes(
            word.encode() if len(word) <= self._longest else b"\xff"
            for own in cut
            for word, _ in own
        )
        ids = self._model(words)
        return Ragged(ids.values, ids.offsets[offsets_of(list(map(len, cut)))])
