"""Leaf-first pruning (Purason and others, 2025), which leaves no token unreachable."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from tokenflow.adapting.bpe_file import BpeFile, Pair
from tokenflow.errors import UsageError
from tokenflow.ragged import Array


def kept_ids(file: BpeFile, counts: Array, size: int, named: Collection[int]) -> list[int]:
    """The `size` ids that stay, among them the bytes, the added tokens and those `named`.

    A leaf is a token that no other is made from. The rarest leaf goes, and its parts take over its
    count. Of equally rare ones, the last goes first.
    """
    ranks = {pair: rank for rank, pair in enumerate(file.merges)}
    fixed = {
        *named,
        *(id for text, id in file.ids.items() if text in file.added or file.is_byte(text)),
    }
    parts = {
        id: [] if text in file.added else [file.ids.get(part) for part in _parts(text, ranks)]
        for text, id in file.ids.items()
        if len(text) > 1 and not file.is_byte(text)
    }
    users = Counter(part for own in parts.values() for part in own)
    left, totals = set(file.ids.values()), counts.tolist()
    leaves = [(totals[id], -id) for id in left - fixed if not users[id]]
    heapq.heapify(leaves)
    while len(left) > size and leaves:
        count, negated = heapq.heappop(leaves)
        left.remove(-negated)
        for part in parts.get(-negated, ()):
            if part is not None:
                totals[part], users[part] = totals[part] + count, users[part] - 1
                if not (users[part] or part in fixed):
                    heapq.heappush(leaves, (totals[part], -part))
    if len(left) > size:
        raise UsageError(
            f"--prune-to {size} is too small: the bytes, the added tokens and what the chat "
            f"template and configs name take {len(left):,} ids."
        )
    return sorted(left)


def _parts(text: str, ranks: Mapping[Pair, int]) -> list[str]:
    """The pair that forms a token from its own text; or if none does, what the merges leave.

    Files that were converted from ranks list several pairs for a token, of which only one counts.
    """
    parts, never = list(text), len(ranks)
    while len(parts) > 2:
        rank, at = min((ranks.get(pair, never), at) for at, pair in enumerate(pairwise(parts)))
        if rank == never:
            break
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
