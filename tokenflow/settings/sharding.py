from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Self

from tokenflow.settings.base import Count, Flag, NonEmpty, Positive, Settings
from tokenflow.settings.chatting import USUAL_DATE, Chatting


def _seed(value: Any) -> Any:
    """`shuffle: true` asks for any order, and `false` for none."""
    return {"true": 0, "false": None}.get(str(value).lower(), value)


class Layout(Settings):
    """How documents lie in shards."""

    format: Literal[
        "native",
        "nanogpt",
        "llmc",
        "megatron",
        "datatrove",
        "olmo",
        "parquet",
        "hf",
        "megatron-bridge",
    ] = Field("native", description="whose reader the shards are for; hf is a save_to_disk folder")
    dtype: Literal["auto", "uint16", "uint32"] = Field(
        "auto", description="the width of a token; auto picks the least that holds the largest id"
    )
    eos: bool = Field(True, description="end each document with the end marker")
    bos: bool = Field(False, description="begin each document with the start marker")
    eos_token: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description="the end marker (default: the tokenizer's own)"
    )
    bos_token: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description="the start marker; implies --bos (default: the tokenizer's own)"
    )
    shard_tokens: Positive | None = Field(
        None, description="tokens in a shard, as nearly as the format allows"
    )
    min_shard_tokens: Positive | None = Field(
        None, description="a last shard shorter than this joins the one before it"
    )
    tokenizer_name: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="what datatrove's metadata calls the tokenizer (default: its location)"
    )

    @model_validator(mode="after")
    def _check_layout(self) -> "Layout":
        if self.tokenizer_name and self.format != "datatrove":
            raise ValueError("--tokenizer-name needs --format datatrove")
        if (name := self.tokenizer_name) and ("|" in name or not name.isprintable()):
            raise ValueError("--tokenizer-name cannot hold a | or a control character")
        if self.eos_token and not self.eos:
            raise ValueError("Give --eos-token or --no-eos, not both")
        if self.shard_tokens and (self.min_shard_tokens or 0) > self.shard_tokens:
            raise ValueError("--min-shard-tokens cannot be more than --shard-tokens")
        return self


class Limits(Settings):
    min_tokens: Positive | None = Field(
        None, description="leave out documents with fewer tokens, not counting markers"
    )
    max_tokens: Positive | None = Field(None, description="leave out documents with more")

    @model_validator(mode="after")
    def _check_limits(self) -> "Limits":
        if self.max_tokens and (self.min_tokens or 0) > self.max_tokens:
            raise ValueError("--min-tokens cannot be more than --max-tokens")
        return self


def _as_pairs(given: Any) -> Any:
    return sorted(given.items()) if isinstance(given, Mapping) else given


_LimitsByName = Annotated[tuple[tuple[str, Limits], ...], BeforeValidator(_as_pairs)]  # hashable


class Sharding(Limits, Chatting, Layout):
    """All that shapes the output, besides the text and the tokenizer."""

    val_fraction: Annotated[float, Flag("F")] = Field(
        0.0, ge=0, lt=1, description="the share of documents set aside, by a hash of their text"
    )
    shuffle: Annotated[Count | None, BeforeValidator(_seed), Flag("SEED")] = Field(
        None, description="shuffle documents across the whole corpus; true is seed 0"
    )
    sequence_length: Positive | None = Field(None, description="write rows of this many tokens")
    packing: Literal["concatenate", "best-fit"] = Field(
        "concatenate", description="how rows are filled; best-fit splits no document that fits one"
    )
    pad_token: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description="what fills a short row (default: the end marker)"
    )
    token_budget: Positive | None = Field(
        None, description="training tokens to draw from weighted sources"
    )
    source_limits: Annotated[_LimitsByName, Flag(hidden=True)] = Field(
        (), description="for the sources of these names, their own min_tokens and max_tokens"
    )

    @model_validator(mode="after")
    def _check_rows(self) -> "Sharding":
        if not self.sequence_length and (self.pad_token or self.packing != "concatenate"):
            raise ValueError("--packing and --pad-token need --sequence-length")
        if self.sequence_length and (self.max_length or 0) > self.sequence_length:
            raise ValueError("No chat is split, so --max-length cannot exceed --sequence-length")
        return self

    @property
    def longest_chat(self) -> int | None:
        return self.max_length or self.sequence_length

    def limits_of(self, source: str | None) -> Limits:
        return dict(self.source_limits).get(source or "") or self.only(Limits)

    def for_chats(self) -> Self:
        """With the defaults that chats have, spelled out for the manifest."""
        settled = {"chat_date": self.chat_date or USUAL_DATE}
        if self.sequence_length and "packing" not in self.model_fields_set:
            settled["packing"] = "best-fit"
        return self.model_copy(update=settled)


class Writing(Settings):
    """What to do about an output that exists, and about files that arrive later."""

    overwrite: bool = Field(False, description="replace a finished output")
    append: bool = Field(False, description="add new input files to a finished output")
    watch: bool = Field(False, description="keep adding new input files as they arrive")
    settle_seconds: Annotated[float, Flag("SECONDS")] = Field(
        10.0, gt=0, le=86_400, description="how long a watched file must rest before it is taken"
    )

    @model_validator(mode="after")
    def _check_writing(self) -> "Writing":
        if self.overwrite and self.append:
            raise ValueError("Give --overwrite or --append, not both")
        return self
