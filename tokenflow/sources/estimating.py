"""How much text files hold, judged from a little of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenflow.sources.part import Part
from tokenflow.sources.planning import weight

if TYPE_CHECKING:
    from tokenflow.sources.corpus import Corpus


def estimate_text_bytes(corpus: Corpus) -> int:
    """About how many bytes of text reading the corpus will yield."""
    return round(sum(weight(Part(file, 0, file.size)) for file in corpus.files))
