from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from tokenflow.errors import UsageError, suggest
from tokenflow.settings.base import Count, Flag, Settings

# Each is a module in encoding/encoders/.
GENERAL_ENCODERS = ("longest", "fewest", "ungreedy2", "ungreedy3")  # these run any vocabulary
ENCODERS = ("merges", "wordpiece", "viterbi", *GENERAL_ENCODERS)


def check_encoder(name: str) -> str:
    if name not in ENCODERS:
        hint = suggest(name, ENCODERS)
        raise UsageError(f"Unknown encoder {name!r}: use {', '.join(ENCODERS)}.{hint}")
    return name


EncoderName = Annotated[str, AfterValidator(check_encoder)]


class Sampling(Settings):
    """Random segmentations, which depend on the seed and the document alone."""

    dropout: Annotated[float | None, Flag("P")] = Field(
        None, ge=0, le=1, description="BPE dropout: pass over a merge with this chance, such as 0.1"
    )
    alpha: Annotated[float | None, Flag("A")] = Field(
        None,
        ge=0,
        le=1000,
        description="Unigram sampling: draw segmentations by their probability to this power",
    )
    seed: Count = Field(0, description="the seed of --dropout or --alpha")

    @model_validator(mode="after")
    def _one_way_to_sample(self) -> "Sampling":
        if self.dropout is not None and self.alpha is not None:
            raise ValueError("dropout is for BPE and alpha for Unigram. Give only one")
        if self.seed and self.strength is None:
            raise ValueError("A seed has no effect by itself. Give dropout or alpha with it")
        return self

    @property
    def strength(self) -> float | None:
        """The dropout or the alpha; None where encoding is not random."""
        return self.alpha if self.dropout is None else self.dropout

    def to_saved(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class Encoding(Sampling):
    encoder: Annotated[EncoderName | None, Flag("NAME")] = Field(
        None, description=f"a rule other than the tokenizer's own: {', '.join(ENCODERS)}"
    )
