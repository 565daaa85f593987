"""Which custom patterns mean the same to Python, Hugging Face and tiktoken."""

import re

from tokenflow import patterns
from tokenflow.interchange.common import Inexact

# Left out, because the three engines differ on them: \w, \b, anchors, flags other than on ASCII
# letters, {m,n}+, {m}?, {,n}, scripts by name, and sets within sets.
_ESCAPE = r"""\\(?:[sSdDrntf]|[pP]\{[LMNPSZ][a-z]?\}|x[0-7][\da-fA-F]|u[\da-fA-F]{4}|[^\w\s<>])"""
_PORTABLE = re.compile(
    rf"""(?: {_ESCAPE}
      | \[ \^? (?: {_ESCAPE} | (?!&&|--|~~|\|\|) [^\\\[\]] )+ \]
      | \(\?i: (?: (?!ss|st|f[fil]) [a-z'|] | \[[a-z]+\] )+ \)
      | \( (?: \?[:=!>] | (?![?*]) )
      | [*+?] [+?]?
      | \{{ \d+ (?: ,\d* )? \}} (?![+?])
      | [^\\\[\]({{}}^$]
    )*""",
    re.VERBOSE,
)


def check_portable(pattern: str) -> None:
    if pattern in patterns.NAMED:
        return
    understood = _PORTABLE.match(pattern)
    if rest := pattern[understood.end() if understood else 0 :]:
        raise Inexact(f"other regex engines may read its pattern differently, from {rest[:12]} on")
