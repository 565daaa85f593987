"""A byte-level tokenizer.json whose pre-tokenizer is any chain of splits."""

import re
from dataclasses import replace

from tokenflow.interchange import models, portable
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Inexact, Json, Lacking
from tokenflow.settings import patterns
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

# Hugging Face reads these as the automaton does. They stand in for a plain property in the check.
_SCRIPT = r"\\p\{(?:Han|Hiragana|Katakana|Hangul|Latin|Cyrillic|Greek|Arabic|Hebrew|Thai)\}"
_EXCEPT = r"(?<=\})&&\[\^(?:\\p\{[LMNPSZ][a-z]?\})+\](?=\])"
_NAMED = {*patterns.NAMED.values(), patterns.HUGGING_FACE_CL100K} - {patterns.NAMED["cl100k"]}


def read(document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec | None:
    """The same tokenizer in the kernels' terms, if they can run it."""
    *splits, last = steps_of(document.get("pre_tokenizer")) or [{"type": None}]
    kind = document["model"]["type"]
    if not splits or last["type"] != "ByteLevel" or kind not in models.TYPES.values():
        return None
    try:
        regexes = [*map(_regex, splits), *[patterns.NAMED["gpt2"]] * last.get("use_regex", True)]
        pattern = _checked(regexes)
        unsplit = document | {"pre_tokenizer": last | {"use_regex": False}}
        spec = models.named(kind).read(unsplit, added)
    except Lacking:
        return None
    splitting = spec.splitting.model_copy(update={"pattern": pattern})
    return None if spec.foreign else replace(spec, splitting=splitting)


def _regex(step: Json) -> str:
    if step == {"type": "Digits", "individual_digits": True}:
        return patterns.DIGITS["single"]
    if step["type"] != "Split":
        raise Lacking(step["type"])
    regex, text = step["pattern"].get("Regex", ""), step["pattern"].get("String", "")
    # A named pattern matches all of any text, so removing what it misses removes nothing.
    covers = regex in _NAMED and (step["behavior"], step["invert"]) == ("Removed", True)
    if (step["behavior"] != "Isolated" and not covers) or patterns.THEN in regex:
        raise Lacking("its split")
    return regex or "".join(c if c.isalnum() or c > "~" else f"[\\x{ord(c):02x}]" for c in text)


def _checked(regexes: list[str]) -> str:
    """The pattern that cuts by these in turn, if Hugging Face reads them as the automaton does."""
    from regex import error

    from tokenflow.chunks.pattern_cache import tables_of
    from tokenflow.chunks.syntax import Graph, Uncompilable

    try:
        for regex in set(regexes) - _NAMED:
            portable.check_regex(re.sub(_EXCEPT, "", re.sub(_SCRIPT, r"\\p{L}", regex)))
        # After an empty group, a regex cannot be taken for a name.
        pattern = patterns.THEN.join(regexes)
        pattern = patterns.canonical(pattern if "\\" in pattern else f"(?:){pattern}")
        for step in patterns.steps(pattern) if pattern not in patterns.NAMED else ():
            if Graph(step, []).may_be_empty:
                raise Lacking("a pattern that can match nothing")
            tables_of((step,))
    except (Inexact, Uncompilable, ValueError, RecursionError, error) as reason:
        raise Lacking(str(reason)) from None
    return pattern
