from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from tokenflow.settings.base import MAX_IDS, Flag, NonEmpty, Positive, Settings, as_list
from tokenflow.settings.reading import Inputs
from tokenflow.settings.running import Running, Saving
from tokenflow.settings.selecting import Selecting


class Adapting(Settings):
    prune_to: Positive | None = Field(
        None, description="keep this many ids in all, dropping those that the text needs least"
    )
    add: Positive | None = Field(None, description="then learn this many tokens from the text")
    add_tokens: Annotated[
        tuple[NonEmpty, ...], BeforeValidator(as_list), Flag("TEXT", repeated_as="add-token")
    ] = Field((), description="make this one token, wherever it stands")

    @model_validator(mode="after")
    def _changes_something(self) -> "Adapting":
        if not (self.prune_to or self.add or self.add_tokens):
            raise ValueError("Say what to change: --prune-to, --add or --add-token")
        if (self.add or 0) > MAX_IDS // 2:
            raise ValueError(f"--add can be at most {MAX_IDS // 2:,}")
        return self


class AdaptSettings(Adapting, Inputs, Selecting, Saving, Running):
    pass
