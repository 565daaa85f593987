"""Jobs in a forked child, which inherits its parent's memory but none of the other threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

from tokenflow.errors import TokenflowError

_running: list[int] = []  # the id of the process, once for each job that is running


@contextmanager
def fork_guard() -> Iterator[None]:
    """Wraps a job. A fork during one may catch its threads importing or compiling, under locks."""
    process = os.getpid()
    if set(_running) - {process}:
        raise TokenflowError(
            "This process was forked while a job was running, so a job here could hang. "
            "Fork between jobs, or start processes with multiprocessing's spawn method."
        )
    _running.append(process)
    try:
        yield
    finally:
        _running.remove(process)


# Beam would hand work to the idle threads that it remembers, and wait for them for ever.
os.register_at_fork(after_in_child=shared_unbounded_instance().__init__)
