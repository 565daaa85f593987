"""Telling a passing fault from a lasting one, and waiting for the first kind to pass."""

import errno
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import TypeVar

from tokenflow.console import log
from tokenflow.errors import TokenflowError, without_passwords

T = TypeVar("T")

RETRY_SECONDS: tuple[float, ...] = (0.2, 1, 3, 10)
LONGEST_WAIT = 600  # the Hub counts requests in windows of five minutes
INTERRUPTED = threading.Event()  # ends the waits of threads that Ctrl-C does not reach

_MORE_TRIES_IF_BUSY = 6
_BUSY = {429, 503}
_REFUSED = set(range(400, 500)) - {408, 409, 425, 429}
_LASTING = {errno.ENOSPC, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}


def patiently(action: Callable[[], T], name: str) -> T:
    """Call `action`, which uses the place `name`, until it succeeds or there is no hope."""
    tries = count()
    while True:
        try:
            return action()
        except (TokenflowError, MemoryError):
            raise
        except Exception as error:  # every storage library has exceptions of its own
            if is_lasting(error) or (seconds := _wait_after(error, next(tries))) is None:
                raise
            log.info(f"{name}: {reason(error)}. Trying again in {seconds:g} s.")
            if INTERRUPTED.wait(seconds):
                raise


def is_lasting(error: Exception) -> bool:
    status, _ = _reply(error)
    if status in _BUSY or isinstance(error, TimeoutError):  # S3 answers a slow upload with 400
        return False
    refusals = FileNotFoundError | FileExistsError | PermissionError | IsADirectoryError
    return (
        isinstance(error, refusals | ValueError | TypeError | ImportError)
        or getattr(error, "errno", None) in _LASTING
        or status in _REFUSED
        or str(error).startswith(("Forbidden", "Unable to locate credentials"))  # gcsfs, botocore
    )


def reason(error: BaseException) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return without_passwords(text).rstrip(".")


def _wait_after(error: Exception, earlier_tries: int) -> float | None:
    status, headers = _reply(error)
    waits = RETRY_SECONDS + RETRY_SECONDS[-1:] * (_MORE_TRIES_IF_BUSY if status in _BUSY else 0)
    asked = _asked_wait(status, {name.lower(): value for name, value in headers.items()})
    if earlier_tries >= len(waits) or asked > LONGEST_WAIT:
        return None
    return max(asked, waits[earlier_tries])


def _reply(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The status and headers of the HTTP reply behind an error, wherever its library keeps them."""
    while error is not None:
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # botocore
            facts = response.get("ResponseMetadata", {})
            return facts.get("HTTPStatusCode"), facts.get("HTTPHeaders", {})
        if response is not None and hasattr(response, "status_code"):  # requests and httpx
            return response.status_code, response.headers
        if isinstance(code := getattr(error, "code", None), int):  # Google's
            return code, {}
        error = error.__cause__
    return None, {}


def _asked_wait(status: int | None, headers: Mapping[str, str]) -> float:
    from email.utils import parsedate_to_datetime as date

    if after := headers.get("retry-after", "").strip():
        if after.isdecimal():
            return int(after)
        with suppress(ValueError):  # a date, by the server's clock
            now = date(headers["date"]).timestamp() if "date" in headers else time.time()
            return date(after).timestamp() - now
    # The Hub tells in every reply how many whole seconds its window has left.
    window = re.search(r";\s*t\s*=\s*(\d+)", headers.get("ratelimit", ""))
    return int(window[1]) + 1 if window and status == 429 else 0
