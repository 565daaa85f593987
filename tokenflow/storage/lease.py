"""Holding a place in a bucket. Buckets have no locks, so a claim lapses unless it is renewed."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from tokenflow import storage
from tokenflow.errors import TokenflowError

SECONDS = 120.0


@contextmanager
def lease(location: str, id: str) -> Iterator[None]:
    """Hold the file `location` against other runs, until we leave or SECONDS after we die."""
    owner = {"id": id, "host": socket.gethostname(), "pid": os.getpid()}
    _acquire(location, owner)
    leaving = threading.Event()

    def renew() -> None:
        while not leaving.wait(SECONDS / 6):
            with suppress(OSError, TokenflowError):  # five more tries remain
                if (holder := _holder(location)).get("id") != id:
                    return
                if _is_live(holder):
                    storage.write(location, _claim(owner))
                else:  # another run may be taking it at this moment
                    _acquire(location, owner)

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        leaving.set()
        renewing.join()
        if _holder(location).get("id") == id:
            storage.remove(location)


def check(location: str, id: str) -> None:
    if _holder(location).get("id") != id:
        raise TokenflowError(
            f"Another run has taken over {location.rpartition('/')[0]}, so this one has stopped."
        )


def _acquire(location: str, owner: dict[str, Any]) -> None:
    if not (holder := _holder(location)):
        storage.create(location, _claim(owner))
    elif not _is_live(holder):
        # Replacing is not conditional, so the right to replace is itself a lease.
        _acquire(turn := f"{location}.next", owner)
        if _holder(location) == holder:
            storage.write(location, _claim(owner))
        storage.remove(turn)
    if (holder := _holder(location)).get("id") != owner["id"]:
        raise TokenflowError(
            f"Another run, on {holder.get('host', 'some machine')}, is writing to "
            f"{location.rpartition('/')[0]}. If it has died, try again in {SECONDS:.0f} seconds."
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
    if holder["until"] < time.time():
        return False
    return holder["host"] != socket.gethostname() or psutil.pid_exists(holder["pid"])
