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
def match(nodes: Array, ending: Array, text: Array, found: Array, lanes: Array) -> None:
    """Every byte must be a token. `lanes` is scratch space: their places, then their nodes."""
    count = LANES if len(text) > 32 * LANES else 1
    share = len(text) // count
    for lane in range(count):
        lanes[lane], lanes[LANES + lane] = lane * share, ROOT
    steps = share if count > 1 else 0
    while steps > 8:
        for _ in range(steps):
            for lane in range(LANES):
                at, node = np.uint64(lanes[lane]), np.uint64(lanes[LANES + lane])
                slot = np.uint64(nodes[node, BASE]) + np.uint64(text[at])
                hit = np.int64(nodes[slot, PARENT] == lanes[LANES + lane])
                found[at] = slot  # overwritten until it is a hit: a branch would be unpredictable
                lanes[lane] += hit
                lanes[LANES + lane] = np.int64(slot) & -hit | nodes[node, FALLBACK] & hit - 1
        for lane in range(LANES):
            steps = min(steps, (lane + 1) * share - lanes[lane])
    # Each lane runs on until it agrees with the next, which began blind to tokens under way.
    for lane in range(count - 1, -1, -1):
        state, own = lanes[LANES + lane], (lane + 1) * share if lane < count - 1 else len(text)
        for place in range(lanes[lane], len(text)):
            state = advance(nodes, state, np.int64(text[place]))
            if place >= own and found[place] == state:
                break
            found[place] = state
    for place in range(len(text)):
        found[place] = ending[np.uint64(found[place])]


@kernel
def confine(
    found: Array, origin: int, bounds: Array, lengths: Array, shorter: Array, longest: int
) -> None:
    """Shorten the tokens that begin before their own row does. `found` starts at `origin`."""
    for row in range(len(bounds) - 1):
        start = bounds[row] - origin
        if start >= len(found):
            break
        for at in range(max(start, 0), min(start + longest, bounds[row + 1] - origin, len(found))):
            while lengths[found[at]] > at + 1 - start:
                found[at] = shorter[found[at]]
