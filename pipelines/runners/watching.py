"""Staying with a submitted job until it is over. On every other way out it is cancelled."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NoReturn

from apache_beam.runners.runner import PipelineState

from tokenflow import storage
from tokenflow.console import log
from tokenflow.storage import faults

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_TO_STOP = 30
_ENDINGS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_to_end(submit: Callable[[], Any], running: str, failure: str, is_service: bool) -> None:
    """Workers go on while the file `running` exists, and write `failure` to stop the job.

    A service, unlike a job server, answers a submission at once and can be asked again later.
    """
    result: Any = None
    errors: list[Exception] = []
    finished = threading.Event()

    def wait() -> None:
        try:
            state = _wait_patiently(result) if is_service else result.wait_until_finish()
            if is_service and state != PipelineState.DONE:
                raise RuntimeError(f"It ended as {state}.")
        except Exception as error:
            errors.append(error)
        finally:
            finished.set()

    waiting = threading.Thread(target=wait, daemon=True)
    with ending_on_signals():
        try:
            # Until its id is known, a job could not be cancelled.
            with _postponing([signal.SIGINT, *_ENDINGS] if is_service else []):
                result = submit()
            waiting.start()
            while not finished.wait(_SECONDS_BETWEEN_LOOKS):
                with suppress(OSError):  # a lapse in the network is no reason to give up a long job
                    if storage.exists(failure):
                        raise RuntimeError("A worker reported a failure.")
            if errors:
                raise errors[0]
        except BaseException:
            try:
                is_cancelled = result is not None and _cancel(result, is_service)
            finally:
                with suppress(OSError):
                    storage.remove(running)  # Beam's job server only stops waiting for a Flink job
            if is_cancelled and waiting.is_alive():
                finished.wait(_SECONDS_TO_STOP)
            raise


def ending_on_signals() -> AbstractContextManager[None]:
    """Have `kill`, or a closed terminal, raise as Ctrl-C does, so that the job can be cancelled."""
    return _handling([s for s in _ENDINGS if signal.getsignal(s) == signal.SIG_DFL], _exit)


def _wait_patiently(result: Any) -> str:
    """Beam stops waiting at the first poll that is refused, though the job goes on."""
    while True:
        try:
            return result.wait_until_finish()
        except Exception as error:
            if result.is_in_terminal_state() or faults.is_lasting(error):
                raise
        try:
            _ = result.state  # Beam's own polling thread keeps its error to itself
        except Exception as error:
            if faults.is_lasting(error):
                raise
            log.info(f"Cannot see how the job is doing: {faults.reason(error)}. Still waiting.")
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _cancel(result: Any, is_service: bool) -> bool:
    with suppress(Exception):
        if result.is_in_terminal_state() if is_service else PipelineState.is_terminal(result.state):
            return False
    name = f"The job {result.job_id()}" if is_service else "The job"
    try:
        faults.patiently(result.cancel, name) if is_service else result.cancel()
    except BaseException as error:  # a second Ctrl-C too
        log.warning(
            f"{name} may still be running, as cancelling it failed: {faults.reason(error)}. "
            "Cancel it in the runner's console."
        )
        return False
    return True


def _exit(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def _postponing(numbers: list[signal.Signals]) -> Iterator[None]:
    """Deliver a signal on leaving, or as soon as it is repeated."""
    caught: list[int] = []

    def note(number: int, frame: object) -> None:
        if caught:
            log.warning("The job may have been submitted. Look for it in the runner's console.")
            raise KeyboardInterrupt
        caught.append(number)

    with _handling([n for n in numbers if signal.getsignal(n) != signal.SIG_IGN], note):
        yield
    for number in caught:
        signal.raise_signal(number)


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[..., None]) -> Iterator[None]:
    is_allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_allowed}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
