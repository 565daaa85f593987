from typing import Annotated, Literal

from pydantic import Field

from tokenflow.settings.base import Positive, Settings


class Distilling(Settings):
    """Options of the algorithms whose tokens span words."""

    mode: Literal["unfiltered", "clean", "strict"] = Field(
        "clean", description="distilled: which strings may be tokens; strict keeps words bare"
    )
    max_words: Positive | None = Field(None, description="distilled: the most words in a token")
    min_occurrences: Annotated[Positive, Field(ge=2)] | None = Field(
        None, description="distilled: how often a token must occur (default: by the sample's size)"
    )
    subword_size: Positive | None = Field(
        None, description="superword: the size at which merges begin to cross words"
    )
