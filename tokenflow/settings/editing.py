from typing import Annotated

from pydantic import Field

from tokenflow.settings.base import Flag, NonEmpty, Positive, Settings


class Editing(Settings):
    vocab_size: Positive | None = Field(
        None, description="shrink to this many ids, by dropping the least useful tokens"
    )
    add_tokens: Annotated[tuple[NonEmpty, ...], Flag("TEXT", repeated_as="add-token")] = Field(
        (), description="make this one token, wherever it stands"
    )
