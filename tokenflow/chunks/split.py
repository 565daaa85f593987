"""From documents to chunks: the pieces that are counted, and that no token crosses."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tokenflow.chunks.normalize import normalize, to_bytes, to_text
from tokenflow.chunks.numbering import BLOCK
from tokenflow.chunks.transcode import rewritten
from tokenflow.console import log, printable
from tokenflow.errors import DataError
from tokenflow.kernels.automaton import find_cuts
from tokenflow.kernels.match import MARKED, STYLES, WHOLE
from tokenflow.kernels.scan import scan
from tokenflow.kernels.unicode import CLASSES
from tokenflow.kernels.window import WINDOW
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import patterns
from tokenflow.settings.splitting import Splitting

# A custom pattern's time for any run of documents, in CPU seconds. Sound ones take 1 s per MB.
PATTERN_SECONDS, PATTERN_SECONDS_PER_MB = 5, 20
_CALL_BYTES = 20  # what the overhead of each document is worth

_COMPILING = threading.Lock()  # so that threads compile, and warn, once
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_COMPILING.acquire,
        after_in_parent=_COMPILING.release,
        after_in_child=_COMPILING.release,
    )


def as_counted(documents: Ragged, splitting: Splitting) -> Ragged:
    """The text as a tokenizer with these settings will split it."""
    return rewritten(normalize(documents, splitting), splitting)


class Scan(NamedTuple):
    """Text, and what the scanning kernels need to find its chunks."""

    texts: Ragged
    style: int = WHOLE
    guide: Array = CLASSES


Scanner = Callable[[Ragged], Scan]


def split(texts: Ragged, splitting: Splitting) -> Iterator[Ragged]:
    """Blocks of chunks, which are the same bytes under finer offsets. None is empty."""
    return _chunks(scanner(splitting)(texts))


def scanner(splitting: Splitting) -> Scanner:
    """What makes texts ready to be scanned. Their rows may be cut finer."""
    with _COMPILING:
        return _scanner(splitting.pattern, splitting.digits)


@functools.lru_cache(32)
def _scanner(pattern: str, digits: str) -> Scanner:
    if digits == "pattern" and (pattern in STYLES or pattern == "none"):
        style = STYLES.get(pattern, WHOLE)
        return lambda texts: Scan(texts, style)
    first = [patterns.DIGITS[digits]] if digits in patterns.DIGITS else []
    return _in_steps((*first, *([] if pattern == "none" else patterns.steps(pattern))))


def _in_steps(steps: tuple[str, ...]) -> Scanner:
    from tokenflow.chunks.pattern_cache import tables_of
    from tokenflow.chunks.syntax import Uncompilable

    try:
        tables = tables_of(steps)
    except Uncompilable as reason:
        if steps[1:]:
            first, rest = _in_steps(steps[:1]), _in_steps(steps[1:])
            return lambda texts: rest(as_rows(first(texts)))
        log.warning(
            "The pattern %s runs in the `regex` package, about fifty times slower, because %s.",
            *(printable(steps[0][:200]), printable(str(reason))),
        )
        debt = _Debt()
        return lambda texts: Scan(_match(texts, steps[0], debt))
    return lambda texts: Scan(texts, MARKED, find_cuts(texts.values, texts.offsets, tables))


def as_rows(ready: Scan) -> Ragged:
    """All the chunks at once."""
    ends = [block.offsets[1:] for block in _chunks(ready)]
    return Ragged(ready.texts.values, np.concatenate([ready.texts.offsets[:1], *ends]))


def _chunks(ready: Scan) -> Iterator[Ragged]:
    texts, style, guide = ready
    if style == WHOLE:
        yield Ragged(texts.values, texts.offsets[np.append(True, texts.lengths > 0)])
        return
    row, at, end = 0, texts.offsets[0], texts.offsets[-1]
    while at < end:
        bounds = np.empty(min(BLOCK, end - at + 2 * WINDOW), np.int64)
        bounds[0] = at
        count, row = scan(texts.values, texts.offsets, row, style, guide, bounds)
        at = bounds[count]
        yield Ragged(texts.values, bounds[: count + 1])


class _Debt(threading.local):
    """By how much a pattern is behind its rate, so that many short documents cannot hide that."""

    seconds = 0.0


def _match(texts: Ragged, pattern: str, debt: _Debt) -> Ragged:
    """Cut at both ends of every match, so that text which the pattern misses is kept too."""
    import regex

    from tokenflow.chunks.unicode16 import pinned

    compiled, blocks = regex.compile(pattern), [texts.offsets[:1]]
    for batch in texts.batches(1 << 20):
        lengths: list[int] = []
        for data in batch.to_bytes():
            text = to_text(data)
            earned = PATTERN_SECONDS_PER_MB * (len(data) + _CALL_BYTES) / 1e6
            seconds, started = PATTERN_SECONDS + earned, time.thread_time()
            try:
                cuts = {
                    at for m in compiled.finditer(pinned(text), timeout=seconds) for at in m.span()
                }
                debt.seconds = max(0, debt.seconds + time.thread_time() - started - earned)
                if debt.seconds > PATTERN_SECONDS:
                    raise TimeoutError
            except TimeoutError:
                debt.seconds = 0
                raise DataError(
                    f"The pattern {pattern} takes over {PATTERN_SECONDS_PER_MB} s for each MB, as "
                    f"on the document that starts {text[:40]!r}. "
                    "Rewrite it to backtrack less, or use a named pattern."
                ) from None
            start = 0
            for stop in sorted((cuts | {len(text)}) - {0}):
                lengths.append(len(to_bytes(text[start:stop])))
                start = stop
        blocks.append(np.cumsum([batch.offsets[0], *lengths])[1:])
    return Ragged(texts.values, np.concatenate(blocks))
