"""The shapes in which datasets keep conversations. A row's columns tell which it has."""

from collections.abc import Collection
from typing import Any, NamedTuple

from tokenflow.chats.messages import (
    DECODER,
    BadChatError,
    Message,
    is_given,
    is_message,
    malformed,
    normalized,
    unpacked,
)

_LISTS = ("messages", "conversations", "conversation")
_VARIABLES = ("tools", "documents", "chat_template_kwargs")
_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
# In the order in which they are tried.
SHAPES = (
    ("chosen", "rejected"),
    *((name,) for name in _LISTS),
    ("prompt", "completion"),
    ("instruction", "output"),
)
BESIDE = ("system", *_VARIABLES)  # what any shape may have
COLUMNS = {*(name for shape in SHAPES for name in shape), "input", "history", *BESIDE, *_MEDIA}
EXPECTED = (
    "messages, conversations, prompt and completion, instruction and output, or chosen and rejected"
)


class Conversation(NamedTuple):
    messages: list[Message]
    variables: dict[str, Any]  # for the template: tools, and the like
    context: int = 0  # how many messages are the prompt, whose replies are not trained
    is_bare: bool = False  # a prompt and its completion as plain text, which take no template


def has_shape(columns: Collection[str]) -> bool:
    return any(all(name in columns for name in shape) for shape in SHAPES)


def parse(row: bytes) -> list[Conversation]:
    try:
        return conversations(DECODER.decode(row.decode().removeprefix("\ufeff")))
    except BadChatError:
        raise
    except (ValueError, RecursionError):
        raise malformed("this is not valid JSON in UTF-8.") from None


def conversations(row: Any) -> list[Conversation]:
    """The row's conversation; or the two of a preference pair, with the chosen one first."""
    if isinstance(row, list):
        row = {"messages": row}
    if not isinstance(row, dict):
        raise malformed("this is not a JSON object.")
    if len(row) == 1 and "messages" in row:
        return [_conversation(normalized(row["messages"]), {})]
    named = ((str(key).strip().casefold(), value) for key, value in row.items())
    row = {key: value for key, value in named if is_given(value)}
    if media := [name for name in _MEDIA if unpacked(row.get(name))]:
        raise BadChatError("not_text", f"it has the column {media[0]!r}, and only text is read.")
    if "chosen" in row and "rejected" in row:
        return _pair(row)
    if listed := _listed(row):
        return [_conversation(listed, row)]
    if "prompt" in row and "completion" in row:
        return [_completed(_maybe_messages(row["prompt"]), row["completion"], row)]
    if "instruction" in row and "output" in row:
        return [_conversation([*_instructed(row), _said("assistant", row["output"])], row)]
    raise malformed(f"it holds no conversation. A row needs {EXPECTED}.")


def _listed(row: dict[str, Any]) -> list[Message]:
    return next((normalized(row[name]) for name in _LISTS if name in row), [])


def _instructed(row: dict[str, Any]) -> list[Message]:
    """Alpaca's messages before the reply."""
    history = unpacked(row.get("history") or [])
    if not isinstance(history, list) or any(type(p) is not list or len(p) != 2 for p in history):
        raise malformed("the history is not a list of pairs.")
    earlier = [m for one, two in history for m in (_said("user", one), _said("assistant", two))]
    asked = (_said("user", row.get(key, ""))["content"] for key in ("instruction", "input"))
    return [*earlier, _said("user", "\n".join(filter(None, asked)))]


def _pair(row: dict[str, Any]) -> list[Conversation]:
    sides = [_maybe_messages(row[key]) for key in ("chosen", "rejected")]
    prompt = _maybe_messages(row.get("prompt", ""))
    if isinstance(sides[0], str) and isinstance(sides[1], str):
        if not (prompt or (prompt := _instructed(row) if "instruction" in row else _listed(row))):
            shared = shared_start(*sides)
            shared = len(sides[0][:shared].rstrip(" "))  # a word's token begins with its space
            prompt, sides = sides[0][:shared], [side[shared:] for side in sides]
    elif isinstance(sides[0], list) and isinstance(sides[1], list):
        shared = min(shared_start(*sides), *(max(0, len(side) - 1) for side in sides))
        if any(message["role"] == "user" for message in sides[0][:shared]):
            # They hold the prompt themselves, and a column of that name only repeats it.
            prompt, sides = sides[0][:shared], [side[shared:] for side in sides]
        elif not prompt:
            prompt = _instructed(row) if "instruction" in row else _listed(row)
    return [_completed(prompt, side, row) for side in sides]


def _completed(prompt: str | list[Message], completion: Any, row: dict[str, Any]) -> Conversation:
    completion = _maybe_messages(completion)
    before = [_said("user", prompt)] if isinstance(prompt, str) else prompt
    after = [_said("assistant", completion)] if isinstance(completion, str) else completion
    whole = _conversation(before + after, row)
    are_texts = isinstance(prompt, str) and isinstance(completion, str)
    is_bare = are_texts and not (row.get("system") or whole.variables)  # which need a template
    return whole._replace(context=len(whole.messages) - len(after), is_bare=is_bare)


def _conversation(messages: list[Message], row: dict[str, Any]) -> Conversation:
    if not messages:
        raise malformed("it has no messages.")
    if not row:
        return Conversation(messages, {})
    if row.get("system") and messages[0]["role"] != "system":
        messages = [_said("system", row["system"]), *messages]
    variables = unpacked(row.get("chat_template_kwargs") or {})
    if not isinstance(variables, dict):
        raise malformed("chat_template_kwargs is not a JSON object.")
    for name in ("tools", "documents"):
        if given := unpacked(row.get(name)):
            items = [*map(unpacked, given)] if isinstance(given, list) else [given]
            if not all(isinstance(item, dict) for item in items):
                raise malformed(f"the {name} are not a list of JSON objects.")
            variables = variables | {name: items}
    return Conversation(messages, variables)


def _maybe_messages(value: Any) -> str | list[Message]:
    """What a column holds that may be either text or messages."""
    found = unpacked(value)
    listed = found if isinstance(found, list) else [found]
    if type(value) in (str, int, float) and not (listed and all(map(is_message, listed))):
        return str(value)
    return normalized(listed)


def _said(role: str, content: Any) -> Message:
    return normalized([{"role": role, "content": content}])[0]


def shared_start(one: Any, other: Any) -> int:
    """How many items two strings or lists begin with alike."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
