"""Short texts to show tokenizers at work."""

import re

from tokenflow.ragged import Array

EXCERPT_BYTES, EXCERPT_LINES = 420, 9

# Texts on which tokenizers differ in ways that matter to a model.
PROBES = {
    "numbers": ["7 42 365 2024 1234567", "3.14159 1,000,000"],
    "dates": ["2024-03-15 09:41", "15 March 2024"],
    "indentation": ["if x:\n    if y:\n        z", "{\n\t\treturn"],
    "leading spaces": ["tokenizer", " tokenizer", "   tokenizer"],
}

_CUT_CHARACTERS = re.compile(
    rb"\A[\x80-\xbf]{1,3}|(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)


def excerpt(text: Array) -> bytes:
    """A few lines from the middle of a long document, since its head is often boilerplate."""
    start = max(len(text) // 2 - EXCERPT_BYTES, 0)
    window = text[start : start + 2 * EXCERPT_BYTES].tobytes()
    if start:
        window = window[window.find(b"\n", 0, EXCERPT_BYTES) + 1 :].lstrip(b"\r\n")
    lines = window[:EXCERPT_BYTES].splitlines(keepends=True)[:EXCERPT_LINES]
    if len(window) > EXCERPT_BYTES and lines[1:] and not lines[-1].endswith(b"\n"):
        lines.pop()
    return _CUT_CHARACTERS.sub(b"", b"".join(lines))
