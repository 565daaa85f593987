"""Tokens and tables as text for a terminal or a pipe."""

import os
import sys
import unicodedata
from collections.abc import Sequence
from itertools import cycle

from tokenflow.console import printable

BAR = "│"
_ESCAPES = {0xDC00 + byte: rf"\x{byte:02x}" for byte in range(256)} | {ord(BAR): r"\u2502"}
_COLOURS = (153, 223, 151, 218, 183)  # pale, so that black reads on them in any theme


def wants_colour(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def visible(spelling: str) -> str:
    r"""With half a character as `\xe4`, and anything that is invisible as its escape."""
    return printable(spelling.translate(_ESCAPES))


def quoted(spelling: str) -> str:
    r"""As in source code, so that a newline and the two characters `\n` look different."""
    return '"' + visible(spelling.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def flowing(tokens: Sequence[str], colour: bool) -> str:
    """In the lines of the text, told apart by colour or else by bars."""
    shown = []
    for token, code in zip(tokens, cycle(_COLOURS)):
        lines = [visible(line) for line in token.split("\n")]
        lines[:-1] = [rf"{line}\n" for line in lines[:-1]]
        if colour:
            lines = [line and f"\x1b[38;5;16;48;5;{code}m{line}\x1b[0m" for line in lines]
        shown.append("\n".join(lines))
    return ("" if colour else BAR).join(shown)


def aligned(rows: Sequence[Sequence[str]], numeric: bool = True) -> str:
    """Columns of visible text. A row of one cell is a heading."""
    full = [row for row in rows if len(row) > 1]
    widths = [max(map(_width, column)) for column in zip(*full, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            gap = " " * (widths[column] - _width(cell))
            cells.append(gap + cell if column and numeric else cell + gap)
        lines.append("   ".join(cells).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    marks = sum(unicodedata.category(c) in ("Mn", "Me") for c in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(c) in "WF" for c in text)
