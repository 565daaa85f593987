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
_MOST_FAILURES = 3
_SECONDS_BETWEEN_LOOKS = 0.5  # at whether the job goes on, while a process says nothing


class _UndoneError(Exception):
    """A process did not finish its task."""


class Processes:
    """Those of one pipeline. Each starts when it is first needed."""

    def __init__(self, count: int, memory: int, size: int, shipped: Mapping[str, Any]) -> None:
        self.count = count
        self.memory = memory  # of each
        self.size = size  # the bytes that the workers are to read
        # A place for each process, the empty ones first. There may be more workers than places.
        self._free: deque[Child | None] = deque([None] * count)
        self._turns = threading.Semaphore(count)
        self._shipped = shipped
        self._pickled: dict[str, bytes] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._failures = 0  # in a row

    def run(self, there: Call, here: Callable[[], T], advance: Advance) -> T:
        """Make the call `there` in a process; or `here`, should that fail in any way.

        So an error is raised just as it is without processes. And what only this process can do,
        such as reading from a file system that the user has registered, still works.
        """
        if self._failures >= _MOST_FAILURES:
            with self._turns:  # the threads will need the memory of every idle process
                self._vacate(self._free.pop())
            return here()
        try:
            with self._turns:
                result = self._in_process(there, advance)
        except _UndoneError as error:
            reason = str(error)
        else:
            if self._failures < _MOST_FAILURES:  # giving up is final
                self._failures = 0
            return result
        result = self.keep(here)
        self._failures += 1
        self._say(logging.WARNING, f"A worker's process failed, and a thread stood in. {reason}")
        if self._failures >= _MOST_FAILURES:
            self._say(logging.WARNING, "Processes keep failing, so the job goes on with threads.")
        return result

    def keep(self, here: Callable[[], T]) -> T:
        """Do a task in this process, within the memory that another would have had."""
        with self._turns:
            child.end(filter(None, [self._free.popleft()]))
            try:
                return here()
            finally:
                self._free.appendleft(None)

    def dismiss(self) -> None:
        """While no task runs."""
        places, self._free = self._free, deque([None] * self.count)
        child.end(filter(None, places))
        self._pickled.clear()

    def _vacate(self, process: Child | None) -> None:
        """End the process of a place that was taken, and give the place back."""
        child.end(filter(None, [process]))
        self._free.appendleft(None)

    def _in_process(self, call: Call, advance: Advance) -> Any:
        process = self._free.pop()
        try:
            advance(0)  # the job may have stopped while this worker waited for its turn
            result = self._ask(process := process or Child(_MODULE), call, advance)
        except BaseException as error:
            self._vacate(process)
            if isinstance(error, OSError | EOFError):
                raise _UndoneError(_ending(process) if process else f"{error}.") from None
            raise
        self._free.append(process)
        return result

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
    except Exception as error:  # each object refuses in its own way
        raise _UndoneError(f"{error}.") from None


def _ending(process: Child) -> str:
    if (status := process.process.returncode) < 0:
        return f"It was ended by signal {-status}."
    return f"It ended with status {status}."
