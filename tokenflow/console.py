"""Progress and messages."""

import io
import logging
import sys
import threading
from typing import Any

log = logging.getLogger("tokenflow")
results = log.getChild("results")  # closing summaries, which the command line puts on stdout


def printable(text: str | bytes, keep: str = "") -> str:
    """Spell out whatever could drive a terminal, and bytes that are not UTF-8."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def readable_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Progress:
    """Speed and time left: a live bar on a terminal, and a line now and then in a log."""

    def __init__(self, label: str, total: int | None, unit: str, quiet: bool) -> None:
        from tqdm import tqdm

        self._lock = threading.Lock()
        options: dict[str, Any] = {"delay": 0.2, "mininterval": 0.2, "dynamic_ncols": True}
        if not sys.stderr.isatty():
            options = {
                "delay": 30,
                "mininterval": 30,
                "maxinterval": 60,
                "file": _Lines(),
                "ncols": 0,
            }
        self._bar = tqdm(
            desc=label,
            total=total,
            unit=unit,
            unit_scale=True,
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


class _Lines(io.StringIO):
    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)
