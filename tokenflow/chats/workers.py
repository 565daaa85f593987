"""Sharing rows out among processes that render them. Threads would only take turns at Python."""

import atexit
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tokenflow import child
from tokenflow.chats.exchange import Rendered
from tokenflow.errors import DataError, TokenflowError

SECONDS = 5.0  # of a core, for one run of a template
_LEAST_ROWS = 200  # that are worth another process


class _Worker(child.Child):
    def __init__(self) -> None:
        super().__init__("tokenflow.chats.worker")

    def ask(self, style: bytes, rows: Sequence[bytes]) -> None:
        with suppress(ConnectionError):  # `answer` will say why
            self.connection.send((style, rows, SECONDS))

    def answer(self) -> Rendered:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            if (status := self.process.wait()) == -signal.SIGPROF:
                raise DataError(
                    f"The chat template ran for over {SECONDS:g} seconds on one conversation. "
                    "Give another with --chat-template."
                ) from None
            raise TokenflowError(
                f"The process that runs the chat template ended with status {status}."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Pool:
    def __init__(self) -> None:
        self._lock, self._busy = threading.Lock(), 0
        self._idle: list[_Worker] = []

    @contextmanager
    def lent(self, wanted: int, cores: int) -> Iterator[list[_Worker]]:
        """One worker, and as many more of those wanted as there are cores to spare."""
        with self._lock:
            count = max(1, min(wanted, cores - self._busy))
            self._busy += count
            taken, self._idle = self._idle[:count], self._idle[count:]
        try:
            taken.extend(_Worker() for _ in range(count - len(taken)))
            yield taken
        except BaseException:
            lost, taken = taken, []  # they may be dead, or in the middle of an answer
            child.end(lost)
            raise
        finally:
            with self._lock:
                self._idle[:0] = taken
                self._busy -= count

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        child.end(idle)


_POOL = _Pool()
close = _POOL.close
atexit.register(close)
os.register_at_fork(after_in_child=_POOL.__init__)  # type: ignore[misc]


def render(style: bytes, rows: Sequence[bytes], cores: int) -> Rendered:
    """`style` is a pickled Style. The result does not depend on `cores`."""
    with _POOL.lent(len(rows) // _LEAST_ROWS, cores) as workers:
        firsts = [len(rows) * number // len(workers) for number in range(len(workers) + 1)]
        for number, worker in enumerate(workers):
            worker.ask(style, rows[firsts[number] : firsts[number + 1]])
        whole, *others = (worker.answer() for worker in workers)
    for first, other in zip(firsts[1:], others, strict=False):
        whole.extend(other, first)
    return whole
