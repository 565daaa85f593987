"""Progress and messages."""

import io
import logging
import os
import sys
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from tokenflow.errors import without_passwords

log = logging.getLogger("tokenflow")
results = log.getChild("results")  # closing summaries, which the command line puts on stdout


def _hide_passwords(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_passwords(record.getMessage()), ()
    return True


log.addFilter(_hide_passwords)
results.addFilter(_hide_passwords)


def printable(text: str | bytes, keep: str = "") -> str:
    """Spell out whatever could drive a terminal, and bytes that are not UTF-8."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def say(line: str, stream: TextIO) -> None:
    """Write around any progress bar. That no one listens any more is no reason to stop a job."""
    from tqdm import tqdm

    try:
        tqdm.write(printable(line, keep="\n"), stream)
        stream.flush()
    except OSError:
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream nowhere, or Python would complain of it at exit."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def readable_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    """As in a sentence: a, b and c."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def some(names: Collection[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more


class Progress:
    """Speed and time left: a live bar on a terminal or in a notebook, and rare lines in a log."""

    def __init__(self, label: str, total: int | None, unit: str, quiet: bool) -> None:
        from tqdm import tqdm

        class Bar(tqdm):
            # tqdm's usual lock, which a thread of its own takes, could reach a forked child locked.
            _lock, monitor_interval = threading.RLock(), 0

        options: dict[str, Any] = {"delay": 0.2, "mininterval": 0.2}
        if _in_notebook() and not quiet:
            options |= {"delay": 0, "file": _Cell(), "ncols": 90, "ascii": False, "position": 0}
        elif sys.stderr.isatty():
            options |= {"dynamic_ncols": True}
        else:
            options = {"delay": 30, "mininterval": 30, "file": _Lines(), "ncols": 0}
        self.label, self._lock = label, threading.Lock()
        self._bar = Bar(
            desc=label,
            total=total,
            unit=unit,
            unit_scale=True,
            miniters=0,
            disable=quiet,
            leave=False,
            **options,
        )

    def advance(self, amount: int) -> None:
        """Any thread may call this."""
        with self._lock:
            self._bar.update(amount)

    def close(self) -> None:
        self._bar.close()


def _in_notebook() -> bool:
    """Whether this process is a Jupyter kernel. A forked child of one cannot draw."""
    with suppress(KeyError, AttributeError):
        return sys.modules["IPython"].get_ipython().kernel.session.pid == os.getpid()
    return False


class _Cell(io.StringIO):
    """One line under the running cell, which any thread can redraw. It needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._line = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> int:
        if text:
            self._line.update({"text/plain": text.strip()}, raw=True)
        return len(text)


class _Lines(io.StringIO):
    def write(self, text: str) -> int:
        if line := text.strip():
            with suppress(OSError):
                print(line, file=sys.stderr, flush=True)
        return len(text)
