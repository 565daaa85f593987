"""A Python process of our own, and the pickles that pass between it and its parent.

multiprocessing would fork a process that has threads, or run the user's script again.
"""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; from multiprocessing.connection import Connection; "
    "from {} import serve; serve(Connection(int(sys.argv[1])))"
)
_SECONDS_TO_END = 5


class Child:
    """Runs a module's `serve(connection)`, which is to return when the connection closes."""

    def __init__(self, module: str) -> None:
        self.connection: Connection
        self.connection, theirs = Pipe()
        with theirs:
            arguments = str(theirs.fileno()), *map(os.path.abspath, sys.path)
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM.format(module), *arguments],
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C passes it by
            )


def end(children: Iterable[Child]) -> None:
    """Whatever they are doing. All are told first, and each has a moment to tidy up."""
    children = list(children)
    for child in children:
        child.process.terminate()
    for child in children:
        child.connection.close()
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(_SECONDS_TO_END)
        child.process.kill()
        child.process.wait()
