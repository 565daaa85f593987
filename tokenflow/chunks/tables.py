"""Compiling regexes to the tables that `kernels.automaton` runs.

Each regex becomes two automata. One reads the text backward, and learns at each place which parts
of the regex would lead to a match from there. The other reads that forward, and takes the first
choice that is sure to succeed. So nothing is tried twice, however far a pattern looks ahead.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from tokenflow.chunks.syntax import Graph, Uncompilable
from tokenflow.chunks.unicode16 import CODE_POINTS, matching
from tokenflow.kernels.automaton import HIGH, MOST_ROWS, Tables, lay_out
from tokenflow.ragged import Array

_MOST_EXPLORED = 2 * MOST_ROWS  # states, before those that are alike are merged
_GAP = -1  # in place of a node, within text that the regex misses


class _Place(NamedTuple):
    """What the text holds from some byte on."""

    failures: tuple[int, ...]  # see `_Paths`
    is_cut: bool = False  # by an earlier step, or as the start of a document
    is_inner: bool = False  # within a character. Then `failures` are those before any character


class _Pair(NamedTuple):
    """Two automata. A symbol is twice a character's class, plus one if a piece starts there."""

    backward: Array  # by place and symbol: the place before it. Place 0 is the end of the text
    forward: Array  # by place and state: twice the next state, plus one if a chunk starts here


def compile_steps(steps: tuple[str, ...]) -> Tables:
    """For regexes that cut in turn. However many they are, the text is read only twice."""
    atoms: list[str] = []
    try:
        graphs = [Graph(step, atoms) for step in steps]
        symbols, classes = _classes(atoms)
        return lay_out(symbols, *functools.reduce(_chained, (_pair(g, classes) for g in graphs)))
    except RecursionError:
        raise Uncompilable("it is too long, or nested too deeply") from None


