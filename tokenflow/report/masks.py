"""Showing which of a document's tokens are trained."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenflow.console import printable
from tokenflow.shards.reader import Shards

OPEN, CLOSE = "⟦", "⟧"
_SPELLED = {ord(bracket): ascii(bracket)[1:-1] for bracket in (OPEN, CLOSE)}


class Stretch(NamedTuple):
    text: str  # half a character is a lone surrogate for each byte
    tokens: int
    trained: bool


class Trained(NamedTuple):
    """For a report."""

    share: str
    samples: dict[str, list[tuple[str, bool]]]  # by caption: texts, and whether they are trained


def stretches(shards: Shards, document: int, most: int | None = None) -> list[Stretch]:
    """Of a document's first tokens, with all its markers."""
    mask, ids = shards.mask(document)[:most], shards[document][:most]
    cuts = [0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(ids)]
    # Each is measured from the start: decoded alone, a stretch could lose its leading space.
    text = shards.tokenizer.decode_bytes(ids)
    places = np.maximum.accumulate([len(shards.tokenizer.decode_bytes(ids[:cut])) for cut in cuts])
    return [
        Stretch(text[first:last].decode(errors="surrogateescape"), stop - start, bool(mask[start]))
        for (start, stop), (first, last) in zip(pairwise(cuts), pairwise(places), strict=True)
    ]


def legible(stretch: Stretch) -> str:
    return printable(stretch.text.encode(errors="surrogateescape"), keep="\n\t")


def bracketed(document: list[Stretch], colour: bool) -> str:
    """With brackets around what is trained. Those of the text itself are spelled out."""
    shown = []
    for stretch in document:
        text = legible(stretch).translate(_SPELLED)
        if stretch.trained:
            text = OPEN + text + CLOSE
            if colour:
                text = "\n".join(
                    f"\x1b[38;5;16;48;5;151m{line}\x1b[0m" for line in text.split("\n")
                )
        shown.append(text)
    return "".join(shown)
