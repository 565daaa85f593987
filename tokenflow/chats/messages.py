"""Messages as datasets spell them, turned into the one form that templates are written for."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from tokenflow.errors import DataError

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    **dict.fromkeys(("gpt", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response", "ipython"), "tool"),
}
_REASONING = ("reasoning_content", "thinking", "reasoning")
_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA_PART = re.compile(r"(input_)?(image|audio|video)(_url)?")
# NumPy prints no comma between the objects of an array.
_STRING_OR_GAP = re.compile(r"""('(?:[^'\\]+|\\.)*'?|"(?:[^"\\]+|\\.)*"?)|}\s+{""")
DECODER = json.JSONDecoder(strict=False)


class BadChatError(DataError):
    """One row cannot be used. `kind` is the reason under which a manifest counts it."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        return BadChatError, (self.kind, str(self))


def malformed(reason: str) -> BadChatError:
    return BadChatError("malformed", reason)


def unpacked(value: Any) -> Any:
    """Tables keep lists and objects as text: as JSON, or from pandas as Python prints them."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return DECODER.decode(value)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            printed = _STRING_OR_GAP.sub(lambda found: found[1] or "}, {", value.strip())
            return json.loads(json.dumps(ast.literal_eval(printed)))
    return value


def is_given(value: Any) -> bool:
    """pandas writes NaN where a value is missing."""
    return value is not None and value == value


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def normalized(messages: Any) -> list[Message]:
    """Each has a known role, and one string as its content. No key is null."""
    if not isinstance(messages := unpacked(messages), list):
        messages = _transposed(messages)
    return [
        given
        if type(given) is dict
        and len(given) == 2
        and type(given.get("content")) is str
        and given.get("role") in ("user", "assistant", "system")
        else _message(unpacked(given), number)
        for number, given in enumerate(messages, 1)
    ]


def _transposed(lists: Any) -> list[Message]:
    """The `datasets` library stores a Sequence of messages as one list for each key."""
    if is_message(lists) and all(isinstance(own, list) for own in lists.values()):
        with suppress(ValueError):
            return [dict(zip(lists, own, strict=True)) for own in zip(*lists.values(), strict=True)]
    raise malformed("the messages are not a list.")


def _message(given: Any, number: int) -> Message:
    if not is_message(given):
        raise malformed(f"message {number} is not an object with a role.")
    message = {key: value for key, value in given.items() if is_given(value)}
    name = message.pop("from", None)
    name = str(message.get("role", name)).strip().lower()
    if name not in _ROLES:
        raise BadChatError(
            "unknown_role",
            f"message {number} has the role {name[:40]!r}. Use system, user, assistant or tool.",
        )
    if not message.keys() & {"content", "value", "tool_calls", "function_call", *_REASONING}:
        raise malformed(f"message {number} has no content.")
    content = message.pop("value", "")
    content = message.get("content", content)
    calls = unpacked(message.pop("tool_calls", None) or message.pop("function_call", None))
    if name == "function_call":
        calls, content = unpacked(content), ""
    message |= {"role": _ROLES[name], "content": _text(content, _ROLES[name], number)}
    if calls:
        listed = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = [_call(unpacked(call), number) for call in listed]
    for key in message.keys() & {"train", "training"}:  # as axolotl's users name it
        message["weight"] = message.pop(key) and message.get("weight", 1)
    if message.get("weight", 1) not in (0, 1):
        raise malformed(f"the weight of message {number} is neither 0 nor 1.")
    if reasoning := [message[key] for key in _REASONING if key in message]:
        thought = next(filter(None, reasoning), reasoning[0])
        message = {"thinking": thought, **message, "reasoning_content": thought}
    return message


def _text(content: Any, role: str, number: int) -> str:
    """Most templates fail on a list of parts, or print it as Python would."""
    if type(content) in (str, int, float):  # a sum's answer may be a number
        return str(content)
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(map(_is_part, parts)):
        return json.dumps(content, ensure_ascii=False)
    if not all(isinstance(part, dict) and "type" in part for part in parts):
        if all(isinstance(part, str) for part in parts):
            return "".join(parts)
        raise malformed(f"the content of message {number} is not text.")
    for part in parts:
        if part["type"] not in _TEXT_PARTS or not isinstance(part.get("text"), str):
            kind = str(part["type"])[:40]
            raise BadChatError("not_text", f"message {number} has a part of type {kind!r}.")
    return "".join(part["text"] for part in parts)


def _is_part(value: Any) -> bool:
    """Whether a tool's result is a part of a message, and not data that has a `type` of its own."""
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return "text" in value if kind in _TEXT_PARTS else bool(_MEDIA_PART.fullmatch(kind))


def _call(call: Any, number: int) -> dict[str, Any]:
    if isinstance(call, dict) and "function" not in call:
        call = {"function": call}
    function = unpacked(call["function"]) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise malformed(f"a tool call in message {number} has no name.")
    arguments = unpacked(function.get("arguments") or {})
    if not isinstance(arguments, dict):
        raise malformed(f"the arguments of a tool call in message {number} are not a JSON object.")
    kept = {key: value for key, value in call.items() if is_given(value)}
    kept = kept if "type" in kept else {"type": "function"} | kept  # the order shows in JSON
    return kept | {"function": function | {"arguments": arguments}}
