"""Kudo's Unigram model: start from many candidates, fit their probabilities by EM, and prune."""

from collections.abc import Callable

import numpy as np

from tokenflow.algorithms.substrings import frequent_substrings
from tokenflow.console import log
from tokenflow.counts import ChunkCounts
from tokenflow.lattice import Lattice, rounded
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import TrainSettings
from tokenflow.trie import Trie
from tokenflow.vocabulary import BYTES, Vocabulary

ENCODER = "viterbi"

LONGEST = 32  # bytes in a token, by default
CANDIDATES_PER_TOKEN = 12
KEPT = 0.8  # of the tokens, in each round
LEAST_USES = 0.01  # so that every score is finite

# Likelihood alone would often spell a word in two common tokens rather than one rare one. So EM
# flattens the log probabilities, and charges for each token. That saves 1.5% of the tokens.
FLATTENING, CHARGE = 0.2, 3.0


def train(
    counts: ChunkCounts, size: int, settings: TrainSettings, advance: Callable[[int], None]
) -> Vocabulary:
    # Sums of floats depend on their order.
    counts = counts.take(counts.by_frequency())
    tokens, uses = _candidates(counts, size, settings.max_token_length or LONGEST)
    sizes = [len(tokens)]
    while sizes[-1] > size:
        sizes.append(max(size, int(KEPT * sizes[-1])))
    shares = np.diff(np.linspace(256, sizes[-1], len(sizes) + 1).astype(int)).tolist()
    for keep, share in zip([*sizes[1:], size], shares, strict=True):
        lattice = Lattice(Trie(tokens), counts.chunks)
        uses, losses = lattice.expect(FLATTENING * _scores(uses) - CHARGE, counts.counts)
        if settings.verbose:
            log.info(f"{len(tokens):,} tokens spell the text in {uses.sum():,.0f}.")
        kept = np.sort(_best_first(rounded(losses))[:keep])
        tokens, uses = tokens.take(kept), uses[kept]
        advance(share)
    scores = _scores(uses) - CHARGE
    order = _best_first(scores)
    return Vocabulary(tuple(tokens.take(order).to_bytes()), scores=tuple(scores[order].tolist()))


def _candidates(counts: ChunkCounts, size: int, longest: int) -> tuple[Ragged, Array]:
    """The bytes and the frequent substrings, with the text that each covers."""
    found = frequent_substrings(counts, longest, CANDIDATES_PER_TOKEN * size)
    chunks = counts.chunks
    covered = np.bincount(chunks.flat, np.repeat(counts.counts, chunks.lengths), 256)
    tokens = Ragged.concatenate([Ragged.from_bytes(BYTES), found.chunks])
    return tokens, np.concatenate([covered, found.counts])


def _scores(uses: Array) -> Array:
    """EM's maximization step."""
    uses = np.maximum(uses, LEAST_USES)
    return rounded(np.log(uses / uses.sum()))


def _best_first(merits: Array) -> Array:
    """The bytes in their own order, then the other tokens by merit."""
    return np.concatenate([np.arange(256), 256 + np.argsort(-merits[256:], kind="stable")])
