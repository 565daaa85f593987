"""The split patterns that have names, and scanners of their own."""

from tokenflow.errors import suggest

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"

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
    "none": r"[\s\S]+",
}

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
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": "gpt2",
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": "gpt2",
}


def canonical(pattern: str) -> str:
    """The name of a pattern that has one, however it is spelled; else the checked regex."""
    pattern = _NAME_OF.get(pattern, pattern)
    if pattern in NAMED:
        return pattern
    if pattern.replace("-", "").replace("_", "").isalnum():
        hint = suggest(pattern.lower(), [*NAMED, "llama3"])
        raise ValueError(f"use {', '.join(NAMED)} or a regex.{hint}")
    import regex

    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a valid regex ({error})") from None
    return pattern


def as_regex(pattern: str) -> str:
    return NAMED.get(pattern, pattern)
