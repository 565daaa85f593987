"""The language of `--where`: the part of SQL's conditions that tests columns against values."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tokenflow.errors import UsageError

Value = str | int | float | bool

_TOKEN = re.compile(
    r"""(?P<number>[-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
    | (?P<word>\w+)
    | (?P<text>'(?:[^']|'')*')
    | (?P<quoted>"(?:[^"]|"")*"|`[^`]*`)
    | (?P<sign><=|>=|<>|!=|==|\S)""",
    re.VERBOSE,
)
_SPELLINGS = {"==": "=", "<>": "!="}
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "like", "ilike", "between", "true", "false"}
_FUNCTIONS = ("length", "lower")
_MAX_DEPTH = 50


@dataclass(frozen=True)
class Test:
    column: str  # a dotted path
    items: tuple[int | str, ...] = ()  # further in: places in lists, from one, and keys
    function: str | None = None
    operator: str = "="  # a comparison, "in", "like", "ilike" or "null"
    values: tuple[Value, ...] = (True,)


@dataclass(frozen=True)
class Logic:
    operator: str  # "and", "or" or "not"
    terms: tuple[Condition, ...]


Condition = Test | Logic


@functools.lru_cache(64)
def parse(conditions: tuple[str, ...]) -> Logic:
    """The condition that all of these hold."""
    return Logic("and", tuple(_Parser(text).whole() for text in conditions))


def tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    else:
        for term in condition.terms:
            yield from tests_in(term)


def columns_in(conditions: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(test.column for test in tests_in(parse(conditions))))


def part_on(conditions: tuple[str, ...], columns: set[str]) -> Logic:
    """What the conditions demand of these columns alone. It may have no terms."""
    terms = _demands(parse(conditions))
    return Logic("and", tuple(t for t in terms if {x.column for x in tests_in(t)} <= columns))


def _demands(condition: Condition) -> Iterator[Condition]:
    if isinstance(condition, Logic) and condition.operator == "and":
        for term in condition.terms:
            yield from _demands(term)
    else:
        yield condition


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at, self.depth = text, list(_TOKEN.finditer(text)), 0, 0

    def whole(self) -> Condition:
        condition = self.either()
        if self.kind:
            raise self.expected("`and`, `or` or a comparison")
        return condition

    def either(self) -> Condition:
        return self.chain("or", lambda: self.chain("and", self.term))

    def chain(self, word: str, term: Callable[[], Condition]) -> Condition:
        terms = [term()]
        while self.take(word):
            terms.append(term())
        return Logic(word, tuple(terms)) if terms[1:] else terms[0]

    def term(self) -> Condition:
        if not (opening := self.take("not", "(")):
            return self.test()
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise UsageError(f"it is nested more than {_MAX_DEPTH} deep. Simplify it.")
        inner = Logic("not", (self.term(),)) if opening == "not" else self.either()
        if opening == "(":
            self.need(")")
        self.depth -= 1
        return inner

    def test(self) -> Condition:
        if self.kind in ("number", "text"):
            value, sign = self.value(), self.need(*_MIRRORED)
            return replace(self.column(), operator=_MIRRORED[sign], values=(value,))
        column = self.column()
        if sign := self.take(*_MIRRORED):
            return replace(column, operator=sign, values=(self.value(),))
        test: Condition
        if self.take("is"):
            negated, word = self.take("not"), self.need("null", "true", "false")
            test = replace(column, operator="null", values=())
            if word != "null":
                is_equal = replace(column, values=(word == "true",))
                test = Logic("and", (Logic("not", (test,)), is_equal))
        else:
            negated = self.take("not")
            word = (self.need if negated else self.take)("in", "between", "like", "ilike")
            test = self.after(word, column) if word else column
        return Logic("not", (test,)) if negated else test

    def after(self, word: str, column: Test) -> Condition:
        if word == "between":
            low, _, high = self.value(), self.need("and"), self.value()
            ends = (">=", low), ("<=", high)
            return Logic("and", tuple(replace(column, operator=s, values=(v,)) for s, v in ends))
        if word != "in":
            if self.kind not in ("text", "quoted"):
                raise self.expected("a pattern in quotes, such as '%.org'")
            return replace(column, operator=word, values=(self.value(),))
        closing, values = ")" if self.need("(", "[") == "(" else "]", [self.value()]
        while self.need(closing, ",") == ",":
            values.append(self.value())
            if isinstance(values[-1], str) != isinstance(values[0], str):
                raise UsageError("a list mixes text with other values.")
        return replace(column, operator="in", values=tuple(values))

    def column(self) -> Test:
        if self.word in _KEYWORDS:
            raise self.expected("a column", " If that is its name, put it in double quotes.")
        names = [self.name()]
        if self.take("("):
            if names[0].lower() not in _FUNCTIONS:
                known = " and ".join(_FUNCTIONS)
                raise UsageError(f"there is no function {names[0]!r}. There are {known}.")
            inner = self.path([self.name()])
            self.need(")")
            return replace(inner, function=names[0].lower())
        return self.path(names)

    def path(self, names: list[str]) -> Test:
        items: list[int | str] = []
        while self.take("."):
            names.append(self.name())
        while sign := self.take("[", "."):
            items.append(self.item() if sign == "[" else self.name())
        return Test(".".join(names), tuple(items))

    def item(self) -> int | str:
        is_key = self.kind in ("text", "quoted")
        if not (is_key or (self.word.isdecimal() and len(self.word) < 10 and int(self.word))):
            raise self.expected("a key in quotes or a place", " As in SQL, the first is [1].")
        item, _ = self.next(), self.need("]")
        return _unquoted(item) if is_key else int(item)

    def name(self) -> str:
        if self.kind not in ("word", "quoted") or self.word in ('""', "``"):
            raise self.expected("a column")
        return _unquoted(self.next()) if self.kind == "quoted" else self.next()

    def value(self) -> Value:
        if self.kind in ("text", "quoted"):
            return _unquoted(self.next())
        if self.kind == "number":
            number = self.next()
            is_whole = re.fullmatch(r"[-+]?[\d_]{1,30}", number) and abs(int(number)) < 2**63
            return int(number) if is_whole else float(number)
        if word := self.take("true", "false"):
            return word == "true"
        if self.word in ("null", "none"):
            raise self.expected("a value", " To find nulls, write `is null`.")
        raise self.expected("a value", " Text goes in straight quotes, as in 'en'.")

    @property
    def kind(self) -> str | None:
        return self.tokens[self.at].lastgroup if self.at < len(self.tokens) else None

    @property
    def word(self) -> str:
        word = self.tokens[self.at][0].lower() if self.kind else ""
        return _SPELLINGS.get(word, word)

    def next(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1][0]

    def take(self, *words: str) -> str:
        """Pass the next token if it is one of these, and say which."""
        word = self.word if self.word in words else ""
        self.at += bool(word)
        return word

    def need(self, *words: str) -> str:
        if not (word := self.take(*words)):
            raise self.expected(" or ".join(f"`{word}`" for word in words))
        return word

    def expected(self, what: str, hint: str = "") -> UsageError:
        rest = self.text[self.tokens[self.at].start() :] if self.kind else ""
        place = f"at {rest[:30]!r}" if rest else "at its end"
        return UsageError(f"it needs {what} {place}.{hint}")


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])
