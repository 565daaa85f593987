from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from tokenflow import patterns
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

    @field_validator("pattern")
    @classmethod
    def _one_name_per_pattern(cls, pattern: str) -> str:
        return patterns.canonical(pattern)

    def to_saved(self) -> dict[str, Any]:
        """The pattern, and whatever else is not at its default."""
        return {"pattern": self.pattern} | self.model_dump(exclude_defaults=True)
