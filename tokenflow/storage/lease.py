"""Holding a place in a bucket. Buckets have no locks, so a claim lapses unless it is renewed."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from tokenflow import storage
from tokenflow.errors import TokenflowError

SECONDS = 120.0


@contextmanager
def lease(location: str) -> Iterator[None]:
    """Hold the file `location` against other runs, until we leave or SECONDS after we die."""
    owner = {"id": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}
    folder = location.rpartition("/")[0]
    _acquire(location, owner, folder)
    leaving = threading.Event()

    def renew() -> None:
        while not leaving.wait(SECONDS / 6):
            with suppress(OSError):  # five more tries remain
                if _holder(location).get("id") != owner["id"]:
                    return
                storage.write(location, _claim(owner))

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        leaving.set()
        renewing.join()
        if kept := _holder(location).get("id") == owner["id"]:
            storage.remove(location)
    if not kept:
        raise TokenflowError(f"Another run took over {folder} meanwhile. Verify the output.")


def _acquire(location: str, owner: dict[str, Any], folder: str) -> None:
    holder = _holder(location)
    if not _is_live(holder):
        if holder:
            storage.remove(location)
        # The bucket lets only one of two creations through.
        with storage.reaching(location) as system, suppress(FileExistsError):
            system.pipe_file(location, _claim(owner), mode="create")
        holder = _holder(location)
    if holder.get("id") != owner["id"]:
        raise TokenflowError(
            f"Another run, on {holder.get('host', 'some machine')}, is writing to {folder}. "
            f"If it has died, try again in {SECONDS:.0f} seconds."
        )


def _claim(owner: dict[str, Any]) -> bytes:
    return json.dumps({"version": 1, **owner, "until": time.time() + SECONDS}).encode()


def _holder(location: str) -> dict[str, Any]:
    try:
        holder = json.loads(storage.read(location))
    except FileNotFoundError:
        return {}
    except ValueError:
        holder = None
    if not isinstance(holder, dict) or holder.get("version") != 1:
        raise TokenflowError(f"Cannot read the lease {location}. If no run is active, delete it.")
    return holder


def _is_live(holder: dict[str, Any]) -> bool:
    if not holder or holder["until"] < time.time():
        return False
    return holder["host"] != socket.gethostname() or psutil.pid_exists(holder["pid"])
