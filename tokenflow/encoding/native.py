"""From texts to ids: added tokens, normalization, splitting, and the encoder behind its cache."""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from tokenflow.chunks.normalize import normalize, normalize_short
from tokenflow.chunks.origins import origins, unchanged
from tokenflow.chunks.split import as_rows, scanner
from tokenflow.chunks.transcode import in_charset, rewritten
from tokenflow.encoding import encoders
from tokenflow.encoding.added import AddedTokens
from tokenflow.encoding.cache import ChunkCache
from tokenflow.kernels.rows import count_marked
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary

LOST_BYTES = "bytes that the tokenizer has no token for"
_BATCH = 1 << 23  # bytes that are scanned at once
_SHORT = 1 << 12  # bytes that Python checks more quickly than it calls the kernels


class TextEncoder:
    """The working parts of a Tokenizer. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, splitting: Splitting, encoder: str) -> None:
        self._vocabulary, self._splitting = vocabulary, splitting
        self._encoder = encoders.build(encoder, vocabulary)
        self._missing = vocabulary.byte_ids < 0
        self._lossy = bool(self._missing.any())
        self._threads = _ForEachThread(partial(ChunkCache, self._encoder, vocabulary, splitting))
        # Whole documents seldom repeat, so they skip the cache, unless its whole tokens matter.
        self._repeats = splitting.pattern != "none" or bool(vocabulary.whole + vocabulary.stop_list)
        steps = splitting.to_saved().keys() - {"pattern", "normalize"}
        plain = not self._lossy
        self._alters = splitting.normalize != "none" or not all(t.special for t in vocabulary.added)
        self._ready = scanner(splitting)
        self._only_splits = plain and steps <= {"digits"} and splitting.pattern != "none"
        self._unsplit = plain and not self._repeats and steps <= {"capcode", "unwrap"}
        early = [token for token in vocabulary.added if not token.normalized]
        late = [token for token in vocabulary.added if token.normalized]
        needles = normalize(Ragged.from_bytes(token.text.encode() for token in late), splitting)
        self._early = AddedTokens({token.text.encode(): token for token in early})
        self._late = AddedTokens(dict(zip(needles.to_bytes(), late, strict=True)))

    def encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        def encode_raw(raw: Ragged) -> Ragged:
            return self._late.encode(normalize(raw, self._splitting), allowed, encode_normalized)

        def encode_normalized(plain: Ragged) -> Ragged:
            if self._lossy and (lost := count_marked(plain.flat, self._missing)):
                noted[LOST_BYTES] += lost
            return self._encode_plain(rewritten(plain, self._splitting))

        return self._early.encode(texts, allowed, encode_raw)

    def encode_short(self, text: bytes) -> list[int] | None:
        """The ids of one short text that needs few steps but splitting; None for any other."""
        if self._alters:
            if len(text) > _SHORT or self._early.may_match(text):
                return None
            text = normalize_short(text, self._splitting)
            if self._late.may_match(text):
                return None
        if self._unsplit:
            whole = Ragged(np.frombuffer(text, np.uint8), (0, len(text)))
            return self._encoder(rewritten(whole, self._splitting)).flat.tolist()
        return self._threads.cache.encode_short(text, self._ready) if self._only_splits else None

    def as_spelled(self, text: bytes, allowed: Collection[str]) -> tuple[bytes, Array]:
        """What the tokens of `text` spell, and the start and stop in `text` of each byte of it."""
        spelled, spans = [], []
        for raw, early in self._early.pieces(Ragged.from_bytes([text]), allowed):
            if early is None:
                normal = Ragged.from_bytes(normalize(raw, self._splitting).to_bytes())
                pieces, places = self._late.pieces(normal, allowed), origins(raw, self._splitting)
            else:
                whole = Ragged(raw.flat, (0, len(raw.flat)))
                pieces, places = iter([(whole, early)]), raw.offsets[0] + unchanged(len(raw.flat))
            for piece, id in pieces:
                data, own = piece.flat, places[slice(*piece.offsets)]
                if id is not None:
                    data = self._vocabulary.spellings[id]
                    own = np.tile([own[0, 0], own[-1, 1]], (len(data), 1))
                elif not self._splitting.transcodes:
                    data, own = data[~self._missing[data]], own[~self._missing[data]]
                spelled.append(data.tobytes())
                spans.append(own)
        return b"".join(spelled), np.concatenate(spans)

    def _encode_plain(self, texts: Ragged) -> Ragged:
        if not self._repeats:
            chunks = as_rows(self._ready(texts))
            return self._encoder(in_charset(chunks, self._splitting)).grouped(chunks, texts)
        blocks = []
        for batch in texts.batches(_BATCH) if len(texts) else [texts]:
            ready = self._ready(batch)
            blocks.append(self._threads.cache.encode(*ready).grouped(ready.texts, batch))
        return Ragged.concatenate(blocks)


class _ForEachThread(threading.local):
    def __init__(self, new_cache: Callable[[], ChunkCache]) -> None:
        self.cache = new_cache()