def _classes(atoms: list[str]) -> tuple[Array, list[frozenset[int]]]:
    """Sort characters by the atoms that match them. Class 0 is for a character's later bytes."""
    edges = [np.empty(0, np.int64), *map(matching, atoms)]  # one more, in case there are none
    firsts = np.unique(np.concatenate([[0], *edges]))
    inside = np.array([one.searchsorted(firsts, "right") % 2 == 1 for one in edges])
    kinds, numbers = np.unique(inside, axis=1, return_inverse=True)
    _at_most(HIGH // 2 - 1, len(kinds.T), "classes of characters")
    symbols = np.repeat(2 * numbers.astype(np.uint8) + 2, np.diff(firsts, append=CODE_POINTS))
    return symbols, [frozenset(), *(frozenset(np.flatnonzero(k[1:]).tolist()) for k in kinds.T)]


class _Paths:
    """Where each node leads, given the `failures` of the nodes that take a character.

    A failure is the depth at which the best path fails, or 0 if it matches. A choice is not
    made again once its atomic group has been left, so it settles for failing outside that group.
    """

    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self.takers = {at: node for at, node in enumerate(graph.nodes) if node.kind == "take"}
        self._order = {at: order for order, at in enumerate(self.takers)}
        self._known: dict[tuple[int, ...], dict[tuple[int, bool], tuple[int, int]]] = {}

    def best(
        self, at: int, failures: tuple[int, ...], must_take: bool = False
    ) -> tuple[int, int | None]:
        """The path's failure, and the node after its first character, if it takes one."""
        known: Any = self._known.setdefault(failures, {})

        def follow(at: int, must_take: bool) -> tuple[int, int | None]:
            if (at, must_take) not in known:
                known[at, must_take] = find(at, must_take)
            return known[at, must_take]

        def find(at: int, must_take: bool) -> tuple[int, int | None]:
            kind, depth, then, other = self._nodes[at]
            if kind == "match":
                return int(must_take), None
            if kind == "take":
                return failures[self._order[at]], then
            if kind in "=!" and (follow(other, False)[0] == 0) != (kind == "="):
                return depth, None
            failure, after = follow(then, must_take)
            if kind == "or" and failure >= depth:
                return follow(other, must_take)
            return min(failure, depth), after

        return follow(at, must_take)


def _pair(graph: Graph, classes: list[frozenset[int]]) -> _Pair:
    paths = _Paths(graph)
    takers = paths.takers.values()
    end = tuple(node.depth for node in takers)
    states = [_GAP, *sorted({node.then for node in takers})]
    _at_most(2 * HIGH, len(states), "forward states")

    @functools.cache
    def onward(place: _Place) -> tuple[int, ...]:
        if place.is_inner:
            return place.failures
        return tuple(paths.best(n.then, end if place.is_cut else place.failures)[0] for n in takers)

    def before(place: _Place) -> list[_Place]:
        found = [_Place(onward(place), is_inner=True)] * 2
        for atoms in classes[1:]:
            pairs = zip(takers, onward(place), strict=True)
            failures = tuple(f if node.other in atoms else node.depth for node, f in pairs)
            found += _Place(failures), _Place(failures, is_cut=True)
        return found

    def advance(state: int, place: _Place) -> tuple[int, bool]:
        """The next state, and whether a chunk starts here."""
        if place.is_inner:
            return state, False
        if state != _GAP and not place.is_cut:
            failure, after = paths.best(state, place.failures)
            if not failure and after is not None:
                return after, False
        failure, after = paths.best(graph.start, place.failures, must_take=True)
        if not failure and after is not None:
            return after, True
        matches_nothing = not paths.best(graph.start, place.failures)[0]
        return _GAP, state != _GAP or place.is_cut or matches_nothing

    places, backward = _explore(_Place(end), before)
    numbers = {state: 2 * number for number, state in enumerate(states)}
    moves = [[advance(state, place) for state in states] for place in places]
    forward = [[numbers[state] + cut for state, cut in row] for row in moves]
    return _smallest(_Pair(backward, np.array(forward)))


def _chained(first: _Pair, second: _Pair) -> _Pair:
    """The pair that cuts as `second` does within the pieces of `first`.

    What `second` learns of a place depends on the cuts of `first`, and so on what comes before.
    Its backward state is therefore kept for each forward state that `first` could arrive in.
    """
    symbols = np.arange(first.backward.shape[1])[:, None]

    def before(place: tuple[int, ...]) -> list[tuple[int, ...]]:
        own = first.backward[place[0]]
        moves = first.forward[own]
        others = second.backward[np.array(place[1:])[moves >> 1], symbols | moves & 1]
        return list(map(tuple, np.column_stack([own, others]).tolist()))

    found, backward = _explore((0,) * (1 + first.forward.shape[1]), before)
    places, cuts = np.array(found), []

    def advance(state: tuple[int, int]) -> list[tuple[int, int]]:
        own = first.forward[places[:, 0], state[0]]
        other = second.forward[places[:, 1 + state[0]], state[1]]
        cuts.append(other & 1)
        return list(zip((own >> 1).tolist(), (other >> 1).tolist(), strict=True))

    _, forward = _explore((0, 0), advance)
    return _smallest(_Pair(backward, (2 * forward + cuts).T))


def _explore(start: Hashable, successors: Callable[[Any], Any]) -> tuple[list[Any], Array]:
    """Every state that can be reached, and for each a row with its successors' numbers."""
    found, numbers, rows = [start], {start: 0}, []
    for state in found:
        following = successors(state)
        for new in dict.fromkeys(following):
            if new not in numbers:
                numbers[new] = len(found)
                found.append(new)
        _at_most(_MOST_EXPLORED, len(found), "states")
        rows.append([numbers[new] for new in following])
    return found, np.array(rows)


def _smallest(pair: _Pair) -> _Pair:
    """With states merged that no text tells apart."""
    backward, forward = pair
    kept, numbers = _alike(forward.T & 1, forward.T >> 1)
    forward = (2 * numbers[forward >> 1] + (forward & 1))[:, kept]
    _at_most(HIGH, len(kept), "forward states")
    kept, numbers = _alike(forward, backward)
    _at_most(MOST_ROWS, len(kept), "backward states")
    return _Pair(numbers[backward[kept]], forward[kept])


def _alike(outputs: Array, moves: Array) -> tuple[Array, Array]:
    """One state of each kind, and each state's kind. State 0 is of kind 0."""
    rows, count = outputs, 0
    while True:
        kinds: dict[bytes, int] = {}
        numbers = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows])
        if len(kinds) == count:
            return np.unique(numbers, return_index=True)[1], numbers
        rows, count = np.column_stack([numbers, numbers[moves]]), len(kinds)


def _at_most(most: int, count: int, what: str) -> None:
    if count > most:
        raise Uncompilable(f"its automaton would have over {most:,} {what}")
