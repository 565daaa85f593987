"""The program that a worker's process runs. It is no command for users."""

import os
import signal
import threading
import time
from multiprocessing.connection import Connection

from tokenflow.cli import startup


def serve(connection: Connection) -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    for pool in ("RAYON_NUM_THREADS", "OMP_NUM_THREADS"):  # or each would have one for every core
        os.environ[pool] = "1"
    startup.begin()
    startup.import_beam()
    from tokenflow.transforms import serving

    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove its temporary files
        serving.serve(connection)
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    os._exit(0)  # it holds nothing, and the job waits for it


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.5)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
