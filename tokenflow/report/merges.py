"""What a BPE vocabulary's merges tell: how a token was built, and what fewer merges would do."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenflow.ragged import Array, offsets_of
from tokenflow.report.tokens import spell
from tokenflow.tokenizer import Tokenizer


@dataclass(frozen=True)
class MergeStep:
    merge: int  # its place in the list, from one; zero for the bytes before any merge
    tokens: list[str]
    joined: list[int]  # which of `tokens` this merge made


class Merges:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._taken_whole = {*tokenizer.vocabulary.stop_list, *tokenizer.special_tokens.values()}
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(tokenizer.merges)))}

    def steps(self, id: int) -> list[MergeStep]:
        """The merges replayed on a token's bytes; none if they do not arrive at the token."""
        pieces = [bytes([byte]) for byte in self._tokenizer.token_bytes(id)]
        if id in self._taken_whole:
            return []
        steps = [MergeStep(0, self._spell(pieces), [])]
        while known := [pair for pair in pairwise(pieces) if pair in self._ranks]:
            pair = min(known, key=self._ranks.__getitem__)
            pieces, joined = _join(pieces, pair)
            steps.append(MergeStep(self._ranks[pair] + 1, self._spell(pieces), joined))
        return steps if len(pieces) == 1 else []

    def _spell(self, pieces: list[bytes]) -> list[str]:
        return [spell(piece, self._tokenizer.splitting.charset) for piece in pieces]


def _join(pieces: list[bytes], pair: tuple[bytes, bytes]) -> tuple[list[bytes], list[int]]:
    result: list[bytes] = []
    joined = []
    for piece in pieces:
        if result and (result[-1], piece) == pair:
            result[-1] += piece
            joined.append(len(result) - 1)
        else:
            result.append(piece)
    return result, joined


def tokens_by_size(tokenizer: Tokenizer, frequencies: Array) -> dict[int, int]:
    """The tokens that the same text would take if the last merges were dropped, by vocabulary size.

    Dropping the last merge splits each token that it made in two and changes nothing else, so
    no text is encoded again. Where that does not hold, the tokenizer's own size is the only one.
    """
    size, total = tokenizer.vocab_size, int(frequencies.sum())
    if not _can_be_undone(tokenizer):
        return {size: total}
    counts, uses = frequencies.tolist(), []
    for left, right, merged in zip(*tokenizer.vocabulary.merges[::-1].T.tolist(), strict=True):
        uses.append(counts[merged])
        counts[left] += counts[merged]
        counts[right] += counts[merged]
    extra = offsets_of(uses)  # by the number of merges dropped
    smaller = [2**power for power in range(9, 25) if size - len(uses) <= 2**power < size]
    return {n: total + int(extra[size - n]) for n in [*smaller, size]}


def _can_be_undone(tokenizer: Tokenizer) -> bool:
    """Whether each token has one merge, after those of its halves, and no other way to arise."""
    vocabulary = tokenizer.vocabulary
    left, right, merged = vocabulary.merges.T
    ranks = np.arange(len(merged))
    made_by = np.full(vocabulary.size, -1)
    made_by[merged] = ranks
    return bool(
        tokenizer.encoder == "merges"
        and not tokenizer.sampling.strength
        and (made_by[list(vocabulary.whole)] < 0).all()
        and (made_by[merged] == ranks).all()
        and (np.maximum(made_by[left], made_by[right]) < ranks).all()
    )
