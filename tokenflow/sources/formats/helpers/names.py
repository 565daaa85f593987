"""Matching the column that a user named with those that a file has."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tokenflow.chats import shapes
from tokenflow.settings import Reading

LIKE_CHATS = "To read the rows as conversations, pass --chat."


def loose(name: str) -> str:
    return name.strip().casefold()


def match(wanted: str, names: Collection[str]) -> str | None:
    """The name itself, or else the only one that differs from it by case or spaces around it."""
    if wanted in names:
        return wanted
    alike = [name for name in names if loose(str(name)) == loose(wanted)]
    return alike[0] if len(alike) == 1 else None


def steps(path: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each of `names` that a dotted path may begin with, and the rest of the path."""
    words = path.split(".")
    for count in range(len(words), 0, -1):
        if (name := match(".".join(words[:count]), names)) is not None:
            yield name, ".".join(words[count:])


def values_at(record: Any, path: str) -> Iterator[Any]:
    """What nested mappings hold at a dotted path. All that lies within a null is null."""
    if not path or record is None:
        yield record
    elif isinstance(record, Mapping):
        for key, rest in steps(path, record):
            yield from values_at(record[key], rest)


def missing(wanted: str, names: Collection[str], reading: Reading, noun: str = "column") -> str:
    """Says that there is no such column, and which there are."""
    flag = {reading.id_column: "--id-column", reading.text_column: "--text-column"}.get(wanted)
    remedy = f" Name one with {flag}." if flag else ""
    if flag == "--text-column" and not reading.chat and shapes.has_shape([*map(loose, names)]):
        remedy = f" {LIKE_CHATS} Or name a text with {flag}."
    return f"there is no {noun} {wanted!r}; it has {listed(names)}.{remedy}"


def listed(names: Collection[str]) -> str:
    present = ", ".join(repr(name[:40]) for name in list(names)[:30]) or "none"
    return present + ", ..." * (len(names) > 30)
