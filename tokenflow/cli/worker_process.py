"""The program that a worker's process runs. It is no command for users."""

import os
from multiprocessing.connection import Connection

from tokenflow.cli import startup


def serve(connection: Connection) -> None:
    startup.begin()
    startup.import_beam()
    from tokenflow.transforms import serving

    try:
        serving.serve(connection)
    finally:
        os._exit(0)  # it holds nothing, and the job waits for it
