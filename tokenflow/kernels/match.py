"""The named split patterns, one character at a time. `scan` goes faster wherever it can."""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import (
    LETTER,
    LOWER,
    NEWLINE,
    NUMBER,
    OTHER,
    SPACE,
    UPPER,
    character,
)

GPT2, GPT4, CL100K, QWEN2, O200K = range(5)
WHOLE = 5  # makes each row one chunk
MARKED = 6  # takes, in place of the classes of characters, the cuts that `automaton` found
STYLES = {"gpt2": GPT2, "gpt4": GPT4, "cl100k": CL100K, "qwen2": QWEN2, "o200k": O200K}

_D, _E, _L, _M, _R, _S, _T, _V = b"delmrstv"
BLANK, APOSTROPHE, SLASH = b" '/"


@kernel
def chunk_end(text: Array, start: int, end: int, style: int, classes: Array) -> int:
    """Where the chunk that begins at `start` ends, in a document that ends at `end`."""
    if style == WHOLE:
        return end
    if style == MARKED:
        stop = start + 1
        while not classes[stop >> 3] >> (stop & 7) & 1:
            stop += 1
        return stop
    stop = contraction_end(text, start, end, style)
    if stop > start and style != O200K:
        return stop
    first, size = character(text, start, end, classes)
    after = start + size
    second, _ = character(text, after, end, classes)
    body = second if text[start] == BLANK else first
    if style == GPT2:
        if body & (LETTER | NUMBER | OTHER):
            return _run_end(text, after, end, body & (LETTER | NUMBER | OTHER), classes)
        return _spaces_end(text, start, end, style, classes)

    may_lead = not first & (LETTER | NUMBER | NEWLINE)
    if style == O200K:
        word = after if may_lead and not first & UPPER else start
        stop = _cased_word_end(text, word, end, classes)
        if stop > word:
            return contraction_end(text, stop, end, style)
    elif first & LETTER or (may_lead and second & LETTER):
        return _run_end(text, after, end, LETTER, classes)
    if first & NUMBER:
        for _ in range(0 if style == QWEN2 else 2):
            kind, size = character(text, after, end, classes)
            after += size if kind & NUMBER else 0
        return after
    if body & OTHER:
        stop = _run_end(text, after, end, OTHER, classes)
        while stop < end and (text[stop] in (10, 13) or (style == O200K and text[stop] == SLASH)):
            stop += 1
        return stop
    return _spaces_end(text, start, end, style, classes)


@kernel
def contraction_end(text: Array, start: int, end: int, style: int) -> int:
    """The end of the 's, 'd, 'm, 't, 'll, 've or 're at `start`; `start` if there is none."""
    if start + 1 >= end or text[start] != APOSTROPHE:
        return start
    fold = 0 if style == GPT2 else 0x20
    first = text[start + 1]
    second = text[start + 2] if start + 2 < end else 0
    if first | fold in (_S, _D, _M, _T):
        return start + 2
    if (first | fold in (_V, _R) and second | fold == _E) or first | fold == second | fold == _L:
        return start + 3
    is_long_s = first == 0xC5 and second == 0xBF  # ſ, which matches s when case is ignored
    return start + 3 if fold and is_long_s else start


@kernel
def _run_end(text: Array, at: int, end: int, wanted: int, classes: Array) -> int:
    while True:
        kind, size = character(text, at, end, classes)
        if not kind & wanted:
            return at
        at += size


@kernel
def _spaces_end(text: Array, start: int, end: int, style: int, classes: Array) -> int:
    at = last = line_end = start
    while True:
        kind, size = character(text, at, end, classes)
        if not kind & SPACE:
            break
        last, at = at, at + size
        if kind & NEWLINE and style != GPT2:
            line_end = at
    if line_end > start and not (style == CL100K and at == end):
        return line_end
    return at if at == end or last == start else last  # the last space goes with the next word


@kernel
def _cased_word_end(text: Array, start: int, end: int, classes: Array) -> int:
    """Capitals then small letters; failing that, capitals alone. Caseless letters are both."""
    at = caseless_end = start
    while True:
        kind, size = character(text, at, end, classes)
        if not kind & UPPER:
            break
        at += size
        if kind & LOWER:
            caseless_end = at
    if kind & LOWER:
        return _run_end(text, at, end, LOWER, classes)
    return caseless_end if caseless_end > start else at
