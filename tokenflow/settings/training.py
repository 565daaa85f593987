from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tokenflow.errors import suggest
from tokenflow.settings.base import MAX_IDS, Count, Flag, NonEmpty, Positive, Settings, as_list
from tokenflow.settings.encoding import GENERAL_ENCODERS, EncoderName

END_OF_TEXT = "<|endoftext|>"
ALGORITHM_NAMES = ("bpe", "byte", "wordpiece", "unigram", "superword", "distilled", "parity")


def _known(choice: Any) -> Any:
    """A user's own algorithm is checked when it is loaded."""
    if isinstance(choice, str) and ":" not in choice and choice not in ALGORITHM_NAMES:
        names = ", ".join(ALGORITHM_NAMES)
        raise ValueError(f"use {names} or module:name.{suggest(choice, ALGORITHM_NAMES)}")
    return choice


def _sizes(value: Any) -> Any:
    """8192,32768 is two sizes. 50,304 is one, since no vocabulary is smaller than 256."""
    if isinstance(value, str):
        parts = value.split(",")
        if not any(part.strip().isdecimal() and int(part) < 256 for part in parts):
            return parts
    return as_list(value)


def _by_name(value: Any) -> Any:
    """Flags come as NAME=VALUE."""
    if isinstance(value, Mapping):
        return value
    pairs = [str(item).partition("=")[::2] for item in as_list(value)]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
        raise ValueError("write a language's name, = and its value, once for each language")
    return dict(pairs)


class Training(Settings):
    """What to learn. Which options suit which algorithm is checked in `training/checks.py`."""

    vocab_size: Annotated[tuple[Positive, ...], BeforeValidator(_sizes), Flag("N[,N...]")] = Field(
        (), description="all ids together: bytes, stop list, learned and special tokens"
    )
    algorithm: Annotated[Any, AfterValidator(_known), Flag("NAME")] = Field(
        "bpe", description=f"{', '.join(ALGORITHM_NAMES)}, or your own as module:name"
    )
    encoder: Annotated[EncoderName | None, Flag("NAME")] = Field(
        None, description=f"a rule other than the algorithm's own: {', '.join(GENERAL_ENCODERS)}"
    )
    special_tokens: Annotated[
        tuple[NonEmpty, ...], BeforeValidator(as_list), Flag("TEXT", repeated_as="special-token")
    ] = Field((END_OF_TEXT,), description="a control token; these take the last ids")
    bos_token: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description="the special token that begins a document"
    )
    eos_token: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description=f"the special token that ends a document, if not {END_OF_TEXT}"
    )
    stop_list_size: Count = Field(
        0, description="give this many of the commonest chunks ids of their own"
    )
    max_token_length: Positive | None = Field(
        None, description="learn no token of more bytes than this"
    )
    min_pair_count: Positive | None = Field(
        None, description="merge no pair that is seen fewer times than this"
    )
    batches: Literal["exact", "wide"] = Field(
        "exact", description="bpe: batches that equal merging one by one, or BatchBPE's"
    )
    max_batch_size: Positive | None = Field(None, description="bpe: the most merges made at once")
    cap_divisor: Positive = Field(
        2, description="bpe: a wide batch holds at most the merges left, divided by this"
    )
    runs: Literal["overlapping", "disjoint"] = Field(
        "overlapping", description="bpe: whether aaaaa holds four pairs, or two as in BatchBPE"
    )
    pair_score: Literal["likelihood", "frequency"] = Field(
        "likelihood", description="wordpiece: merge by count(xy) / (count(x) count(y)), or by count"
    )
    bos_id: Count = Field(256, description="byte: the id that begins a document")
    eos_id: Count = Field(257, description="byte: the id that ends a document")
    verbose: bool = Field(False, description="report each batch or round of training")

    @property
    def all_special_tokens(self) -> tuple[str, ...]:
        """Those listed, then the markers that the list lacks."""
        replaced = self.eos_token and "special_tokens" not in self.model_fields_set
        listed = () if replaced else self.special_tokens
        return tuple(dict.fromkeys(filter(None, (*listed, self.bos_token, self.eos_token))))

    @property
    def reserved(self) -> int:
        """How many ids are not the algorithm's to give."""
        return self.stop_list_size + len(self.all_special_tokens)

    @model_validator(mode="after")
    def _sizes_and_tokens_are_sound(self) -> "Training":
        if len(set(self.special_tokens)) < len(self.special_tokens):
            raise ValueError("A special token is given twice. Name each once")
        if len(set(self.vocab_size)) < len(self.vocab_size):
            raise ValueError("A vocab_size is given twice. Name each once")
        if max(self.vocab_size, default=0) > MAX_IDS:
            raise ValueError(f"vocab_size can be at most {MAX_IDS:,}")
        return self


class Distilling(Settings):
    """Options of the algorithms whose tokens span words."""

    mode: Literal["unfiltered", "clean", "balanced", "consistent", "strict"] = Field(
        "clean", description="distilled: which strings may be tokens, from any to bare words"
    )
    max_words: Positive | None = Field(None, description="distilled: the most words in a token")
    min_occurrences: Annotated[Positive, Field(ge=2)] | None = Field(
        None, description="distilled: how often a token must occur (default: by the sample's size)"
    )
    subword_size: Positive | None = Field(
        None, description="superword: the size at which merges begin to cross words"
    )


class Balancing(Settings):
    """How parity tells which language is served worst."""

    dev: Annotated[
        dict[str, Any], BeforeValidator(_by_name), Flag("NAME=PATH", repeated_as="dev")
    ] = Field({}, description="parity: a text that says the same in each language")
    ratios: Annotated[
        dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]],
        BeforeValidator(_by_name),
        Flag("NAME=R", repeated_as="ratio"),
    ] = Field({}, description="parity: the bytes that a language needs to say what others do in 1")

    @model_validator(mode="after")
    def _one_measure(self) -> "Balancing":
        if self.dev and self.ratios:
            raise ValueError("--dev measures what --ratio states. Give one of them")
        return self


class Extending(Settings):
    """Building on another tokenizer, and training for other tools."""

    extend: Annotated[Any, Flag("TOKENIZER")] = Field(
        None, description="bpe: keep this tokenizer's ids and merges, and learn more after them"
    )
    add_tokens: Annotated[
        tuple[NonEmpty, ...], BeforeValidator(as_list), Flag("TEXT", repeated_as="add-token")
    ] = Field((), description="with --extend: make this one token, wherever it stands")
    stop_list_shared_ids: bool = Field(
        False, description="bpe: a stop-list chunk that is also learned has one id, so it exports"
    )

    @model_validator(mode="after")
    def _used_together(self) -> "Extending":
        has_stop_list = getattr(self, "stop_list_size", 0)
        if self.add_tokens and self.extend is None:
            raise ValueError("Tokens are added to an existing tokenizer. Name it with --extend")
        if has_stop_list and self.extend is not None:
            raise ValueError("A stop list would change old ids. Leave it out with --extend")
        if self.stop_list_shared_ids and not has_stop_list:
            raise ValueError("stop_list_shared_ids needs a stop list. Give --stop-list-size")
        return self
