"""Rules for turning chunks into a vocabulary's ids. Each is a module with a `build` function."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from tokenflow.errors import UsageError
from tokenflow.settings.encoding import GENERAL_ENCODERS, Sampling, check_encoder

if TYPE_CHECKING:
    from tokenflow.ragged import Array, Ragged
    from tokenflow.vocabulary import Vocabulary

SAMPLED = {"dropout": "merges", "alpha": "viterbi"}  # these have `build_sampler` as well

# A row of uint32 ids for each chunk. Threads share one, so it keeps no state.
ChunkEncoder = Callable[["Ragged"], "Ragged"]
Sampler = Callable[["Ragged", "Array"], "Ragged"]  # the same, given a uint64 seed for each chunk


def check_runs(name: str, vocabulary: Vocabulary, sampling: Sampling) -> None:
    """Refuse an encoder that needs what the vocabulary lacks, or that cannot sample so."""
    # Bytes and whole chunks need no merges.
    plain = name == "merges" and not (vocabulary.scores or vocabulary.continuing)
    if check_encoder(name) not in (*GENERAL_ENCODERS, own(vocabulary)) and not plain:
        usable = ", ".join(dict.fromkeys([own(vocabulary), *GENERAL_ENCODERS]))
        raise UsageError(f"The encoder {name} cannot run this vocabulary. Use {usable}.")
    for option, needed in SAMPLED.items():
        if getattr(sampling, option) is not None and name != needed:
            raise UsageError(f"{option} needs the encoder {needed}, and this tokenizer has {name}.")


def own(vocabulary: Vocabulary) -> str:
    """The rule that uses all that the vocabulary knows."""
    if vocabulary.continuing:
        return "wordpiece"
    if vocabulary.scores:
        return "viterbi"
    return "merges" if len(vocabulary.merges) else "longest"


def build(name: str, vocabulary: Vocabulary) -> ChunkEncoder:
    return import_module(f"{__name__}.{name}").build(vocabulary)


def build_sampler(name: str, vocabulary: Vocabulary, strength: float) -> Sampler:
    return import_module(f"{__name__}.{name}").build_sampler(vocabulary, strength)
