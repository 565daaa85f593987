"""Ways to learn a vocabulary. Each is a module of this package, or the user's own."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from tokenflow.errors import suggest

if TYPE_CHECKING:
    from tokenflow.counts import ChunkCounts
    from tokenflow.settings import TrainSettings
    from tokenflow.vocabulary import Vocabulary

_LEARNING = ("stop_list_size", "max_token_length")
_BATCHING = ("batches", "max_batch_size", "cap_divisor")
_EXTENDING = ("extend", "stop_list_shared_ids")

# Each algorithm, with its options. A setting that is listed for one is refused for the others.
OPTIONS = {
    "bpe": (*_LEARNING, *_BATCHING, "min_pair_count", "runs", *_EXTENDING),
    "byte": ("bos_id", "eos_id"),
    "wordpiece": (*_LEARNING, "min_pair_count", "pair_score"),
    "unigram": _LEARNING,
    "superword": ("max_token_length", *_BATCHING, "min_pair_count", "runs", "subword_size"),
    "distilled": ("max_token_length", "mode", "max_words", "min_occurrences"),
}
FROM_DOCUMENTS = ("superword", "distilled")  # their tokens span words, which counts cannot show
NAMES = tuple(OPTIONS)


class Algorithm(Protocol):
    ENCODER: str  # the rule by which its vocabularies encode; empty if that depends on each

    def train(
        self,
        counts: ChunkCounts,
        size: int,
        settings: TrainSettings,
        advance: Callable[[int], None],
    ) -> Vocabulary:
        """At most `size` tokens, the 256 bytes first. `advance` is told of each one learned."""


def check(choice: Any) -> Any:
    """The choice itself, if it stands for an algorithm: a name, `module:name` or an object."""
    if choice not in NAMES:
        resolve(choice)
    return choice


def resolve(choice: Any) -> Algorithm:
    if choice in NAMES:
        return import_module(f"{__name__}.{choice}")
    if isinstance(choice, str) and ":" not in choice:
        raise ValueError(f"use {', '.join(NAMES)} or module:name.{suggest(choice, NAMES)}")
    from tokenflow.algorithms.custom import Custom

    return Custom(choice)


def name_of(choice: Any) -> str:
    """What a saved tokenizer records. It is only a label: loading never imports it."""
    return choice if isinstance(choice, str) else getattr(choice, "__name__", type(choice).__name__)


def options_of(choice: Any) -> tuple[str, ...]:
    return OPTIONS[choice] if choice in NAMES else ("stop_list_size",)
