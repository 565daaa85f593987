"""From a regex to a graph of its choices. What one character may be is left to `regex`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

import regex

MOST_NODES = 2000

_FLAGS = re.compile(r"(?:\(\?(?:V0|V1(?:-f)?|[isu]+)\))*")
_OPENING = re.compile(r"\((?:\?(?:[=!>]|[isu]*(?:-[is]+)?:|P?<\w+>)|(?![?*]))")
_REPEAT = re.compile(r"([*+?]|\{(?:[0-9]+|[0-9]*,[0-9]*)\})([+?]?)")
_CHARACTER = re.compile(
    r"\\(?:[pPN]\{[\w=:^ -]+\}|[pP][CLMNPSZ]|x\w\w|u\w{4}|U\w{8}|[sSdDwWhafnrtv]|[\W_])"
    r"|[^\\\[(){|^$*+?]"
)
_ENDS = {"$": r"(?=\n?\Z)", r"\Z": r"(?![\s\S])", r"\z": r"\Z"}
_COUNTS = {"*": "0,", "+": "1,", "?": "0,1"}


class Uncompilable(Exception):
    """Says why no automaton can run a pattern."""


class Node(NamedTuple):
    """`depth` is one more than the number of atomic groups around it.

    | kind  | goes on to `then`                                   |
    | take  | after a character that the atom numbered `other` matches |
    | or    | or, failing that, to `other`                        |
    | =, !  | if `other` leads to a match, or if it does not      |
    | >     | which starts an atomic group                        |
    | match | never                                               |
    """

    kind: str
    depth: int = 0
    then: int = 0
    other: int = 0


class _Part(NamedTuple):
    link: Callable[[int, int], int]  # given the node that follows and the depth, adds its nodes
    may_be_empty: bool


class Graph:
    """Node 0 is the match. `atoms` are regexes for one character, and graphs may share them."""

    def __init__(self, pattern: str, atoms: list[str]) -> None:
        self.nodes, self._atoms, self._rest = [Node("match")], atoms, pattern
        self._flags = self._take(_FLAGS)[0]
        whole = self._branches(())
        if self._rest:
            raise Uncompilable(f"of what it has from {self._rest[:12]} on")
        self.start, self.may_be_empty = whole.link(0, 1), whole.may_be_empty

    def _take(self, syntax: re.Pattern[str]) -> list[str]:
        """The match and its groups, if what is left of the pattern starts with one."""
        if not (found := syntax.match(self._rest)):
            return []
        self._rest = self._rest[found.end() :]
        return [found[0], *found.groups()]

    def _add(self, node: Node) -> int:
        if len(self.nodes) == MOST_NODES:
            raise Uncompilable(f"it has over {MOST_NODES:,} parts, with its repeats written out")
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _branches(self, scopes: tuple[str, ...]) -> _Part:
        """`scopes` are the openings of the groups around it that set flags."""
        parts = []
        while part := self._item(scopes):
            repeat = self._take(_REPEAT)
            parts.append(self._repeated(part, *repeat[1:]) if repeat else part)
        first = _sequence(parts)
        if not self._rest.startswith("|"):
            return first
        self._rest = self._rest[1:]
        other = self._branches(scopes)
        return _Part(partial(self._either, first, other), first.may_be_empty or other.may_be_empty)

    def _either(self, first: _Part, other: _Part, then: int, depth: int) -> int:
        return self._add(Node("or", depth, first.link(then, depth), other.link(then, depth)))

    def _item(self, scopes: tuple[str, ...]) -> _Part | None:
        for end, meaning in _ENDS.items():
            if self._rest.startswith(end):
                self._rest = meaning + self._rest[len(end) :]
                return self._item(scopes)
        if opening := self._take(_OPENING):
            return self._group(opening[0], scopes)
        if not (text := self._take(_CHARACTER) or self._set()):
            return None
        flags = self._flags + "".join(scopes)
        if "V1)" in flags and "i" in flags:
            raise Uncompilable("(?V1) lets one letter match two where case is ignored")
        if (atom := flags + text[0] + ")" * len(scopes)) not in self._atoms:
            self._atoms.append(atom)
        number = self._atoms.index(atom)
        return _Part(lambda then, depth: self._add(Node("take", depth, then, number)), False)

    def _set(self) -> list[str]:
        """A set ends at the first bracket that makes it whole."""
        for bracket in re.finditer("]", self._rest if self._rest.startswith("[") else ""):
            with suppress(regex.error):
                regex.compile(self._flags + (text := self._rest[: bracket.end()]))
                self._rest = self._rest[len(text) :]
                return [text]
        return []

    def _group(self, opening: str, scopes: tuple[str, ...]) -> _Part:
        sets_flags = opening.endswith(":") and opening != "(?:"
        body = self._branches((*scopes, opening) if sets_flags else scopes)
        if not self._rest.startswith(")"):
            raise Uncompilable(f"of what it has from {self._rest[:12]} on")
        self._rest = self._rest[1:]
        if opening in ("(?=", "(?!"):
            kind = opening[-1]
            return _Part(lambda to, depth: self._add(Node(kind, depth, to, body.link(0, 1))), True)
        return self._atomic(body) if opening == "(?>" else body

    def _atomic(self, body: _Part) -> _Part:
        def link(then: int, depth: int) -> int:
            return self._add(Node(">", depth, body.link(then, depth + 1)))

        return _Part(link, body.may_be_empty)

    def _repeated(self, body: _Part, counts: str, manner: str) -> _Part:
        limits = _COUNTS.get(counts, counts.strip("{}")).split(",")
        least, most = int(limits[0] or 0), int(limits[-1]) if limits[-1] else None
        if body.may_be_empty and most != 1:
            raise Uncompilable("it repeats something that can match nothing")

        def choice(more: int, then: int, depth: int) -> Node:
            return Node("or", depth, *((then, more) if manner == "?" else (more, then)))

        def link(then: int, depth: int) -> int:
            first, copies = then, least
            if most is None:
                loop = self._add(Node("or"))
                more = body.link(loop, depth)
                self.nodes[loop] = choice(more, then, depth)
                first, copies = (more, least - 1) if least else (loop, 0)
            for _ in range((most or least) - least):
                first = self._add(choice(body.link(first, depth), then, depth))
            for _ in range(copies):
                first = body.link(first, depth)
            return first

        repeated = _Part(link, body.may_be_empty or not least)
        # `regex` takes {1}+ for no repeat at all.
        return self._atomic(repeated) if manner == "+" and (least, most) != (1, 1) else repeated


def _sequence(parts: list[_Part]) -> _Part:
    def link(then: int, depth: int) -> int:
        return reduce(lambda node, part: part.link(node, depth), reversed(parts), then)

    return _Part(link, all(part.may_be_empty for part in parts))
