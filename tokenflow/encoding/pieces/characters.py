"""SentencePiece-style BPE. It has no pattern, so text is cut wherever no token could cross."""

from collections.abc import Collection, Iterable

import numpy as np

from tokenflow import spill
from tokenflow.encoding.added import AddedTokens
from tokenflow.encoding.encoders.merges import replaying
from tokenflow.encoding.pieces.base import Located, PieceEncoder, around
from tokenflow.kernels.literals import put_in
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.pieces import CharacterBpe, spaced

_MARK, _SPACE = "▁".encode(), ord(" ")


class CharacterEncoder(PieceEncoder):
    def __init__(
        self, model: CharacterBpe, vocabulary: Vocabulary, added: tuple[AddedToken, ...]
    ) -> None:
        self._model, self._sizes = model, model.spellings.lengths
        early = {token.text.encode(): token for token in added if not token.normalized}
        lead = b" " * (model.prefix == "always")
        late = {lead + spaced(token.text): token for token in added if token.normalized}
        frozen = {spaced(token.text): token for token in model.frozen}
        self._late, self._frozen, self._has_late = (
            AddedTokens(late),
            AddedTokens(frozen),
            bool(late),
        )
        # Gemma's newlines are added tokens. Found behind the cache, they cost nothing.
        flagged = any(token.lstrip or token.rstrip or token.single_word for token in added)
        self._is_plain = model.prefix == "never" and not (late or flagged)
        hidden = early if self._is_plain else {}
        self._hidden = AddedTokens(hidden)
        self._merge = replaying(model.merges, model.symbols)
        super().__init__(vocabulary, AddedTokens(early), _cuts(model, [*hidden, *frozen]))

    def encode(self, texts: Ragged, allowed: Collection[str]) -> Ragged:
        def encode_raw(raw: Ragged) -> Ragged:
            wanted = self._wanting_prefix(raw)
            if self._model.prefix == "first":
                wanted &= self._are_first(texts, allowed)
            plain = _prefixed(raw, wanted)
            plain = _unmarked(plain) if self._has_late else plain
            return self._late.encode(plain, allowed, self._encode_plain)

        if self._is_plain and not allowed:
            return self._encode_plain(texts)
        return self._added.encode(texts, allowed, encode_raw)

    def encode_short(self, text: bytes) -> list[int] | None:
        if self._has_late or (not self._is_plain and self._added.may_match(text)):
            return None
        return self._cache.encode_short(self._prefix_of(text) + text, self._marked)

    def _encode_new(self, chunks: Ragged) -> Ragged:
        return self._hidden.encode(chunks, (), lambda rest: self._spell(_unmarked(rest)))

    def _spell(self, texts: Ragged) -> Ragged:
        return self._frozen.encode(texts, (), self._merge)

    def _prefix_of(self, text: bytes) -> bytes:
        rule = self._model.prefix
        wanted = rule == "always" or (rule != "never" and not text.startswith((b" ", _MARK)))
        return b" " if text and wanted else b""

    def _wanting_prefix(self, texts: Ragged) -> Array:
        """`_prefix_of`, for many."""
        wanted = (texts.lengths > 0) & (self._model.prefix != "never")
        if self._model.prefix != "always" and wanted.any():
            heads = texts.values.take(texts.offsets[:-1, None] + np.arange(3), mode="clip")
            wanted &= (heads[:, 0] != _SPACE) & (heads != list(_MARK)).any(axis=1)
        return wanted

    def _are_first(self, texts: Ragged, allowed: Collection[str]) -> Array | bool:
        """Whether each of the pieces between added tokens begins its text."""
        starts, stops, _ = self._added.matches(texts, allowed)
        if not len(starts):
            return True
        begins = np.setdiff1d(np.append(texts.offsets, stops), np.append(starts, texts.offsets[-1]))
        return np.isin(begins, texts.offsets)

    def _locate_plain(self, text: Ragged, allowed: Collection[str]) -> Located:
        data, start = text.flat.tobytes(), text.offsets.item(0)
        prefix = b"" if start and self._model.prefix == "first" else self._prefix_of(data)
        kept = np.frombuffer(data.replace(_MARK, b" \xff\xff"), np.uint8) != 0xFF
        sources = [start] * len(prefix) + (start + np.flatnonzero(kept)).tolist()
        plain = Ragged.from_bytes([prefix + data.replace(_MARK, b" ")])
        for id, first, last in around(self._late, plain, allowed, self._locate_spelled):
            yield id, sources[first], sources[last]

    def _locate_spelled(self, text: Ragged, allowed: Collection[str]) -> Located:
        ids = self._spell(text).flat
        places = text.offsets[0] + offsets_of(self._sizes[ids])
        return zip(ids.tolist(), places[:-1].tolist(), (places[1:] - 1).tolist(), strict=True)


def _cuts(model: CharacterBpe, needles: Iterable[bytes]) -> Array:
    cuts = np.ones((256, 256), bool)
    values, offsets = model.spellings.values, model.spellings.offsets
    cuts[values[offsets[model.merges[:, 0] + 1] - 1], values[offsets[model.merges[:, 1]]]] = False
    # No text has this byte, so it keeps the needles apart.
    joined = np.frombuffer(b"\xff".join(needles), np.uint8)
    cuts[joined[:-1], joined[1:]] = False
    cuts[:, _MARK[0]] &= cuts[:, _SPACE]
    cuts[_MARK[-1]] &= cuts[_SPACE]
    cuts[:, 0x80:0xC0] = False
    return cuts


def _prefixed(texts: Ragged, wanted: Array) -> Ragged:
    if not wanted.any():
        return texts
    bounds = texts.offsets - texts.offsets[0]
    places = bounds[:-1][wanted]
    both = spill.empty(bounds[-1] + len(places), np.uint8, texts.values)
    put_in(texts.flat, places, np.full(len(places), _SPACE, np.uint32), both)
    return Ragged(both, bounds + offsets_of(wanted))


def _unmarked(texts: Ragged) -> Ragged:
    """With a space for each ▁ that they hold, which is rare."""
    if _MARK not in texts.flat.tobytes():
        return texts
    return Ragged.from_bytes(text.replace(_MARK, b" ") for text in texts.to_bytes())
