"""Kudo's Unigram model: start from many candidates, fit their probabilities by EM, and prune."""

import numpy as np

from tokenflow.algorithms.base import Context, FromCounts
from tokenflow.algorithms.merging import token_counts
from tokenflow.algorithms.substrings import frequent_substrings
from tokenflow.console import log
from tokenflow.counts import ChunkCounts
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.lattice import Lattice, rounded
from tokenflow.vocabulary.tokens import BYTES
from tokenflow.vocabulary.trie import Trie

LONGEST = 32  # bytes in a token, by default
CANDIDATES_PER_TOKEN = 16
KEPT = 0.85  # of the tokens, in each round
BLOCKS = 8  # of chunks, for threads to share
LEAST_USES = 0.01  # so that every score is finite

# Likelihood alone would often spell a word in two common tokens rather than one rare one. So EM
# flattens the log probabilities, and charges for each token. That saves about 1.5% of the tokens.
FLATTENING, CHARGE = 0.2, 3.0


def _learn(counts: ChunkCounts, size: int, settings: TrainSettings, context: Context) -> Vocabulary:
    # Sums of floats depend on their order, so neither the workers nor the counting may set it.
    rows = counts.by_frequency()
    blocks = [counts.take(rows[first::BLOCKS]) for first in range(BLOCKS)]
    tokens, uses = _candidates(counts, size, settings.max_token_length or LONGEST)
    sizes = [len(tokens)]
    while sizes[-1] > size:
        sizes.append(max(size, int(KEPT * sizes[-1])))
    shares = np.diff(np.linspace(256, sizes[-1], len(sizes) + 1).astype(int)).tolist()
    for keep, share in zip([*sizes[1:], size], shares, strict=True):
        flattened = FLATTENING * _scores(uses) - CHARGE
        uses, losses = _expect(tokens, flattened, blocks, context)
        if settings.verbose:
            log.info(f"{len(tokens):,} tokens spell the text in {uses.sum():,.0f}.")
        kept = np.sort(_best_first(rounded(losses))[:keep])
        tokens, uses = tokens.take(kept), uses[kept]
        context.advance(share)
    scores = _scores(uses) - CHARGE
    order = _best_first(scores)
    return Vocabulary(tuple(tokens.take(order).to_bytes()), scores=tuple(scores[order].tolist()))


def _candidates(counts: ChunkCounts, size: int, longest: int) -> tuple[Ragged, Array]:
    """The bytes and the frequent substrings, with the text that each covers."""
    found = frequent_substrings(counts, longest, CANDIDATES_PER_TOKEN * size)
    tokens = Ragged.concatenate([Ragged.from_bytes(BYTES), found.chunks])
    return tokens, np.concatenate([token_counts(counts.chunks, counts.counts, 256), found.counts])


def _expect(tokens: Ragged, scores: Array, blocks: list[ChunkCounts], context: Context) -> Array:
    """EM's expectation step: each token's uses, and the loss without it."""
    trie = Trie(tokens)

    def expect(block: ChunkCounts) -> Array:
        return Lattice(trie, block.chunks).expect(scores, block.counts)

    return sum(context.map(expect, blocks), np.zeros((2, len(tokens))))


def _scores(uses: Array) -> Array:
    """EM's maximization step."""
    uses = np.maximum(uses, LEAST_USES)
    return rounded(np.log(uses / uses.sum()))


def _best_first(merits: Array) -> Array:
    """The bytes in their own order, then the other tokens by merit."""
    return np.concatenate([np.arange(256), 256 + np.argsort(-merits[256:], kind="stable")])


ALGORITHM = FromCounts("unigram", _learn, ("stop_list_size", "max_token_length"), "viterbi")
