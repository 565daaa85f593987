"""Finding the longest token that ends at each byte of a text, in one pass."""

import numpy as np

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.trie import BASE, FALLBACK, PARENT, ROOT, TOKEN, advance

LANES = 8  # stretches of text that are walked in step, so that their cache misses overlap


@kernel
def link_suffixes(nodes: Array, order: Array, ending: Array, shorter: Array) -> None:
    """Write the longest token that ends each node, and the next longest that ends each token."""
    for node in order:
        token, inherited = nodes[node, TOKEN], ending[nodes[node, FALLBACK]]
        ending[node] = inherited if token < 0 else token
        if token >= 0:
            shorter[token] = inherited


@kernel
def match(
    nodes: Array, ending: Array, longest: int, text: Array, found: Array, lanes: Array
) -> None:
    """Every byte must be a token. `lanes` is scratch space: a place and a node for each."""
    count = LANES if len(text) > 4 * LANES * longest else 1
    share = len(text) // count
    for lane in range(count):
        lanes[lane, 0], lanes[lane, 1] = lane * share, ROOT
    steps = share if count > 1 else 0
    while steps > 8:
        for _ in range(steps):
            for lane in range(LANES):
                at, node = np.uint64(lanes[lane, 0]), np.uint64(lanes[lane, 1])
                slot = np.uint64(nodes[node, BASE]) + np.uint64(text[at])
                hit = np.int64(nodes[slot, PARENT] == lanes[lane, 1])
                found[at] = slot  # overwritten until it is a hit: a branch would be unpredictable
                lanes[lane, 0] += hit
                lanes[lane, 1] = np.int64(slot) & -hit | nodes[node, FALLBACK] & hit - 1
        for lane in range(LANES):
            steps = min(steps, (lane + 1) * share - lanes[lane, 0])
    # Each lane runs on into the next, which began blind to tokens that were under way.
    for lane in range(count - 1, -1, -1):
        state = lanes[lane, 1]
        for place in range(lanes[lane, 0], min((lane + 1) * share + longest + count, len(text))):
            found[place] = state = advance(nodes, state, np.int64(text[place]))
    for place in range(len(text)):
        found[place] = ending[np.uint64(found[place])]


@kernel
def confine(found: Array, bounds: Array, lengths: Array, shorter: Array, longest: int) -> None:
    """Shorten the tokens that begin before their own row does."""
    for row in range(len(bounds) - 1):
        start = bounds[row]
        for at in range(start, min(start + longest, bounds[row + 1])):
            while lengths[found[at]] > at + 1 - start:
                found[at] = shorter[found[at]]
