"""Progress and messages, all on standard error."""

import logging
import sys
import threading

log = logging.getLogger("tokenflow")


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
    """A bar with speed and time left, which any thread may advance."""

    def __init__(self, label: str, total: int | None, unit: str, quiet: bool) -> None:
        from tqdm import tqdm

        # A log file gets a line now and then; a terminal gets a live bar.
        interval = 0.2 if sys.stderr.isatty() else 30
        self._lock = threading.Lock()
        self._bar = tqdm(
            desc=label,
            total=total,
            unit=unit,
            unit_scale=True,
            disable=quiet,
            leave=False,
            delay=interval,
            mininterval=interval,
            maxinterval=60,
            dynamic_ncols=True,
        )

    def advance(self, amount: int) -> None:
        with self._lock:
            self._bar.update(amount)

    def close(self) -> None:
        self._bar.close()
