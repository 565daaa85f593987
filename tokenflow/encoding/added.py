"""Cutting added tokens out of texts, as Hugging Face does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from tokenflow import spill
from tokenflow.kernels import literals
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.trie import Trie

_MOST_RANGES = 8  # of first bytes, each of which takes a comparison of all the text
_NO_MATCHES = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint32)


class AddedTokens:
    def __init__(self, tokens: Mapping[bytes, AddedToken]) -> None:
        """`tokens` are keyed by the bytes to look for."""
        self._needles, self._tokens = Ragged.from_bytes(tokens), list(tokens.values())
        self._special = np.array([token.special for token in self._tokens], bool)
        self._always = not self._special.all()
        self._ids = np.array([token.id for token in self._tokens], np.uint32)
        self._flagged = np.array([t.lstrip or t.rstrip or t.single_word for t in self._tokens])
        self._first_bytes = bytes(sorted({needle[0] for needle in tokens if needle}))

    def encode(
        self, texts: Ragged, allowed: Collection[str], encode_rest: Callable[[Ragged], Ragged]
    ) -> Ragged:
        """Give added tokens their ids (special ones if `allowed`), and pass on what is between."""
        starts, stops, ids = self.matches(texts, allowed)
        if not len(ids):
            return encode_rest(texts)
        between = spill.empty(len(texts.flat), np.uint8, texts.values)
        ends, ranks = np.empty((2, len(ids) + len(texts) + 1), np.int64)
        count = literals.cut_out(texts.values, texts.offsets, starts, stops, between, ends, ranks)
        rest = encode_rest(Ragged(between, ends[: count + 1]))
        places = rest.offsets[ranks] - rest.offsets[0]
        dtype = np.promote_types(rest.values.dtype, np.min_scalar_type(ids.max()))
        both = spill.empty(len(rest.flat) + len(ids), dtype, texts.values)
        literals.put_in(read_only(rest.flat, dtype), places, ids, both)
        return Ragged(both, places[len(ids) :] + np.searchsorted(starts, texts.offsets))

    def pieces(self, text: Ragged, allowed: Collection[str]) -> Iterator[tuple[Ragged, int | None]]:
        """One text cut at its tokens: each piece, and its id if it is one of them."""
        done = text.offsets[0]
        for start, stop, id in zip(*self.matches(text, allowed), strict=True):
            yield Ragged(text.values, (done, start)), None
            yield Ragged(text.values, (start, done := stop)), int(id)
        yield Ragged(text.values, (done, text.offsets[1])), None

    def rows_with_any(self, texts: Ragged) -> int:
        """How many of the texts spell one of the tokens."""
        if not self._first_bytes or not len(found := self._find(texts)):
            return 0
        return int(np.count_nonzero(np.diff(found[:, 0].searchsorted(texts.offsets))))

    def may_match(self, text: bytes) -> bool:
        """False if a short text holds none of the tokens that always match."""
        if not self._always or text.translate(None, self._first_bytes) == text:
            return False
        whole = Ragged(np.frombuffer(text, np.uint8), (0, len(text)))
        return bool(len(self._find(whole)))

    @cached_property
    def _automaton(self) -> tuple[Array, Array]:
        """The trie, and a few ranges that cover its first bytes, parted at the widest gaps."""
        firsts = np.frombuffer(self._first_bytes, np.uint8)
        gaps = np.sort(np.argsort(np.diff(firsts))[1 - _MOST_RANGES :])
        ranges = [(part[0], part[-1]) for part in np.split(firsts, gaps + 1)]
        return Trie(self._needles).nodes, np.array(ranges, np.uint8)

    def _find(self, texts: Ragged) -> Array:
        room = len(texts.flat) // 16
        while True:
            found = np.empty((room, 2), np.int64)
            room = literals.find(texts.values, texts.offsets, *self._automaton, found)
            if room <= len(found):
                return found[:room]

    def matches(self, texts: Ragged, allowed: Collection[str]) -> tuple[Array, Array, Array]:
        """The start, stop and id of each token in `texts.values`, with what it swallows."""
        wanted = self._first_bytes and (self._always or allowed)
        if not wanted or not len(found := self._find(texts)):
            return _NO_MATCHES
        starts, which = found.T
        keep = ~self._special
        for token in np.unique(which[self._special[which]]):
            keep[token] = self._tokens[token].text in allowed
        starts, which = starts[keep[which]], which[keep[which]]
        stops = starts + self._needles.lengths[which]
        if not self._flagged[which].any():
            return starts, stops, self._ids[which]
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
