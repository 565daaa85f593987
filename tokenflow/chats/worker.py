"""The program that runs templates. As a process it has a core of its own, and firm limits."""

import pickle
import resource
import signal
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection

from tokenflow.chats.rendering import Renderer
from tokenflow.errors import DataError, TokenflowError

_MEMORY, _MEMORY_FOR_EACH_BYTE = 1 << 30, 256
_BYTES_IN_A_SECOND = 1_000_000  # of rows, which even a slow machine renders


class Limits:
    """The system ends the process when its time is up, wherever in Python or C it then is."""

    seconds = 0.0

    def set_for(self, size: int, seconds: float) -> None:
        self.seconds = seconds + size / _BYTES_IN_A_SECOND
        with suppress(ValueError, OSError):  # a stricter limit stands, and macOS takes none
            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY + _MEMORY_FOR_EACH_BYTE * size, hard))
        self.renew()

    def renew(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, self.seconds)


def serve(connection: Connection) -> None:
    """Answer each batch, until the connection closes."""
    for ending in (signal.SIGPROF, signal.SIGTERM):  # which its parent may have ignored
        signal.signal(ending, signal.SIG_DFL)
    limits = Limits()
    renderer = lru_cache(4)(lambda style: Renderer(pickle.loads(style), limits.renew))
    with suppress(EOFError, OSError):
        while True:
            limits.set_for(1 << 32, 0)  # for a batch whose size is not known yet
            style, rows, seconds = connection.recv()
            limits.set_for(sum(map(len, rows)), seconds)
            try:
                answer = pickle.dumps(renderer(style).render(rows))
            except TokenflowError as error:
                answer = pickle.dumps(error)
            except MemoryError:
                reason = (
                    "The chat template took too much memory. Give another with --chat-template."
                )
                answer = pickle.dumps(DataError(reason))
            connection.send_bytes(answer)
