"""T5's and BERT's kinds of tokenizer. Each distinct word is normalized once, behind the cache."""

import string
import threading
from collections.abc import Collection

import numpy as np

from tokenflow.chunks.bert import BertRules
from tokenflow.chunks.charsmap import SHORT, Charsmap
from tokenflow.encoding.added import AddedTokens
from tokenflow.encoding.encoders import wordpiece
from tokenflow.encoding.pieces import unigram
from tokenflow.encoding.pieces.base import Located, PieceEncoder
from tokenflow.kernels.words import cut_words, look_up
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.pieces import Unigram, WordPiece

_SPACES, _PUNCTUATION = list(b" \t\n\r"), list(string.punctuation.encode())


class WordEncoder(PieceEncoder):
    def __init__(
        self, model: Unigram | WordPiece, vocabulary: Vocabulary, added: tuple[AddedToken, ...]
    ) -> None:
        assert model.rules
        self._rewriter = _Rewriter(model.rules)
        # Cuts that the model is sure to make. The more there are, the more chunks recur.
        cuts = np.zeros((256, 256), bool)
        cuts[:, _SPACES] = True
        if isinstance(model, WordPiece):
            self._spell = _longest_first(model)
            cuts[:, _PUNCTUATION] = cuts[_PUNCTUATION] = True
            cuts[:, 0xE5:0xEA] |= model.rules.isolates_chinese  # U+5000 to U+9FFF
        else:
            self._spell = unigram.build(model)
        cuts[_SPACES] = False  # since the hot table cannot hold a chunk that has no ids
        super().__init__(vocabulary, AddedTokens({t.text.encode(): t for t in added}), cuts)

    def _encode_new(self, chunks: Ragged) -> Ragged:
        words, _, firsts = self._rewriter.words(chunks)
        ids, _ = self._spell(words)
        return Ragged(ids.values, ids.offsets[firsts])

    def _locate_plain(self, text: Ragged, allowed: Collection[str]) -> Located:
        words, sources, _ = self._rewriter.words(text)
        ids, stops = self._spell(words)
        places = text.offsets[0] + sources[[np.append(0, stops)[:-1], stops - 1]]
        return zip(ids.flat.tolist(), *places.tolist(), strict=True)


def _longest_first(model: WordPiece) -> unigram.Speller:
    encode, lengths = wordpiece.build(model.pieces, model.unknown), model.pieces.spellings.lengths

    def spell(words: Ragged) -> tuple[Ragged, Array]:
        text = words.values.copy()
        for row in np.flatnonzero(words.lengths > model.longest).tolist():
            if np.count_nonzero(words[row] & 0xC0 != 0x80) > model.longest:
                text[words.offsets[row]] = 0xFF  # which no piece has
        ids = encode(Ragged(text, words.offsets))
        sizes, alone = lengths[ids.flat], ids.lengths == 1
        sizes[ids.offsets[:-1][alone]] = words.lengths[alone]  # as the unknown token is
        return ids, np.cumsum(sizes)

    return spell


class _Rewriter(threading.local):
    """Asks the rules about each character once."""

    def __init__(self, rules: BertRules | Charsmap) -> None:
        self._rules = rules
        self._rows, self._reach = np.zeros(0x110000, np.int32), np.zeros(0x110000, np.uint8)
        self._numbers: dict[str, int] = {}  # the rows, from 1 on, by what characters become
        self._spellings = Ragged.from_bytes([b""])

    def words(self, chunks: Ragged) -> tuple[Ragged, Array, Array]:
        """The words, the place in `chunks.flat` of each of their bytes, and each chunk's first."""
        chunks = Ragged(chunks.flat, chunks.offsets - chunks.offsets[0])
        chosen = self._choose(chunks)
        if new := [*self._numbers][len(self._spellings) - 1 :]:
            more = Ragged.from_bytes(map(str.encode, new))
            self._spellings = Ragged.concatenate([self._spellings, more])
        room = 2 * self._spellings.lengths.take(chosen).sum() + 1  # untouched memory is free
        words, (sources, ends) = np.empty(room, np.uint8), np.empty((2, room), np.int64)
        rows, firsts = (self._spellings.values, self._spellings.offsets), chunks.offsets.copy()
        spaced = isinstance(self._rules, Charsmap)
        cut_words(chosen, chunks.offsets, rows, spaced, words, sources, ends, firsts)
        return Ragged(words[: ends[firsts[-1]]], ends[: firsts[-1] + 1]), sources, firsts

    def _choose(self, chunks: Ragged) -> Array:
        """At the first byte of each character, the row of what it becomes."""
        text, rules = chunks.values, self._rules
        chosen, odd = np.zeros(len(text), np.int32), np.empty(len(text), np.int64)
        places = odd[: look_up(text, self._rows, self._reach, chosen, odd)]
        if not chosen[places].all():
            heads = text.take(places[chosen[places] == 0, None] + np.arange(4), mode="clip")
            for character in set(heads.tobytes().decode(errors="ignore")):
                self._rows[ord(character)] = self._number(rules.rewrite(character))
                if isinstance(rules, Charsmap) and rules.attaches(character):
                    self._reach[ord(character)] = SHORT
            places = odd[: look_up(text, self._rows, self._reach, chosen, odd)]
        if isinstance(rules, Charsmap):
            for row in np.unique(np.searchsorted(chunks.offsets, places, "right") - 1).tolist():
                for at, result in rules.exceptions(chunks[row].tobytes().decode()):
                    chosen[chunks.offsets[row] + at] = self._number(result)
        return chosen

    def _number(self, result: str) -> int:
        return self._numbers.setdefault(result, len(self._numbers) + 1)
