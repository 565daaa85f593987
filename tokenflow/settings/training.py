from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from tokenflow.settings.base import Count, Flag, NonEmpty, Positive, Settings, as_list

END_OF_TEXT = "<|endoftext|>"


class Training(Settings):
    vocab_size: Positive = Field(
        description="all ids together: bytes, stop list, learned and special tokens"
    )
    algorithm: Annotated[str, Flag("NAME")] = Field("bpe", description="how tokens are learned")
    special_tokens: Annotated[
        tuple[NonEmpty, ...], BeforeValidator(as_list), Flag("TEXT", repeated_as="special-token")
    ] = Field((END_OF_TEXT,), description="a control token; these take the last ids")
    stop_list_size: Count = Field(
        0, description="give this many of the commonest chunks ids of their own"
    )
    max_token_length: Positive | None = Field(
        None, description="learn no token of more bytes than this"
    )
    max_batch_size: Positive | None = Field(None, description="the most merges made at once")

    @model_validator(mode="after")
    def _everything_fits(self) -> "Training":
        if len(set(self.special_tokens)) < len(self.special_tokens):
            raise ValueError("A special token is given twice. Name each once")
        least = 256 + self.stop_list_size + len(self.special_tokens)
        if self.vocab_size < least:
            raise ValueError(
                f"vocab_size {self.vocab_size} is too small: the 256 bytes, the stop list and the "
                f"special tokens need at least {least}"
            )
        return self
