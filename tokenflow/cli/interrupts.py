"""Making Ctrl-C count, wherever it lands."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_LEAVE = 0.05  # sent at once, the signal would land in the hook and be dropped again


@contextmanager
def never_dropped() -> Iterator[None]:
    """Send again an interrupt that lands in a finalizer or a callback, where Python drops it."""
    timers: list[threading.Timer] = []
    report = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            report(dropped)
            return
        target = threading.get_ident(), signal.SIGINT
        timers.append(threading.Timer(_SECONDS_TO_LEAVE, signal.pthread_kill, target))
        timers[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = report
        if unsent := [timer for timer in timers if not timer.finished.is_set()]:
            for timer in unsent:
                timer.cancel()
            raise KeyboardInterrupt
