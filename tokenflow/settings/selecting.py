from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tokenflow.settings.base import Flag, Positive, Settings, as_list


def _as_fractions(weights: Any) -> Any:
    items = weights.split(",") if isinstance(weights, str) else as_list(weights)
    try:
        fractions = [Fraction(str(item)) for item in items]
    except (ValueError, ZeroDivisionError):
        fractions = [Fraction(0)]
    if any(fraction < Fraction(1, 10**6) for fraction in fractions):
        raise ValueError("write a number of 0.000001 or more for each input, such as 1,0.5,3")
    return [fraction.limit_denominator(10**6) for fraction in fractions]


class Cutoff(Settings):
    """Which chunks are kept."""

    freq_cutoff: Positive = Field(1, description="drop chunks seen fewer times than this in all")
    max_chunks: Positive | None = Field(
        None, description="raise the cutoff until at most this many distinct chunks remain"
    )


class Selecting(Cutoff):
    """How the inputs' counts are combined, and which chunks are then kept."""

    weights: Annotated[tuple[Fraction, ...], BeforeValidator(_as_fractions), Flag("W,W,...")] = (
        Field((), description="multiply each input's counts by its weight")
    )
