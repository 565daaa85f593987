"""Which custom patterns mean the same to Python, Hugging Face and tiktoken."""

import re

from tokenflow.interchange.common import Inexact, unless_forced
from tokenflow.settings import patterns

# Left out, because the three engines differ on them: \w, \b, anchors, flags other than on ASCII
# letters but i (`regex` adds Turkish İ), {m,n}+, {m}?, {,n}, scripts by name, and sets within sets.
_ESCAPE = r"""\\(?:[sSdDrntf]|[pP]\{[LMNPSZ][a-z]?\}|x[0-7][\da-fA-F]|u[\da-fA-F]{4}|[^\w\s<>])"""
_PORTABLE = re.compile(
    rf"""(?: {_ESCAPE}
      | \[ \^? (?: {_ESCAPE} | (?!&&|--|~~|\|\|) [^\\\[\]] )+ \]
      | \(\?i: (?: (?!ss|st|f[fil]) [a-hj-z'|] | \[[a-hj-z]+\] )+ \)
      | \( (?: \?[:=!>] | (?![?*]) )
      | [*+?] [+?]?
      | \{{ \d+ (?: ,\d* )? \}} (?![+?])
      | [^\\\[\]({{}}^$]
    )*""",
    re.VERBOSE,
)
_SAMPLE = "".join(map(chr, range(128))) + " It's  été, ÉTÉ;\r\n\n中文 12345 aB "


def check(pattern: str) -> None:
    if pattern not in patterns.NAMED:
        for step in patterns.steps(pattern):
            check_regex(step)


def check_regex(pattern: str) -> None:
    import regex

    understood = _PORTABLE.match(pattern)
    if rest := pattern[understood.end() if understood else 0 :]:
        raise Inexact(f"other regex engines may read its pattern differently, from {rest[:12]} on")
    if "" in (match[0] for match in regex.finditer(pattern, _SAMPLE)):
        raise Inexact("its pattern can match nothing, where regex engines differ")


def covering(pattern: str, force: bool) -> str:
    """A regex for the tools that drop whatever text their pattern misses."""
    if patterns.THEN in patterns.as_regex(pattern):
        raise Inexact("it cuts by several regexes in turn, and the format holds only one")
    if pattern in patterns.NAMED:
        return patterns.NAMED[pattern]
    import regex

    try:
        check(pattern)
        if regex.compile(pattern).groups:
            raise Inexact("its pattern has a capturing group; write (?:...) instead")
    except Inexact as reason:
        unless_forced(force, str(reason))
    return rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"
