"""A chat is read as a document that holds its row as JSON. These work on such documents."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tokenflow.chats import shapes
from tokenflow.chats.messages import DECODER, BadChatError
from tokenflow.chats.shapes import Conversation, parse
from tokenflow.ragged import Ragged


def dumps(row: Any) -> bytes:
    """Half of a surrogate pair is kept as an escape."""
    return json.dumps(row, ensure_ascii=False, default=_plain).encode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # as the messages of OpenAI's library are
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_mapping(row: bytes) -> dict[str, Any]:
    """One that has no known shape is kept as a bad list of messages, to be counted later."""
    try:
        value = DECODER.decode(row.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        value = None
    is_row = isinstance(value, dict) and shapes.has_shape([key.casefold() for key in value])
    return value if is_row else {"messages": value}


def canonical(rows: Ragged) -> Ragged:
    """Bytes that are equal for equal conversations, whatever their shape, format or other columns.

    A row that holds no conversation stands for itself.
    """

    def spelled(row: bytes) -> bytes:
        try:
            return json.dumps(parse(row), sort_keys=True).encode()
        except BadChatError:
            return row

    return Ragged.from_bytes(map(spelled, rows.to_bytes()))


def plain_texts(rows: Ragged) -> Ragged:
    """For each row, what its messages say, one to a line. Empty where it holds no conversation."""

    def joined(row: bytes) -> bytes:
        with suppress(BadChatError):
            return "\n".join(filter(None, _texts(parse(row)))).encode(errors="replace")
        return b""

    return Ragged.from_bytes(map(joined, rows.to_bytes()))


def _texts(sides: list[Conversation]) -> Iterator[str]:
    for number, side in enumerate(sides):
        for message in side.messages[side.context * number :]:  # a pair's prompt counts once
            yield str(message.get("reasoning_content", ""))
            yield message["content"]
            for call in message.get("tool_calls", ()):
                yield json.dumps(call["function"], ensure_ascii=False)
