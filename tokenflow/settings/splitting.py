from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, WrapValidator, field_validator, model_validator

from tokenflow.settings import patterns
from tokenflow.settings.base import Flag, NonEmpty, Settings


class Splitting(Settings):
    """How text becomes chunks. Counts and tokenizers both carry these."""

    pattern: Annotated[NonEmpty, Flag("NAME|REGEX")] = Field(
        "gpt4", description=f"how text is cut into chunks: {', '.join(patterns.NAMED)} or a regex"
    )
    normalize: Literal["none", "nfc", "nfd", "nfkc", "nfkd"] = Field(
        "none", description="Unicode normalization, which is lossy"
    )
    digits: Literal["pattern", "single", "threes"] = Field(
        "pattern",
        description="cut numbers as the pattern does, singly, or in threes from the right",
    )
    capcode: bool = Field(
        False, description="write case and missing spaces as markers, so a word needs one token"
    )
    unwrap: bool = Field(
        False, description="join hard-wrapped lines without loss, so that phrases can span them"
    )
    charset: Literal["utf-8", "utf-16", "binary"] = Field(
        "utf-8", description="what tokens are made of; binary takes the bytes for no kind of text"
    )

    @model_validator(mode="before")
    @classmethod
    def _binary_is_not_text(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("charset") != "binary":
            return values
        for name in ("normalize", "digits", "capcode", "unwrap"):
            default = Splitting.model_fields[name].default
            if values.get(name, default) != default:
                raise ValueError(f"{name} is for text. Leave it out, or change the charset")
        return {"pattern": "none"} | values

    @field_validator("pattern")
    @classmethod
    def _one_name_per_pattern(cls, pattern: str) -> str:
        return patterns.canonical(pattern)

    @property
    def transcodes(self) -> bool:
        """Whether tokens spell other bytes than the text's own."""
        return self.capcode or self.unwrap or self.charset == "utf-16"

    def to_saved(self) -> dict[str, Any]:
        """The pattern, and whatever else is not at its default."""
        pattern = patterns.SAVED_AS_REGEX.get(self.pattern, self.pattern)
        return {"pattern": pattern} | self.model_dump(exclude_defaults=True, exclude={"pattern"})


def _as_saved(saved: Any, check: Callable[[Any], Splitting]) -> Splitting:
    """Where a saved && was no intersection, it stays none, or the ids would change."""
    splitting, pattern = check(saved), saved.get("pattern", "")
    literal = patterns.lacks_version(pattern)
    return splitting.model_copy(update={"pattern": pattern}) if literal else splitting


SavedSplitting = Annotated[Splitting, WrapValidator(_as_saved)]
