import os
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from tokenflow.settings.base import Flag, NonEmpty, Positive, Settings

USUAL_DATE = "2026-01-01"  # never today's, or the same command would give other ids tomorrow


def _day(value: Any) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError(f"write a date such as {USUAL_DATE}") from None


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Templating(Settings):
    chat_template: Annotated[NonEmpty | None, BeforeValidator(_path), Flag("FILE")] = Field(
        None, description="a Jinja template to use in place of the tokenizer's own"
    )


class Chatting(Settings):
    """How conversations become ids and masks."""

    train_on: Literal["assistant", "last", "all"] = Field(
        "assistant", description="what of a chat is trained: each reply, the last one, or all of it"
    )
    max_length: Positive | None = Field(
        None, description="the most tokens in a chat (default: the --sequence-length, if any)"
    )
    too_long: Literal["drop", "cut"] = Field(
        "drop", description="what becomes of a chat with more tokens than that"
    )
    chat_date: Annotated[Annotated[str, BeforeValidator(_day)] | None, Flag("YYYY-MM-DD")] = Field(
        None, description=f"the day that a chat template takes for today (default: {USUAL_DATE})"
    )
    allow_special: bool = Field(
        False, description="give special tokens their ids where a text or a message spells them"
    )

    @property
    def longest_chat(self) -> int | None:
        return self.max_length

    @model_validator(mode="after")
    def _check_cutting(self) -> "Chatting":
        if self.too_long == "cut" and not self.longest_chat:
            raise ValueError("--too-long needs --max-length")
        return self


class ChatSettings(Templating, Chatting):
    pass
