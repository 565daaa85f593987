"""Finding the replies in a rendered conversation, for any template.

A reply begins where the prompt that leads to it ends. It ends where the conversation would, had
it stopped there. Nothing is found by searching for what a message says.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tokenflow.chats.exchange import Style
from tokenflow.chats.messages import BadChatError, Message
from tokenflow.chats.shapes import shared_start
from tokenflow.chats.typed import PROBE

Render = Callable[[list[Message], bool], Any]  # with a generation prompt, or without

_CALL = "Zq5e92b4d6"  # begins a name that no tool has
_MARKER = re.compile(r"<[^<>\s]+>|\[[^][\s]+]")
_CUT_MARKER = re.compile(r"<[^<>\s]*\Z")


class Ending(NamedTuple):
    """How a template ends a reply."""

    closing: str  # what follows a reply that ends the conversation, without the space after it
    earlier: str  # what stands for that once more follows
    trailer: str  # the marker that begins whatever else ends a conversation
    separator: str = ""  # what follows the closing of every reply, and is no part of it

    @staticmethod
    def of(render: Render, style: Style) -> "Ending":
        said = {"A question": "user", PROBE: "assistant", "Another question": "user"}
        messages = [{"role": role, "content": text} for text, role in said.items()]
        try:
            shorter = render(messages[:-1], False)
        except BadChatError:
            messages.insert(0, {"role": "system", "content": "Some rules"})
            shorter = render(messages[:-1], False)
        head, found, last = shorter.rpartition(PROBE)
        if not found or "A question" not in head:
            raise BadChatError("unmaskable", "the template does not show what is said.")
        between = render(messages, False).rpartition(PROBE)[2].partition("Another question")[0]
        following = [*_MARKER.finditer(between)]
        if not last and following and following[0][0] not in head:  # so it opens no turn
            return Ending("", between[: following[0].end()], "")
        opener = _MARKER.findall(head.removeprefix(style.markers.get("bos_token", "")))[:1]
        if between.startswith(last.rstrip()):
            after = last.rstrip() or last
            end = _end_of_turn(after, style, opener)
            return Ending(after[:end], after[:end], "", after[end:].strip())
        end = 0
        for marker in following:
            if [marker[0]] == opener or not last.startswith(between[: marker.end()]):
                break
            end = marker.end()
        if end:
            rest = last[end:].strip()
            return Ending(last[:end], last[:end], [*_MARKER.findall(rest), rest][0])
        return Ending(last.rstrip(), between[: following[0].end()] if following else "", "")


def _end_of_turn(text: str, style: Style, opener: list[str]) -> int:
    """Where a model stops in what follows its reply: at the end marker, or else the last one."""
    if (eos := style.markers.get("eos_token")) and eos in text:
        return text.index(eos) + len(eos)
    closers = [token for token in style.special if token in text and [token] != opener]
    return max((text.rindex(token) + len(token) for token in closers), default=len(text))


class Texts:
    """What is asked about rendered texts. A trace answers the same for patterns with holes.

    Other questions must be those whose yes holds for any filling, and whose no refuses the row.
    """

    def spelled(self, value: Any) -> str:
        return value

    def shared(self, start: str, text: str) -> int:
        return len(start) if text.startswith(start) else shared_start(start, text)

    def begins(self, text: str, start: str) -> bool:
        return text.startswith(start)

    def holds(self, text: str, part: str) -> bool:
        return part in text

    def known(self, text: str) -> str:
        """The text, for a question that needs all of it."""
        return text


@dataclass
class Replies:
    messages: list[Message]
    render: Render
    ending: Ending
    texts: Texts
    notes: set[str] = field(default_factory=set)

    def segments(self, turns: Sequence[int]) -> list[str]:
        """The whole text, cut so that every second piece is one of these replies."""
        segments, done = [], 0
        for turn in turns:
            if (start := self._start(turn)) is None:
                self.notes.add("chat_unprompted")
                continue
            start = max(start, done)
            if (end := self._end(turn)) < start:
                raise _lost(turn)
            segments += [self._whole[done:start], self._whole[start:end]]
            done = end
        return [*segments, self._whole[done:], ""]

    @cached_property
    def _whole(self) -> str:
        return self._text(self.messages)

    def _text(self, messages: list[Message], prompting: bool = False) -> str:
        return self.texts.spelled(self.render(messages, prompting))

    def _start(self, turn: int) -> int | None:
        """None for a greeting, which the template has no prompt for."""
        try:
            prompt = self._text(self.messages[:turn], prompting=True)
        except BadChatError:
            if any(message["role"] == "user" for message in self.messages[:turn]):
                raise
            return None
        if not turn:
            return None
        if self.texts.begins(self._whole, prompt):
            return len(prompt)
        # Either the history has changed, or the reply does not go on from the whole prompt.
        opening = self.texts.known(self._after(turn - 1, turn, prompt, prompting=True))
        at = len(self._whole) - len(self._after(turn - 1, len(self.messages), self._whole))
        shared = self.texts.shared(opening, self._whole[at:])
        if shared == len(opening):
            return at + shared
        closed = self._after(turn - 1, turn, self._text(self.messages[:turn]))
        header = opening[self.texts.shared(closed, opening) :]
        if not header or shared >= len(opening) - len(header):
            self.notes.add("chat_other_opening")
            return at + len(_CUT_MARKER.sub("", opening[:shared]))
        # The message before is closed in another way when more follows.
        if (found := self._whole.find(header, at)) < 0:
            raise _lost(turn)
        self.texts.known(self._whole[at:found])
        return found + len(header)

    def _end(self, turn: int) -> int:
        closing, earlier, *_ = self.ending
        is_last = turn + 1 == len(self.messages)
        stopped = self._whole if is_last else self._text(self.messages[: turn + 1])
        trimmed = self._trimmed(stopped)
        if is_last or self.texts.begins(self._whole, trimmed):
            end = len(trimmed)
        else:
            self.notes.add("chat_rewritten")
            tail = self._after(turn, turn + 1, stopped)
            tail = tail[: max(0, len(tail) - len(stopped) + len(trimmed))]
            rest = self._after(turn, len(self.messages), self._whole)
            if not self.texts.begins(rest, tail):
                # Only the end marker may differ, and the space before it.
                body = tail.removesuffix(closing.strip()).rstrip()
                more = rest[len(body) :].lstrip()
                if not (
                    earlier.strip() and rest.startswith(body) and more.startswith(earlier.strip())
                ):
                    raise _lost(turn)
                rest, tail = more, earlier.strip()
            end = len(self._whole) - len(rest) + len(tail)
        if not closing and earlier and self.texts.begins(self._whole[end:], earlier):
            return end + len(earlier)
        if not closing and "tool_calls" not in self.messages[turn]:
            self.notes.add("chat_unclosed")
        return end

    def _trimmed(self, text: str) -> str:
        """Without what follows the marker that ends its last turn."""
        if trailer := self.ending.trailer:
            self.texts.known(text[max(0, at := text.rfind(trailer)) :])
            text = text[:at] if at >= 0 else text
        if separator := self.ending.separator:
            self.texts.known((text := text.rstrip())[-len(separator) :])
            text = text.removesuffix(separator)
        if self.ending.closing.strip():
            self.texts.known((text := text.rstrip())[-1:])
        return text

    def _after(self, turn: int, count: int, text: str, prompting: bool = False) -> str:
        """What follows the last thing that a message says, in the `text` of `count` messages."""
        message, messages = self.messages[turn], self.messages[:count]
        if calls := message.get("tool_calls"):
            said, function = calls[-1]["function"]["name"], calls[-1]["function"] | {"name": PROBE}
            messages[turn] = message | {
                "tool_calls": [*calls[:-1], calls[-1] | {"function": function}]
            }
        else:
            said, messages[turn] = (
                self.texts.spelled(message["content"]),
                message | {"content": PROBE},
            )
        _, found, rest = self._text(messages, prompting).partition(PROBE)
        if not (found and text.endswith(rest := rest.replace(PROBE, said))):
            raise _lost(turn)
        return rest


def check_calls(messages: list[Message], render: Render, texts: Texts) -> None:
    """Each call gets a name of its own, since the tools or a text may hold its real one."""
    renamed = list(messages)
    turns: dict[str, int] = {}  # by the name of a call
    for turn, message in enumerate(messages):
        calls = []
        for call in message.get("tool_calls", ()):
            turns[name := f"{_CALL}{len(turns)}x"] = turn
            calls.append(call | {"function": call["function"] | {"name": name}})
        if calls:
            renamed[turn] = message | {"tool_calls": calls}
    text = texts.spelled(render(renamed, False)) if turns else ""
    for name, turn in turns.items():
        if not texts.holds(text, name):
            reason = f"the template leaves out a tool call of message {turn + 1}."
            raise BadChatError("call_dropped", reason)


def _lost(turn: int) -> BadChatError:
    return BadChatError(
        "unmaskable",
        f"the template rewrites message {turn + 1}, so that its place cannot be told for sure.",
    )
