"""One job on several machines, which share only its work folder.

Every process runs the whole graph. A stage is a Deal, and its task `n` belongs to share
`n % count`. A process does the tasks of its own share, and takes the others' results from the work
folder. It stops at the first stage in which it had work to do, or in which a result is missing.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenflow.console import log
from tokenflow.errors import PartDone, TokenflowError
from tokenflow.storage.work import Errand


@dataclass
class Sharing:
    """What one process does in one pipeline."""

    count: int  # of shares
    own: int | None = None  # None for the run that finishes the job, which does all that is left
    pinned: int | None = None  # the only stage to work on, from 1
    checks_all: bool = False  # whether that run reads all stages' files, not only the last's
    stages: int = 0  # counted while the graph is built
    _stage: int = 0
    _threads: int = 0  # that have yet to run out of this stage's tasks
    _errands: list[Errand] = field(default_factory=list)  # one for each share
    _tasks: deque[tuple[int, Any]] = field(default_factory=deque)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def divisor(self) -> int:
        """Of a stage's work, to give this process's."""
        return 1 if self.own is None else self.count

    def begin(self, tasks: Iterable[Any], threads: int) -> None:
        """The next stage. Whoever reads a file checks it, so only some are read through here."""
        self._stage, self._threads = self._stage + 1, threads
        if self.own is None:
            checks = self.checks_all or self._stage == self.stages
            self._errands = [Errand(True, checks) for _ in range(self.count)]
        else:
            self._errands = [Errand(n == self.own, n == self.own) for n in range(self.count)]
        shares = ((number % self.count, task) for number, task in enumerate(tasks))
        self._tasks.extend(sorted(shares, key=lambda entry: self.own not in (None, entry[0])))

    def take(self) -> Iterator[Any]:
        """For each thread. Beam has finished with a task by the time that it asks for the next."""
        while entry := self._next():
            with self._errands[entry[0]].in_force():
                yield entry[1]
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self._end()

    def _next(self) -> tuple[int, Any] | None:
        with self._lock:
            if self._tasks and not (self._stops_here and self._tasks[0][0] != self.own):
                return self._tasks.popleft()
        return None

    @property
    def _stops_here(self) -> bool:
        if self.own is None or self.pinned:
            return self._stage == self.pinned
        return self._errands[self.own].was_missing

    def _end(self) -> None:
        stage = f"stage {self._stage} of {self.stages}"
        missing = [share for share, errand in enumerate(self._errands) if errand.was_missing]
        if self.own is None:
            if missing:
                log.warning(
                    f"In {stage}, {lacking(missing, self.count)}, so this run did the work."
                )
            return
        then = "without --part" if self._stage == self.stages else "again"
        if self._stops_here:
            raise PartDone(
                f"Share {self.own} of {self.count} is done in {stage}. "
                f"Once all are, run the same command {then}."
            )
        if others := [share for share in missing if share != self.own]:
            waiting = lacking(others, self.count)
            if self.pinned:
                raise TokenflowError(
                    f"In {stage}, {waiting}. Run --part {others[0]}/{self.count} for it first."
                )
            raise PartDone(
                f"Share {self.own} has no work left in {stage}, so this run did nothing. "
                f"So far, {waiting}. Once all are done, run the same command {then}."
            )
        if self._stage == self.stages:
            raise PartDone("Every stage is done. Run the same command without --part.")


def lacking(shares: list[int], count: int) -> str:
    named = ", ".join(map(str, shares[:20])) + ", ..." * (len(shares) > 20)
    which = f"shares {named} of {count} are" if shares[1:] else f"share {named} of {count} is"
    return f"{which} missing"
