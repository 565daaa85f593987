"""Keeping the markers that a message spells apart from those that its template writes.

Each is swapped for a plain word while the template runs. JSON and `repr` leave such a word alone.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from tokenflow.chats.shapes import shared_start

_STEM = "Zq83f1c07a9d"  # where a message holds this itself, it is swapped too
_SWAPPED = re.compile(rf"{_STEM}(\d+)x")
PROBE = f"{_STEM}x"  # a word that no message holds, once its markers are hidden


class TypedMarkers:
    def __init__(self, markers: Collection[str]) -> None:
        self._markers = sorted({*markers, _STEM})
        self._numbers = {marker: number for number, marker in enumerate(self._markers)}
        self._finder = re.compile(_any_of(self._markers))
        # A search for one first character is several times faster than for any of a few.
        groups = groupby(self._markers, lambda marker: marker[0])
        self._finders = [(first, re.compile(_any_of([*own])).search) for first, own in groups]

    def are_in(self, text: str) -> bool:
        for first, search in self._finders:  # noqa: SIM110, since this runs for every row
            if first in text and search(text):
                return True
        return False

    def hidden(self, text: str) -> str:
        return self._finder.sub(lambda found: f"{_STEM}{self._numbers[found[0]]}x", text)

    def shown(self, text: str) -> list[str]:
        """The text as it was, cut so that every second piece is a marker that was typed."""
        pieces = _SWAPPED.split(text)
        pieces[1::2] = (self._markers[int(number)] for number in pieces[1::2])
        return pieces


def _any_of(words: Sequence[str]) -> str:
    """A pattern for the longest of some sorted words. As a tree, it is quick with thousands."""
    shared = words[0][: shared_start(words[0], words[-1])]
    rests = [word[len(shared) :] for word in words]
    branches = [_any_of([*own]) for first, own in groupby(rests, lambda rest: rest[:1]) if first]
    return re.escape(shared) + (
        f"(?:{'|'.join(branches)}){'?' * ('' in rests)}" if branches else ""
    )


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from strings_in(item)


def with_strings(value: Any, changed: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {changed(key): with_strings(item, changed) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, changed) for item in value]
    return changed(value) if isinstance(value, str) else value
