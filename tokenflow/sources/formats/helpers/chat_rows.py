"""With `chat`, a reader yields each row as JSON in place of a text. These say what goes in it."""

from collections.abc import Collection, Mapping
from typing import Any

from tokenflow.chats import rows, shapes
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers import names

STAGED = "tokenflow.row"  # the column in which rows from memory are kept, as JSON already


def is_named(reading: Reading) -> bool:
    """Whether --text-column says where the messages are."""
    return reading.text_column not in ("text", "")


def columns(present: Collection[str], reading: Reading) -> list[str]:
    """Those of a table's columns that make up its chats; none if it has no known shape."""
    if is_named(reading):
        own = [name for name, _ in names.steps(reading.text_column, present)]
        return own and own + [name for name in present if names.loose(name) in shapes.BESIDE]
    known = [name for name in present if names.loose(name) in shapes.COLUMNS]
    return known if shapes.has_shape([*map(names.loose, known)]) else []


def missing(present: Collection[str], reading: Reading, noun: str = "column") -> str:
    if is_named(reading):
        return names.missing(reading.text_column, present, reading, noun)
    return (
        f"--chat needs the {noun}s {shapes.EXPECTED}; it has {names.listed(present)}. "
        "Name a list of messages with --text-column."
    )


def as_json(row: Mapping[str, Any], reading: Reading) -> bytes:
    """From the `columns` of one row. Empty if all of them are null."""
    if is_named(reading):
        beside = {key: value for key, value in row.items() if names.loose(key) in shapes.BESIDE}
        messages = next(names.values_at(row, reading.text_column), None)
        return b"" if messages is None else rows.dumps({"messages": messages} | beside)
    return rows.dumps(row) if any(value is not None for value in row.values()) else b""


def from_memory(row: Any, reading: Reading) -> Any:
    """A mapping, or a bare list of messages, as JSON. Text is taken to be JSON already."""
    if isinstance(row, Mapping):
        kept = columns([*map(str, row)], reading) or row
        return as_json({key: row[key] for key in kept}, reading)
    return rows.dumps({"messages": row}) if isinstance(row, list | tuple) else row


def without_nulls(value: Any) -> Any:
    """Arrow gives each struct the keys of all the others, as nulls."""
    if type(value) is dict:
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [*map(without_nulls, value)] if type(value) is list else value
