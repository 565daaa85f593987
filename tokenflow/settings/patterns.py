"""The split patterns that have names, and the one spelling of each pattern."""

import re

from tokenflow.errors import suggest

THEN = "(?then)"  # between regexes that cut in turn. No regex engine has such a group

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER_NOT_HAN, _LOWER_NOT_HAN = (cased[:-1] + r"&&[^\p{Han}]]" for cased in (_UPPER, _LOWER))
_DEEPSEEK = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES,
)

NAMED = {
    "gpt4": _SUFFIX + "|" + _LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES,
    "gpt2": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "cl100k": (
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
        r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "o200k": (
        f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}?|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
    ),
    "qwen2": _SUFFIX + "|" + _LEAD + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES,
    "qwen3.5": (
        _SUFFIX + "|" + _LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + _SPACES
    ),
    "tekken": (
        f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
        r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES
    ),
    "kimi": (
        rf"[\p{{Han}}]+|{_LEAD}{_UPPER_NOT_HAN}*{_LOWER_NOT_HAN}+{_SUFFIX}?"
        f"|{_LEAD}{_UPPER_NOT_HAN}+{_LOWER_NOT_HAN}*{_SUFFIX}?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
    ),
    "deepseek": THEN.join(_DEEPSEEK),
    "none": r"[\s\S]+",
}
# Files hold these as regexes, and so the fingerprints in users' manifests depend on that.
SAVED_AS_REGEX = {name: NAMED[name] for name in ("qwen3.5", "tekken")}
DIGITS = {"single": r"\p{N}", "threes": r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"}

BATCHBPE_GPT4 = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
# Hugging Face reads `{1,3}+` as a repetition, and so would leave long numbers whole.
HUGGING_FACE_CL100K = NAMED["cl100k"].replace("{1,3}+", "{1,3}")

_NAME_OF = {regex: name for name, regex in NAMED.items()} | {
    "llama3": "gpt4",
    BATCHBPE_GPT4: "gpt4",
    HUGGING_FACE_CL100K: "cl100k",
    NAMED["deepseek"].replace(r"\r\n", "\r\n"): "deepseek",
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": "gpt2",
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": "gpt2",
}
_MOST_PARTS = 5_000_000  # `regex` takes about 300 bytes for each
_PART = re.compile(r"\{([0-9]{1,12})(?:,[0-9]*)?\}|\[\^?\]?(?:\\.|[^\\\]])*\]|\\.|.", re.DOTALL)
_INTERSECTION = re.compile(r"(?<!\\)\[(?:\\.|\[[^\]]*\]|[^\\\[\]])+&&[^\]&]")


def canonical(pattern: str) -> str:
    """The name of a pattern that has one, however it is spelled; else the checked regex."""
    pattern = _NAME_OF.get(pattern, pattern)
    if pattern in NAMED:
        return pattern
    if pattern.replace("-", "").replace("_", "").isalnum():
        hint = suggest(pattern.lower(), [*NAMED, "llama3"])
        raise ValueError(f"use {', '.join(NAMED)} or a regex.{hint}")
    import regex

    pattern = THEN.join(map(_with_intersections, pattern.split(THEN)))
    if _written_out(pattern) > _MOST_PARTS:
        raise ValueError(f"its repeats come to over {_MOST_PARTS:,} characters. Use smaller counts")
    try:
        for step in steps(pattern):
            regex.compile(step)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a valid regex ({error})") from None
    return pattern


def _written_out(pattern: str) -> int:
    """Roughly the pattern's length with each repeat copied as often as it must match."""
    groups = [[0]]  # for each that is open, the lengths of its parts
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append([0])
        elif part[0] == ")" and groups[1:]:
            length = sum(groups.pop())
            groups[-1].append(length)
        elif part[1]:
            groups[-1][-1] *= max(1, int(part[1]))
        elif part[0] not in "?:|":
            groups[-1].append(1)
    return sum(map(sum, groups))


def as_regex(pattern: str) -> str:
    return NAMED.get(pattern, pattern)


def steps(pattern: str) -> list[str]:
    """The regexes that cut in turn, each inside the last one's pieces, as `regex` needs them."""
    found = as_regex(pattern).split(THEN)
    return list(map(_with_intersections, found)) if pattern in NAMED else found


def lacks_version(pattern: str) -> bool:
    """Whether `regex` would miss an && that Hugging Face and tiktoken take for an intersection."""
    return "&&" in pattern and "(?V" not in pattern and bool(_INTERSECTION.search(pattern))


def _with_intersections(step: str) -> str:
    return f"(?V1-f){step}" if lacks_version(step) else step
