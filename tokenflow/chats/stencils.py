"""Rendering conversations that differ only in their texts without running the template again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from tokenflow.chats.messages import Message
from tokenflow.chats.replies import Texts
from tokenflow.chats.shapes import shared_start
from tokenflow.chats.tracing import (
    Trace,
    UntraceableError,
    has_holes,
    pattern_of,
    untraceable,
    up_to_known,
)

Cut = tuple[Sequence[str], Sequence[str]]  # a text, of which every second piece is trained; notes

_KEPT = ("role", "type", "name")  # strings that are part of a skeleton
_MOST = 32  # for one skeleton


def skeleton(messages: list[Message]) -> tuple[Any, list[str]]:
    """All that is not a text, as a key; and the texts."""
    texts = [message["content"] for message in messages if len(message) == 2]
    if len(texts) == len(messages):
        first_keys = map(next, map(iter, messages))  # their order shows in JSON
        return (*[message["role"] for message in messages], *first_keys), texts
    texts = []
    return repr(_refilled(messages, lambda text: _moved(text, texts))), texts


def _moved(text: str, texts: list[str]) -> str:
    texts.append(text)
    return ""


def _refilled(value: Any, new: Callable[[str], Any]) -> Any:
    if type(value) is dict:
        kept = (*_KEPT, "content") if "tool_calls" in value and not value.get("content") else _KEPT
        return {key: own if key in kept else _refilled(own, new) for key, own in value.items()}
    if type(value) is list:
        return [_refilled(item, new) for item in value]
    return new(value) if type(value) is str else value


class Stencils:
    """For one skeleton: a function for each path that the template has been seen to take."""

    def __init__(self) -> None:
        self._known: list[Callable[[Sequence[str]], Any]] = []
        self._misses = 0

    def filled(self, texts: Sequence[str]) -> Cut | None:
        """None where the template must be run."""
        for stencil in self._known:
            try:
                found = stencil(texts)
            except Exception:  # the template will fail too, and name the cause
                return None
            if found is not None:
                return found or None
        self._misses += 1
        return None

    @property
    def are_wanting(self) -> bool:
        """A trace costs as much as several rows, so a rare skeleton gets none."""
        return self._misses > 2 + len(self._known) and len(self._known) < _MOST

    def learn(
        self, messages: list[Message], expected: Cut, cut: Callable[[list[Message], Texts], Cut]
    ) -> None:
        """Trace `cut`, which has given `expected` for these messages."""
        self._misses, texts = 0, skeleton(messages)[1]
        try:
            trace = Trace(texts)
        except UntraceableError:
            self._known.append(lambda texts: ())
            return
        inputs: Iterator[Any] = iter(trace.inputs)
        stencil = None
        with suppress(Exception, UntraceableError):
            segments, notes = cut(_refilled(messages, lambda _: next(inputs)), _Patterns(trace))
            stencil = trace.compiled(([*map(trace.text, segments)], notes))
        is_right = stencil and stencil(texts) == expected
        self._known.append(stencil if stencil and is_right else trace.compiled(()))


class _Patterns(Texts):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def spelled(self, value: Any) -> str:
        return pattern_of(value)

    def shared(self, start: str, text: str) -> int:
        count = self._alike(start, text)
        rests = up_to_known(start[count:]), up_to_known(text[count:])
        is_open = rests[0] and has_holes("".join(rests))
        if is_open and self._trace.apply(_begin_alike, *map(self._trace.text, rests)):
            untraceable()
        return count

    def begins(self, text: str, start: str) -> bool:
        if (count := self._alike(start, text)) == len(start):
            return True
        rests = text[count:], start[count:]
        is_open = has_holes(rests[0][:1] + rests[1][:1])
        if is_open and self._trace.apply(str.startswith, *map(self._trace.text, rests)):
            untraceable()
        return False

    def _alike(self, start: str, text: str) -> int:
        """Two holes are alike if their texts are: one that is trimmed and one that is not, say."""
        count = shared_start(start, text)
        while count < min(len(start), len(text)):
            one, other = start[count], text[count]
            if not (
                has_holes(one)
                and has_holes(other)
                and self._trace.text(one) == self._trace.text(other)
            ):
                break
            count += 1 + shared_start(start[count + 1 :], text[count + 1 :])
        return count

    def holds(self, text: str, part: str) -> bool:
        return part in text or part in self._trace.text(text)

    def known(self, text: str) -> str:
        return untraceable() if has_holes(text) else text


def _begin_alike(start: str, text: str) -> bool:
    return text.startswith(start[:1])
