"""From documents to chunks: the pieces that are counted, and that no token crosses."""

from collections.abc import Iterator

import numpy as np

from tokenflow.chunks.normalize import normalize, to_bytes, to_text
from tokenflow.chunks.numbering import BLOCK
from tokenflow.chunks.transcode import fold_case
from tokenflow.errors import DataError
from tokenflow.kernels import scan
from tokenflow.kernels.match import STYLES, WHOLE
from tokenflow.kernels.unicode import CLASSES
from tokenflow.kernels.window import WINDOW
from tokenflow.ragged import Ragged
from tokenflow.settings import patterns
from tokenflow.settings.splitting import Splitting

# A custom pattern's time for one document, in CPU seconds. Sound ones take under 1 s per MB.
PATTERN_SECONDS, PATTERN_SECONDS_PER_MB = 5, 20

_DIGITS_PER_GROUP = {"single": 1, "threes": 3}


def as_counted(documents: Ragged, splitting: Splitting) -> Ragged:
    """The text as a tokenizer with these settings will split it."""
    return fold_case(normalize(documents, splitting), splitting)


def split(texts: Ragged, splitting: Splitting) -> Iterator[Ragged]:
    """Blocks of chunks, which are the same bytes under finer offsets. None is empty."""
    pieces, style = precut(texts, splitting), style_of(splitting)
    if style == WHOLE:
        ends = pieces.offsets[np.append(True, pieces.lengths > 0)]
        return iter([Ragged(pieces.values, ends)])
    return _scan(pieces, style)


def style_of(splitting: Splitting) -> int:
    return STYLES.get(splitting.pattern, WHOLE)


def precut(texts: Ragged, splitting: Splitting) -> Ragged:
    """The same bytes, with the cuts that the scanner cannot make."""
    if group := _DIGITS_PER_GROUP.get(splitting.digits):
        bounds = np.empty(len(texts.flat) + 1, np.int64)
        count = scan.cut_numbers(texts.values, texts.offsets, group, CLASSES, bounds)
        texts = Ragged(texts.values, bounds[: count + 1])
    if splitting.pattern in STYLES or splitting.pattern == "none":
        return texts
    for step in patterns.steps(splitting.pattern):
        texts = _match(texts, step)
    return texts


def _scan(texts: Ragged, style: int) -> Iterator[Ragged]:
    row, at, end = 0, texts.offsets[0], texts.offsets[-1]
    while at < end:
        bounds = np.empty(min(BLOCK, end - at + 2 * WINDOW), np.int64)
        bounds[0] = at
        count, row = scan.scan(texts.values, texts.offsets, row, style, CLASSES, bounds)
        at = bounds[count]
        yield Ragged(texts.values, bounds[: count + 1])


def _match(texts: Ragged, pattern: str) -> Ragged:
    """Cut at both ends of every match, so that text which the pattern misses is kept too."""
    import regex

    from tokenflow.chunks.unicode16 import pinned

    compiled, blocks = regex.compile(pattern), [texts.offsets[:1]]
    for batch in texts.batches(1 << 20):
        lengths: list[int] = []
        for data in batch.to_bytes():
            text = to_text(data)
            seconds = PATTERN_SECONDS + PATTERN_SECONDS_PER_MB * len(data) / 1e6
            try:
                cuts = {
                    at for m in compiled.finditer(pinned(text), timeout=seconds) for at in m.span()
                }
            except TimeoutError:
                raise DataError(
                    f"The pattern {pattern} ran for {seconds:.0f} s on the document that starts "
                    f"{text[:40]!r}. Rewrite it to backtrack less, or use a named pattern."
                ) from None
            start = 0
            for stop in sorted((cuts | {len(text)}) - {0}):
                lengths.append(len(to_bytes(text[start:stop])))
                start = stop
        blocks.append(np.cumsum([batch.offsets[0], *lengths])[1:])
    return Ragged(texts.values, np.concatenate(blocks))
