"""Running code once on stand-ins for texts, to get a short function that does the same for others.

A stand-in is no string, so nothing can read it unseen. Each operation on one becomes a line of
the function. Each answer that could steer the code, such as a comparison's, becomes a check that
it comes out the same again. So for any texts that pass the checks, the code would have taken the
same path and joined the same pieces. An operation that is not known here ends the trace.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from jinja2 import Environment, Undefined
from jinja2.nodes import EvalContext
from markupsafe import Markup

from tokenflow.chats.typed import PROBE

# In a pattern, each unknown text is one surrogate. No text that is encoded holds any.
_FIRST_HOLE, _HOLES = 0xD800, 0x800
_HOLE = re.compile("([\ud800-\udfff])")
SCALARS = (str, int, float, bool, type(None), Markup)
SETTING = (Environment, EvalContext)  # some filters are given these, which never change


class UntraceableError(BaseException):
    """No Exception, so that no filter can take it for a failure of its own."""


def untraceable(*_: Any) -> NoReturn:
    raise UntraceableError


class Trace:
    def __init__(self, texts: Sequence[str]) -> None:
        self._lines: list[str] = []
        self._values: dict[str, Any] = {}  # what each variable holds for these texts
        self._constants: dict[str, Any] = {}
        self._names: dict[Any, str] = {}  # of the constants
        self._results: dict[str, Any] = {}  # by their code, so that equal texts get one hole
        self.inputs = [self._unknown(text) for text in texts]

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Record a call of a function whose result depends on its arguments alone."""
        given = [*map(self._code, args), *[f"**{self._code(kwargs)}"] * bool(kwargs)]
        code = f"{self._constant(function, function)}({', '.join(given)})"
        if code not in self._results:
            try:
                value = eval(code, self._constants, self._values)
            except Exception:  # other texts may not fail, and no check would tell them apart
                untraceable()
            self._results[code] = self._record(code, value)
        return self._results[code]

    def pin(self, number: Unknown) -> int:
        """Its value, which other texts must then give too."""
        value = self._values[self._code(number)]
        self.apply(operator.eq, number, operator.index(value))
        return int(value)

    def text(self, pattern: str) -> str | Unknown:
        return Unknown(self, pattern) if has_holes(pattern) else pattern

    def compiled(self, result: Any) -> Callable[[Sequence[str]], Any]:
        """A function of other texts: `result` as it is for them, or None if a check fails.

        Its source holds only names that are made here. All of a template's text is in constants.
        """
        inputs = "".join(f"v{number}, " for number in range(len(self.inputs)))
        lines = [f"({inputs}) = texts", *self._lines, f"return {self._code(result)}"]
        exec("\n ".join(["def stencil(texts):", *lines]), self._constants)
        return self._constants.pop("stencil")

    def _record(self, code: str, value: Any) -> Any:
        if value is None or type(value) is bool:
            self._lines.append(f"if {code} is not {value}: return")
            return value
        kind = self._constant(type(value), type(value))
        if isinstance(value, Undefined):
            self._lines.append(f"if type({code}) is not {kind}: return")
            return value
        if type(value) not in (*SCALARS, list, tuple, dict) or PROBE in str(value):
            raise UntraceableError
        self._lines.append(f"if type(v{len(self._values)} := {code}) is not {kind}: return")
        return self._unknown(value)

    def _unknown(self, value: Any) -> Unknown:
        if (number := len(self._values)) == _HOLES:
            raise UntraceableError
        self._values[f"v{number}"] = value
        return Unknown(self, chr(_FIRST_HOLE + number), type(value))

    def _code(self, value: Any) -> str:
        if isinstance(value, Unknown):
            names = [
                f"v{ord(part) - _FIRST_HOLE}" if odd % 2 else self._code(part)
                for odd, part in enumerate(_HOLE.split(value.pattern))
                if part
            ]
            return names[0] if len(names) == 1 else f"''.join(({', '.join(names)}))"
        if type(value) in (list, tuple):
            items = "".join(f"{self._code(item)}, " for item in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{self._code(k)}: {self._code(v)}' for k, v in value.items())}}}"
        if type(value) is slice:
            return f"slice(*{self._code((value.start, value.stop, value.step))})"
        if type(value) in SCALARS:
            return self._constant(value, repr(value))
        if isinstance(value, (Undefined, *SETTING)):
            return self._constant(value, (type(value),))
        raise UntraceableError

    def _constant(self, value: Any, key: Any) -> str:
        if key not in self._names:
            self._names[key] = f"c{len(self._names)}"
            self._constants[self._names[key]] = value
        return self._names[key]


def _recorded(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Unknown, *others: Any) -> Any:
        return self.trace.apply(function, *((*others, self) if reflected else (self, *others)))

    return method


class Unknown:
    """A value that depends on the texts. Its type does not."""

    __slots__ = ("kind", "pattern", "trace")

    def __init__(self, trace: Trace, pattern: str, kind: type = str) -> None:
        self.trace, self.pattern, self.kind = trace, pattern, kind

    def __add__(self, other: Any) -> Any:
        return self._sum(self, other)

    def __radd__(self, other: Any) -> Any:
        return self._sum(other, self)

    def _sum(self, *both: Any) -> Any:
        if all((own.kind if isinstance(own, Unknown) else type(own)) is str for own in both):
            return Unknown(self.trace, "".join(map(pattern_of, both)))
        return self.trace.apply(operator.add, *both)

    def __index__(self) -> int:
        return self.trace.pin(self)

    def __len__(self) -> int:
        return self.trace.pin(self.trace.apply(len, self))

    def __iter__(self) -> Iterator[Any]:
        items = self.trace.apply(list, self)
        return (items[number] for number in range(len(items)))

    __bool__, __contains__ = _recorded(bool), _recorded(operator.contains)
    __getitem__, __neg__ = _recorded(operator.getitem), _recorded(operator.neg)
    __eq__, __ne__ = _recorded(operator.eq), _recorded(operator.ne)
    __lt__, __le__ = _recorded(operator.lt), _recorded(operator.le)
    __gt__, __ge__ = _recorded(operator.gt), _recorded(operator.ge)
    __sub__, __rsub__ = _recorded(operator.sub), _recorded(operator.sub, reflected=True)
    __str__ = __repr__ = __format__ = __hash__ = __rmod__ = untraceable


def has_holes(pattern: str) -> bool:
    return bool(_HOLE.search(pattern))


def up_to_known(pattern: str) -> str:
    """As much of a pattern's start as decides its first character, though holes may be empty."""
    return re.match("[\ud800-\udfff]*.?", pattern, re.DOTALL)[0]  # type: ignore[index]


def pattern_of(text: str | Unknown) -> str:
    if isinstance(text, Unknown):
        return text.pattern if text.kind is str else untraceable()
    return untraceable() if has_holes(text) else text
