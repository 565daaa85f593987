"""The sandbox in which a template runs on stand-ins. It closes each way to read one unseen."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import wraps
from typing import Any

from jinja2 import Template, Undefined, nodes
from jinja2.visitor import NodeTransformer

from tokenflow.chats.sandbox import Sandbox
from tokenflow.chats.tracing import SCALARS, SETTING, Trace, Unknown, pattern_of, untraceable

# These only pass a list's items on, to tests and filters that are traced themselves.
_PASSING = {"map", "select", "reject", "selectattr", "rejectattr", "default", "d"}
# These never look inside an item.
_SHALLOW = {"length", "count", "first", "last", "reverse", "list", "items"}
_OF_TYPES = {
    *("defined", "undefined", "none", "boolean", "true", "false", "number", "integer", "float"),
    *("string", "mapping", "iterable", "sequence"),
}
_JOIN = "~"  # the name of a filter that no template can spell


class TracedSandbox(Sandbox):
    def __init__(self, today: date) -> None:
        super().__init__(today, finalize=_printed)
        for name, function in self.filters.items():
            if name not in _PASSING:
                self.filters[name] = _shallow(function) if name in _SHALLOW else _deep(function)
        tests: dict[str, Any] = self.tests
        for name, test in tests.items():
            tests[name] = _of_type(test) if name in _OF_TYPES else _shallow(test)
        self.filters[_JOIN] = lambda values: self.concat(map(_printed, values))

    def traced(self, source: str) -> Template:
        tree = self.parse(source)
        if tree.find(nodes.EvalContextModifier):  # autoescape reads all that is printed
            untraceable()
        return self.from_string(_Joins().visit(tree).set_environment(self))

    @staticmethod
    def concat(pieces: Iterable[Any]) -> Any:
        texts: list[Any] = [
            piece.text if isinstance(piece, _Printed) else piece for piece in pieces
        ]
        trace = _trace_among(texts)
        return trace.text("".join(map(pattern_of, texts))) if trace else "".join(texts)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not isinstance(obj, Unknown):
            return super().getattr(obj, attribute)
        if obj.kind is not str or attribute.startswith(("_", "format", "maketrans")):
            untraceable()
        if not hasattr(str, attribute):
            return self.undefined(obj="", name=attribute)
        return _method(obj, getattr(str, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Unknown) and type(argument) is str:
            return self.getattr(obj, argument)
        if trace := _trace_among([obj, argument]):
            return trace.apply(super().getitem, obj, argument)
        return super().getitem(obj, argument)


class _Joins(NodeTransformer):
    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        values = nodes.List([*map(self.visit, node.nodes)])
        return nodes.Filter(values, _JOIN, [], [], None, None).set_lineno(node.lineno)


class _Printed(str):
    """Carries a stand-in through the `str` that Jinja calls on all output, as far as `concat`."""

    text: Unknown

    def __str__(self) -> str:
        return self


def _printed(value: Any) -> str:
    if not (trace := _trace_inside(value)):
        return str(value)
    printed = _Printed()
    is_text = isinstance(value, Unknown) and value.kind is str
    printed.text = value if is_text else trace.apply(str, value)
    return printed


def _method(text: Unknown, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: text.trace.apply(function, text, *args, **kwargs)


def _trace_among(values: Iterable[Any]) -> Trace | None:
    return next((value.trace for value in values if isinstance(value, Unknown)), None)


def _trace_inside(value: Any) -> Trace | None:
    if isinstance(value, Unknown):
        return value.trace
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(_trace_inside, items)), None)
    if not isinstance(value, (*SCALARS, *SETTING, Undefined, range)):
        untraceable()  # there is no telling what it holds
    return None


def _shallow(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        trace = _trace_among([*args, *kwargs.values()])
        return trace.apply(function, *args, **kwargs) if trace else function(*args, **kwargs)

    return traced


def _deep(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if function.__name__.endswith("do_join"):  # the one that is sure to use up an iterator
            args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
        trace = _trace_inside((args, kwargs))
        return trace.apply(function, *args, **kwargs) if trace else function(*args, **kwargs)

    return traced


def _of_type(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: test(value.kind() if isinstance(value, Unknown) else value)
