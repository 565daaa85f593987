"""Which strings may be tokens. The modes and their names are TokenMonster's.

The mining kernel applies the rules of `clean` and `strict`, and those that need to see the text
around a string. The rest are here.
"""

import regex

from tokenflow.kernels import mining

NUMBERS = {
    "unfiltered": mining.UNFILTERED,
    "clean": mining.CLEAN,
    "balanced": mining.BALANCED,
    "consistent": mining.CONSISTENT,
    "strict": mining.STRICT,
}

_PAIRS = dict(zip("([{\"'`\u201c\u2018«", ")]}\"'`\u201d\u2019»", strict=True))
_ENCLOSING = r"""["'`\p{Ps}\p{Pe}\p{Pi}\p{Pf}]"""  # brackets and quotes
_PLAIN = rf"(?:(?!{_ENCLOSING})[^\p{{L}}\p{{M}}\p{{N}}])"  # other punctuation, or whitespace
_WORD = r"[\p{L}\p{M}]++(?:['\u2019._-][\p{L}\p{M}]++)*"
_BODY = rf"(?:(?: {_WORD})+|['\u2019]?{_WORD}| ?\p{{N}}+)"
_ENCLOSED = "|".join(rf"{regex.escape(a)}{_BODY}?{regex.escape(b)}" for a, b in _PAIRS.items())
_CONSISTENT = regex.compile(rf"{_BODY}{_PLAIN}?| ?(?:{_ENCLOSED})|{_PLAIN}*{_ENCLOSING}?{_PLAIN}*")

_HAS_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
_LOOSE_SPACE = regex.compile(r"\s(?:\s|\Z)")
_LOOSE_MARKER = regex.compile(r"[^.\-CWD][CWD]+\Z")
_MARKERS = regex.compile(r"D[CW]?(?: |\Z)|[CW]")  # with the space that D deletes


def allows(mode: int, capcode: bool, candidate: bytes) -> bool:
    """Whether a string that was mined for `balanced` or `consistent` keeps the mode's rules."""
    coded = candidate.decode(errors="replace")
    text = _MARKERS.sub("", coded) if capcode else coded
    if _HAS_WORD.search(text) and (
        _LOOSE_SPACE.search(text) or (capcode and _LOOSE_MARKER.search(coded))
    ):
        return False
    return mode == mining.BALANCED or bool(_CONSISTENT.fullmatch(text))
