"""Showing a function's `**settings` as keywords, to `help()` and to notebooks."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from tokenflow.settings import keywords
from tokenflow.settings.base import Settings

F = TypeVar("F", bound=Callable[..., Any])


def takes(group: type[Settings]) -> Callable[[F], F]:
    """Add the group's settings to a function's signature and docstring. Calls are unchanged.

    Type checkers do not run it, so also write `**settings: Unpack[keywords.GROUP]`.
    """
    types = getattr(keywords, group.__name__).__annotations__

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *parameters, rest = signature.parameters.values()
        lines = [inspect.getdoc(function) or "", "", "Settings:"]
        for name, field in sorted(group.model_fields.items()):
            if name not in signature.parameters:
                shown = {"default": field.default, "annotation": types.get(name, Any)}
                parameters.append(inspect.Parameter(name, rest.KEYWORD_ONLY, **shown))
                lines.append(f"    {name}: {field.description}")
        function.__signature__ = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines).strip()
        return function

    return decorate
