"""A byte trie in one array (a double array): a node's child is at its BASE plus the byte.

FALLBACK, the node of the longest proper suffix, makes it an Aho-Corasick automaton as well.
"""

import numpy as np

from tokenflow.kernels.jit import Array, kernel

BASE, PARENT, TOKEN, FALLBACK = range(4)  # a node's columns; TOKEN is -1 where none ends
ROOT = 1  # node 0 stands for none
SPARE = 1024  # rows beyond the last node, so that no look-up leaves the array


@kernel
def child(nodes: Array, node: int, byte: int) -> int:
    """The node that `byte` leads to, or 0."""
    slot = np.int64(nodes[np.uint64(node), BASE]) + np.int64(byte)
    return slot if nodes[np.uint64(slot), PARENT] == node else 0


@kernel
def longest_prefix(nodes: Array, node: int, text: Array, at: int, end: int) -> tuple[int, int]:
    """The last token met by following `text[at:end]` from `node`, and its end; or -1 and `at`."""
    token, stop = -1, at
    while at < end:
        node = child(nodes, node, text[np.uint64(at)])
        if not node:
            break
        at += 1
        if nodes[np.uint64(node), TOKEN] >= 0:
            token, stop = nodes[np.uint64(node), TOKEN], at
    return token, stop


@kernel
def build(
    text: Array, bounds: Array, nodes: Array, queue: Array, links: Array, heads: Array
) -> tuple[int, int]:
    """Fill zeroed `nodes`, and `queue` with their numbers, breadth first.

    Returns the rows needed, which may be more than there were, and the number of nodes. Until a
    node's turn comes, its TOKEN heads a list, through `links`, of the tokens that pass through it.
    """
    labels = heads[256:]
    heads[:256] = -1
    nodes[ROOT, TOKEN] = -1
    for token in range(len(links) - 1, -1, -1):
        if bounds[token] < bounds[token + 1]:
            links[token], nodes[ROOT, TOKEN] = nodes[ROOT, TOKEN], token
    queue[0] = ROOT
    done, queued, depth, level_end = 0, 1, 0, 1
    hole = top = 258  # the first free row, and the first of the rows that are all free
    while done < queued and top + SPARE <= len(nodes):
        if done == level_end:
            depth, level_end = depth + 1, queued
        node, done, count = np.int64(queue[done]), done + 1, 0
        token, nodes[node, TOKEN] = nodes[node, TOKEN], -1
        while token >= 0:
            following, at = links[token], bounds[token] + depth
            if at < bounds[token + 1]:
                labels[count] = byte = np.int64(text[at])
                count += heads[byte] < 0
                links[token], heads[byte] = heads[byte], token
            elif not 0 <= nodes[node, TOKEN] < token:
                nodes[node, TOKEN] = token
            token = following
        if not count:
            continue
        while nodes[hole, PARENT]:
            hole += 1
        # Only children fill the holes that are left behind; a search from there would be slow.
        base = (hole if count == 1 else max(hole, top - 128)) - labels[0]
        while not _fits(nodes, base, labels[:count]):
            base += 1
        nodes[node, BASE] = base
        for byte in labels[:count]:
            slot = base + byte
            nodes[slot, PARENT], nodes[slot, TOKEN], heads[byte] = node, heads[byte], -1
            nodes[slot, FALLBACK] = advance(nodes, np.int64(nodes[node, FALLBACK]), byte)
            queue[queued], queued, top = slot, queued + 1, max(top, slot + 1)
    return top + SPARE, queued


@kernel
def advance(nodes: Array, node: int, byte: int) -> int:
    """The node of the longest suffix, once `byte` is appended, that begins some token."""
    while node:
        found = child(nodes, node, byte)
        if found:
            return found
        node = np.int64(nodes[np.uint64(node), FALLBACK])
    return ROOT


@kernel
def _fits(nodes: Array, base: int, labels: Array) -> bool:
    taken = 0
    for byte in labels:
        taken = nodes[base + byte, PARENT]
        if taken:
            break
    return not taken
