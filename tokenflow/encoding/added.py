"""Cutting added tokens out of texts, as Hugging Face does."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from tokenflow.kernels import literals
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary import AddedToken


class AddedTokens:
    def __init__(self, tokens: Mapping[bytes, AddedToken]) -> None:
        """`tokens` are keyed by the bytes to look for."""
        needles = sorted(tokens, key=len, reverse=True)
        self._tokens = [tokens[needle] for needle in needles]
        self._always = any(not token.special for token in self._tokens)
        self._ids = np.array([token.id for token in self._tokens], np.uint32)
        self._flagged = np.array([t.lstrip or t.rstrip or t.single_word for t in self._tokens])
        self._needles = Ragged.from_bytes(needles)
        self._openers = np.zeros((256, 256), bool)
        for needle in needles:
            self._openers[tuple(needle[:2])] = True

    def encode(
        self, texts: Ragged, allowed: Collection[str], encode_rest: Callable[[Ragged], Ragged]
    ) -> Ragged:
        """Give added tokens their ids (special ones if `allowed`), and pass on what is between."""
        if not (self._always or (allowed and self._tokens)):
            return encode_rest(texts)
        starts, stops, ids = self._matches(texts, allowed)
        if not len(ids):
            return encode_rest(texts)
        cuts = np.sort(np.concatenate([texts.offsets, starts, stops]), kind="stable")
        pieces = Ragged(texts.values, cuts[np.append(True, cuts[1:] > cuts[:-1])])
        is_token = np.zeros(len(pieces), bool)
        is_token[np.searchsorted(pieces.offsets, starts)] = True
        rest = encode_rest(pieces.take(np.flatnonzero(~is_token)))
        both = Ragged.concatenate([rest, Ragged(ids, np.arange(len(ids) + 1))])
        order = np.where(is_token, len(rest) + np.cumsum(is_token), np.cumsum(~is_token)) - 1
        return both.take(order).grouped(pieces, texts)

    def _matches(self, texts: Ragged, allowed: Collection[str]) -> tuple[Array, Array, Array]:
        needles, room = self._needles, len(texts.flat) // 16
        while True:
            found = np.empty((room, 2), np.int64)
            room = literals.find(
                texts.values, texts.offsets, needles.values, needles.offsets, self._openers, found
            )
            if room <= len(found):
                break
        starts, which = found[:room].T
        stops = starts + needles.lengths[which]
        keep = np.array([not t.special or t.text in allowed for t in self._tokens])[which]
        starts, stops, which = starts[keep], stops[keep], which[keep]
        for match in np.flatnonzero(self._flagged[which]):
            starts[match], stops[match] = _widened(
                texts, starts[match], stops[match], self._tokens[which[match]]
            )
        keep = starts < stops
        starts, stops, which = starts[keep], stops[keep], which[keep]
        # What one token swallowed is not there for the next.
        starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(stops)[:-1])
        keep = starts < stops
        return starts[keep], stops[keep], self._ids[which[keep]]


def _widened(texts: Ragged, start: int, stop: int, token: AddedToken) -> tuple[int, int]:
    """A match with the whitespace that it swallows; empty if it may not stand where it does."""
    import regex

    from tokenflow.chunks.unicode16 import pinned

    row = np.searchsorted(texts.offsets, start, "right") - 1
    first, last = texts.offsets[row : row + 2]
    reach = 64
    while True:
        before = texts.values[max(first, start - reach) : start].tobytes().decode(errors="replace")
        after = texts.values[stop : min(last, stop + reach)].tobytes().decode(errors="replace")
        if token.single_word and regex.search(r"\w", pinned(before[-1:] + after[:1])):
            return start, start
        left = len(regex.match(r"\s*", before[::-1])[0].encode()) * token.lstrip
        right = len(regex.match(r"\s*", after)[0].encode()) * token.rstrip
        if max(left, right) < reach - 4:
            return start - left, stop + right
        reach *= 2
