"""Passes over all the ways to spell a chunk in scored tokens. Scores are log probabilities.

`found[at]` is the longest token that ends at a byte, and `shorter` leads from it to the others.
`reach[i]` is scratch: the score of the chunk's first `i` bytes, by the best path or by all.
"""

import numpy as np

from tokenflow.kernels.chance import uniform
from tokenflow.kernels.jit import Array, kernel

Tokens = tuple[Array, Array, Array]  # each one's length, next shorter suffix, and score

_DISCOUNT = 1.8  # off the count of a chunk that is one token: rare words recur less in other text
_LEAST_SHARE = 1e-10  # below this, rounding errors would decide


@kernel
def choose_best(found: Array, bounds: Array, tokens: Tokens, reach: Array) -> None:
    """Put in `found` the last token of the best path to each byte. Ties go to the longest."""
    lengths, shorter, scores = tokens
    for chunk in range(len(bounds) - 1):
        row = found[bounds[chunk] : bounds[chunk + 1]]
        for at in range(len(row)):
            token, best = row[at], -np.inf
            while token >= 0:
                score = reach[at + 1 - lengths[token]] + scores[token]
                if score > best:
                    row[at], best = token, score
                token = shorter[token]
            reach[at + 1] = best


@kernel
def choose_by_chance(
    found: Array, bounds: Array, tokens: Tokens, reach: Array, seeds: Array
) -> None:
    """The same, but each last token is drawn by its share of the paths that end there."""
    lengths, shorter, scores = tokens
    for chunk in range(len(bounds) - 1):
        row = found[bounds[chunk] : bounds[chunk + 1]]
        _sum_paths(row, tokens, reach)
        for at in range(len(row)):
            token, left = row[at], uniform(seeds[chunk], at)
            while shorter[token] >= 0:
                left -= np.exp(reach[at + 1 - lengths[token]] + scores[token] - reach[at + 1])
                if left < 0:
                    break
                token = shorter[token]
            row[at] = token


@kernel
def trace(chosen: Array, bounds: Array, lengths: Array, real: int, starts: Array) -> None:
    """Follow the chosen tokens back from each chunk's end, packing them at the array's end.

    `starts` gets each chunk's place there. Tokens from `real` on are dropped.
    """
    starts[-1] = first = len(chosen)
    for chunk in range(len(bounds) - 2, -1, -1):
        end = bounds[chunk + 1]
        while end > bounds[chunk]:
            token = chosen[end - 1]
            end -= lengths[token]
            if token < real:
                first -= 1
                chosen[first] = token
        starts[chunk] = first


@kernel
def add_expected(
    found: Array,
    bounds: Array,
    tokens: Tokens,
    reach: Array,
    counts: Array,
    uses: Array,
    losses: Array,
) -> None:
    """EM's expectation step. Where a token has a share of the paths, the rest remain without it."""
    lengths, shorter, scores = tokens
    for chunk in range(len(bounds) - 1):
        row = found[bounds[chunk] : bounds[chunk + 1]]
        _sum_paths(row, tokens, reach)
        cuts = reach[len(row) + 1 : 2 * len(row) + 2]  # the share that is cut at each place
        for at in range(len(row)):
            cuts[at] = 0
        cuts[-1] = 1
        for end in range(len(row), 0, -1):
            token = row[end - 1]
            while token >= 0:
                start = end - lengths[token]
                share = cuts[end] * np.exp(reach[start] + scores[token] - reach[end])
                cuts[start] += share
                uses[token] += counts[chunk] * share
                weight = max(counts[chunk] - _DISCOUNT * (end - start == len(row)), 0.0)
                losses[token] += weight * _loss(share)
                token = shorter[token]


@kernel
def _loss(share: float) -> float:
    """-log(1 - share). Most shares are small, and for those its series is as exact and faster."""
    if share < 0.005:
        return share * (1 + share * (1 / 2 + share * (1 / 3 + share * (1 / 4 + share / 5))))
    return -np.log(max(1 - share, _LEAST_SHARE))


@kernel
def _sum_paths(row: Array, tokens: Tokens, reach: Array) -> None:
    lengths, shorter, scores = tokens
    for end in range(1, len(row) + 1):
        token = row[end - 1]
        # The sum is kept relative to its largest term, so that no chunk is too long for it.
        top, total = reach[end - lengths[token]] + scores[token], 1.0
        while shorter[token] >= 0:
            token = shorter[token]
            score = reach[end - lengths[token]] + scores[token]
            if score > top:
                top, total = score, total * np.exp(top - score) + 1
            else:
                total += np.exp(score - top)
        reach[end] = top + np.log(total)
