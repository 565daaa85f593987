"""Where the threads of a job keep the tables of side files that they share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from tokenflow import machine

_PLACES = 2  # workers go through the sources in order, and so are seldom in more at once


class Shelf:
    def __init__(self, memory: int | None = None) -> None:
        self.room = (memory or machine.memory() // 2) // _PLACES  # for each entry, in bytes
        self._entries: dict[Hashable, Any] = {}
        self._loading = threading.Lock()

    def get(self, key: Hashable, load: Callable[[], Any]) -> Any:
        with self._loading:
            if key not in self._entries:
                if len(self._entries) == _PLACES:
                    del self._entries[next(iter(self._entries))]
                self._entries[key] = load()
            return self._entries[key]
