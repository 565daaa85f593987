"""The other end of `processes`: doing tasks, and reporting to the worker that handed them over."""

import logging
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tokenflow.console import log
from tokenflow.storage import checked
from tokenflow.transforms.job import MONITORS, Monitor

_SECONDS_BETWEEN_REPORTS = 0.25


class _Driver(logging.Handler):
    """Stands in for the driver's log and progress."""

    label = ""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection, self._amount, self._due = connection, 0, 0.0

    def send(self, *message: Any) -> None:
        with self.lock:  # type: ignore[union-attr]
            self._connection.send(message)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.levelno, record.getMessage())

    def advance(self, amount: int) -> None:
        self._amount += amount
        if time.monotonic() > self._due:
            self.report()

    def report(self) -> None:
        self.send("advance", self._amount)
        self._amount, self._due = 0, time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def fetch(self, place: str) -> Any:
        self.send("fetch", place)
        return self._connection.recv()


class _Fetched(dict[str, Any]):
    def __init__(self, driver: _Driver) -> None:
        self._driver = driver

    def __missing__(self, place: str) -> Any:
        return self.setdefault(place, self._driver.fetch(place))


def serve(connection: Connection) -> None:
    driver = _Driver(connection)
    log.addHandler(driver)
    log.setLevel(logging.INFO)
    log.propagate = False
    monitor = Monitor(True, driver, shipped=_Fetched(driver))  # type: ignore[arg-type]
    with suppress(OSError):
        try:
            while True:
                function, task, job, *more = connection.recv()
                MONITORS[job.id] = monitor
                result = function(task, job, *more)
                driver.report()
                driver.send("done", result, list(checked.SUMMED))
                checked.SUMMED.clear()
        except Exception as error:
            driver.send("failed", f"{type(error).__name__}: {error}")
