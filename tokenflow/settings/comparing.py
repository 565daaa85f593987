from typing import Annotated

from pydantic import Field

from tokenflow.settings.base import Flag, NonEmpty, Positive, Settings
from tokenflow.settings.reading import Inputs
from tokenflow.settings.running import Running


class Comparing(Settings):
    source_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names a document's source (default: its INPUT)"
    )
    language_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names its language (default: group by script)"
    )
    training_tokens: Positive = Field(
        1_000_000_000,
        description="how long a model would train, to judge which tokens are too rare",
    )


class CompareSettings(Comparing, Inputs, Running):
    pass
