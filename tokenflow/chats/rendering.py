"""From rows to texts whose trained parts are known."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from jinja2 import Template, TemplateSyntaxError

from tokenflow.chats import typed
from tokenflow.chats.exchange import Rendered, Style
from tokenflow.chats.messages import BadChatError, Message, malformed
from tokenflow.chats.replies import Ending, Render, Replies, Texts, check_calls
from tokenflow.chats.sandbox import Sandbox
from tokenflow.chats.shapes import Conversation, parse
from tokenflow.chats.stencils import Cut, Stencils, skeleton
from tokenflow.chats.traced_sandbox import TracedSandbox
from tokenflow.errors import DataError, UsageError

_SKELETONS = 2000  # that are remembered
_OWN_OUTPUT, _GROWTH = 1_000_000, 32  # a text may have these characters, and these for each given
_SURROGATE = re.compile("[\ud800-\udfff]")


class Renderer:
    def __init__(
        self, style: Style, on_render: Callable[[], object] = lambda: None, traces: bool = True
    ) -> None:
        self._style, self._on_render, self._traces = style, on_render, traces
        self._typed = typed.TypedMarkers(() if style.allow_special else style.special)
        self._sandbox, self._traced = Sandbox(style.today), TracedSandbox(style.today)
        self._compiled: dict[tuple[str, bool], Template] = {}
        self._endings: dict[tuple[str, str], Ending] = {}
        self._stencils: dict[Any, Stencils] = {}
        self._room = 0  # for the output of the row in hand
        self.filled = 0  # conversations that needed no Jinja

    def render(self, batch: Sequence[bytes]) -> Rendered:
        done = Rendered()
        for number, row in enumerate(batch):
            self._room = _OWN_OUTPUT + _GROWTH * len(row)
            notes: set[str] = set()
            try:
                sides = [self._encoded(side, notes) for side in parse(row)]
            except BadChatError as error:
                done.bad[number] = error
            except RecursionError:
                done.bad[number] = malformed("it is nested too deeply.")
            else:
                done.add(number, sides, notes)
        return done

    def _encoded(self, chat: Conversation, notes: set[str]) -> tuple[list[bytes], list[int]]:
        """The pieces of its text, and where in that the typed markers begin."""
        key, texts = skeleton(chat.messages)
        is_simple = type(key) is tuple and not chat.variables
        said = "".join(texts if is_simple else typed.strings_in(chat[:2]))
        if not (said.isascii() or _is_unicode(said)):
            notes.add("lone_surrogate")
            chat = _changed(chat, partial(_SURROGATE.sub, "\ufffd"))
            key, texts = skeleton(chat.messages)
        if has_markers := self._typed.are_in(said):
            chat = _changed(chat, self._typed.hidden)
            key, texts = skeleton(chat.messages)
        segments, found = self._cut(chat, key, texts)
        notes.update(found)
        if not has_markers:
            return _as_utf8(segments), []
        shown = [_as_utf8(self._typed.shown(segment)) for segment in segments]
        markers, at = [], 0
        for own in shown:
            *starts, at = accumulate(map(len, own), initial=at)
            markers += starts[1::2]
        if markers and not self._style.allow_special:
            notes.add("chat_typed_marker")
        return [*map(b"".join, shown)], markers

    def _cut(self, chat: Conversation, key: Any, texts: list[str]) -> Cut:
        if chat.is_bare:
            (before, after), (prompt, completion) = self._style.around_bare, texts
            halves = [before + prompt, completion.removesuffix(after) + after]
            segments = ["", "".join(halves)] if self._style.train_on == "all" else halves
            return segments, () if after else ["chat_unclosed"]
        key = key, chat.context, repr(chat.variables)
        if (stencils := self._stencils.get(key)) is None:
            if len(self._stencils) == _SKELETONS:
                self._stencils.clear()
            stencils = self._stencils[key] = Stencils()
        found = stencils.filled(texts)
        if found and sum(map(len, found[0])) <= self._room:
            self.filled += 1
            return found
        found = self._cut_plainly(chat)
        if self._traces and stencils.are_wanting:
            stencils.learn(chat.messages, found, partial(self._segments, chat, is_traced=True))
        return found

    def _cut_plainly(self, chat: Conversation) -> Cut:
        try:
            return self._segments(chat, chat.messages, Texts())
        except BadChatError as error:
            if error.kind != "template_error" or not any("tool_calls" in m for m in chat.messages):
                raise
            try:
                return self._segments(chat, [*map(_with_json_arguments, chat.messages)], Texts())
            except BadChatError:
                raise error from None

    def _segments(
        self, chat: Conversation, messages: list[Message], texts: Texts, is_traced: bool = False
    ) -> Cut:
        source, train_on = self._source("tools" in chat.variables), self._style.train_on
        render = partial(self._run, self._template(source, is_traced), chat.variables)
        are_unused = "tools" in chat.variables and "tools" not in source
        notes = {"chat_tools_unused"} if are_unused else set()
        check_calls(messages, render, texts)
        if train_on == "all":
            return ["", texts.spelled(render(messages, False))], sorted(notes)
        turns = [
            turn
            for turn, message in enumerate(messages)
            if turn >= chat.context and message["role"] == "assistant" and message.get("weight", 1)
        ]
        replies = Replies(messages, render, self._ending(source, chat.variables), texts, notes)
        return replies.segments(turns[-1:] if train_on == "last" else turns), sorted(notes)

    def _source(self, has_tools: bool) -> str:
        templates = self._style.templates
        for name in ("tool_use", "default")[not has_tools :]:
            if name in templates:
                return templates[name]
        lack = (
            f"only the chat templates {', '.join(templates)}" if templates else "no chat template"
        )
        raise UsageError(f"The tokenizer has {lack}. Give one with --chat-template.")

    def _template(self, source: str, is_traced: bool = False) -> Template:
        if (key := (source, is_traced)) not in self._compiled:
            self._on_render()
            try:
                build = self._traced.traced if is_traced else self._sandbox.from_string
                self._compiled[key] = template = build(source)
            except (TemplateSyntaxError, SyntaxError, RecursionError) as error:
                place = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
                raise DataError(f"The chat template is not valid Jinja{place}: {error}") from None
            template.globals = dict(template.globals)  # a chain of them is slow to copy
        return self._compiled[key]

    def _ending(self, source: str, variables: dict[str, Any]) -> Ending:
        if (key := (source, repr(variables))) not in self._endings:
            if len(self._endings) == _SKELETONS:
                self._endings.clear()
            render: Render = partial(self._run, self._template(source), variables)
            self._endings[key] = Ending.of(render, self._style)
        return self._endings[key]

    def _run(
        self,
        template: Template,
        variables: dict[str, Any],
        messages: list[Message],
        prompting: bool,
    ) -> Any:
        self._on_render()
        given = {"tools": None, "documents": None, **self._style.markers, **variables}
        try:
            text = template.render(given, messages=messages, add_generation_prompt=prompting)
        except MemoryError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:300] or type(error).__name__
            raise BadChatError("template_error", f"the template failed: {reason}") from None
        if isinstance(text, str) and len(text) > self._room:
            raise DataError(
                f"The chat template wrote {len(text):,} characters for one conversation, and the "
                f"limit for its size is {self._room:,}. Give another with --chat-template."
            )
        return text


def _changed(chat: Conversation, change: Callable[[str], str]) -> Conversation:
    messages, variables = (typed.with_strings(own, change) for own in chat[:2])
    return chat._replace(messages=messages, variables=variables)


def _is_unicode(text: str) -> bool:
    try:
        return bool(text.encode())
    except UnicodeEncodeError:
        return False


def _as_utf8(texts: Sequence[str]) -> list[bytes]:
    try:
        return [*map(str.encode, texts)]
    except UnicodeEncodeError:
        raise BadChatError(
            "template_error", "the template wrote half of a surrogate pair."
        ) from None


def _with_json_arguments(message: Message) -> Message:
    """As the templates want them that were written for OpenAI's own spelling."""

    def spelled(call: dict[str, Any]) -> dict[str, Any]:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        return call | {"function": call["function"] | {"arguments": arguments}}

    calls = message.get("tool_calls")
    return message | {"tool_calls": [*map(spelled, calls)]} if calls else message
