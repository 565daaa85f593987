from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from tokenflow.settings.base import Flag, NonEmpty, Settings, as_list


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
