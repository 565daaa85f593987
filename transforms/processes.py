"""A process for each worker of a big machine, where threads would queue for the GIL.

Beam still runs the workers as threads. Each hands the heavy part of a task to a process, and waits.
"""

import logging
import pickle
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tokenflow import child
from tokenflow.child import Child
from tokenflow.console import log
from tokenflow.storage import checked

T = TypeVar("T")
Advance = Callable[[int], None]
Call = tuple[Any, ...]  # a function, and then its task, its Job and any more arguments

_MODULE = "tokenflow.cli.worker_process"
_SECONDS_BETWEEN_LOOKS = 0.5  # at whether the job goes on, while a process says nothing


class _UndoneError(Exception):
    """A process did not finish its task."""


class Processes:
    """Those of one pipeline. Each starts when it is first needed."""

    def __init__(self, workers: int, shipped: Mapping[str, Any], size: int) -> None:
        self.size = size  # the bytes that the workers are to read
        # A place for each worker. The empty ones come first.
        self._free: deque[Child | None] = deque([None] * workers)
        self._shipped = shipped
        self._pickled: dict[str, bytes] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._are_able = True

    def run(self, there: Call, here: Callable[[], T], advance: Advance) -> T:
        """Make the call `there` in a process; or `here`, should that fail in any way.

        So an error is raised just as it is without processes. And what only this process can do,
        such as reading from a file system that the user has registered, still works.
        """
        if not self._are_able:
            return self.keep(here)
        process = self._free.pop()
        try:
            process = process or Child(_MODULE)
            result = self._ask(process, there, advance)
        except BaseException as error:
            self._vacate(process)
            if not isinstance(error, _UndoneError | OSError | EOFError):
                raise
            reason = str(error) if isinstance(error, _UndoneError) else _status(process, error)
        else:
            self._free.append(process)
            return result
        result, self._are_able = self.keep(here), False
        failure = f"A worker's process failed, so the job goes on with threads. {reason}"
        self._say(logging.WARNING, failure)
        return result

    def keep(self, here: Callable[[], T]) -> T:
        """Do a task in this process, within the memory that another would have had."""
        child.end(filter(None, [self._free.popleft()]))
        try:
            return here()
        finally:
            self._free.appendleft(None)

    def dismiss(self) -> None:
        """While no task runs."""
        places, self._free = self._free, deque([None] * len(self._free))
        child.end(filter(None, places))
        self._pickled.clear()

    def _vacate(self, process: Child | None) -> None:
        child.end(filter(None, [process]))
        self._free.appendleft(None)

    def _ask(self, process: Child, call: Call, advance: Advance) -> Any:
        connection = process.connection
        connection.send_bytes(_pickled(call))
        while True:
            while not connection.poll(_SECONDS_BETWEEN_LOOKS):
                advance(0)
            match connection.recv():
                case "advance", amount:
                    advance(amount)
                case "log", level, message:
                    self._say(level, message)
                case "fetch", place:
                    connection.send_bytes(self._value(place))
                case "failed", reason:
                    raise _UndoneError(reason)
                case "done", result, summed:
                    checked.SUMMED.extend(summed)
                    return result

    def _value(self, place: str) -> bytes:
        with self._lock:
            if place not in self._pickled:
                self._pickled[place] = _pickled(self._shipped[place])
            return self._pickled[place]

    def _say(self, level: int, message: str) -> None:
        """Once, though every process may have the same to say."""
        with self._lock:
            is_new = message not in self._said
            self._said.add(message)
        if is_new:
            log.log(level, message)


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise _UndoneError(f"{error}.") from None


def _status(process: Child | None, error: BaseException) -> str:
    return f"It ended with status {process.process.returncode}." if process else f"{error}."
