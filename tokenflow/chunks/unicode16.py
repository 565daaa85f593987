"""Holding `regex` to Unicode 16, as the scanners, Hugging Face and tiktoken are."""

import functools

import numpy as np
import regex

from tokenflow.kernels.unicode import CLASSES, OTHER, unassigned
from tokenflow.ragged import Array

CODE_POINTS = len(CLASSES)

_WORD_PART = regex.compile(r"[\p{L}\p{M}\p{N}]")
_ESCAPE = regex.compile(r"(\\[pP](?:\{.*?\}|.)|\\[dDwW])|\\.")  # the group is a property
_NOT_A_CHARACTER = "\uffff"
_RECLASSED = {"\u0295": "\u0250"}  # to a letter that still is what this one was


def pinned(text: str) -> str:
    """The text to match against: letters, marks and digits that are newer become unassigned."""
    if text.isascii():
        return text
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    others = np.unique(codes[(codes > 0x7F) & (CLASSES[codes] == OTHER)])
    newer = _WORD_PART.findall("".join(map(chr, others.tolist())))
    return text.translate(dict.fromkeys(map(ord, newer), 0xFFFF)) if newer else text


@functools.lru_cache(256)
def matching(atom: str) -> Array:
    """Where the runs of code points that a regex for one character matches start and stop."""
    everything, changed = _characters()
    inside = np.zeros(CODE_POINTS + 1, bool)
    for run in regex.finditer(f"(?:{atom})+", everything):
        inside[run.start() : run.end()] = True
    for stand_in, (codes, text) in changed.items():
        frozen = _ESCAPE.sub(functools.partial(_answered, stand_in), atom)
        if frozen != atom:
            inside[codes] = False
            inside[codes[[found.start() for found in regex.finditer(frozen, text)]]] = True
    return np.flatnonzero(np.diff(inside[:-1], prepend=False))


def _answered(stand_in: str, escape: regex.Match[str]) -> str:
    """For a property, one that always gives the answer that `stand_in` gets."""
    if not escape[1]:
        return escape[0]
    return r"\p{Any}" if regex.match(escape[1], stand_in) else r"\P{Any}"


@functools.cache
def _characters() -> tuple[str, dict[str, tuple[Array, str]]]:
    """All of them; and those that changed since Unicode 16, by one that is what they were."""
    everything = np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    newer = unassigned()
    for run in regex.finditer(r"\p{Cn}+", everything):
        newer[run.start() : run.end()] = False
    changed = {_NOT_A_CHARACTER: "".join(map(chr, np.flatnonzero(newer)))}
    changed |= {stand_in: text for text, stand_in in _RECLASSED.items()}
    return everything, {k: (np.array([*map(ord, v)], np.int64), v) for k, v in changed.items()}
