from pydantic import Field

from tokenflow.settings.base import Positive, Settings


class Selecting(Settings):
    """Which chunks are kept once the whole corpus is counted."""

    freq_cutoff: Positive = Field(1, description="drop chunks seen fewer times than this in all")
    max_chunks: Positive | None = Field(
        None, description="raise the cutoff until at most this many distinct chunks remain"
    )
