"""Ways to learn a vocabulary. Each is a module of this package."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from tokenflow.errors import UsageError, suggest

if TYPE_CHECKING:
    from tokenflow.counts import ChunkCounts
    from tokenflow.settings import TrainSettings
    from tokenflow.vocabulary import Vocabulary

NAMES = ("bpe",)


class Algorithm(Protocol):
    ENCODER: str  # the rule by which its vocabularies encode

    def train(
        self,
        counts: ChunkCounts,
        size: int,
        settings: TrainSettings,
        advance: Callable[[int], None],
    ) -> Vocabulary:
        """At most `size` tokens, the 256 bytes first. `advance` is told of each one learned."""


def named(name: str) -> Algorithm:
    if name not in NAMES:
        raise UsageError(
            f"Unknown algorithm {name!r}: use {', '.join(NAMES)}.{suggest(name, NAMES)}"
        )
    return import_module(f"{__name__}.{name}")
