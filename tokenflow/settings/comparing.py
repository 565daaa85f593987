from typing import Annotated

from pydantic import Field

from tokenflow.settings.base import Flag, NonEmpty, Settings
from tokenflow.settings.reading import Reading
from tokenflow.settings.running import Running


class Comparing(Settings):
    source_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names a document's source (default: its INPUT)"
    )
    language_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names its language (default: group by script)"
    )


class CompareSettings(Comparing, Reading, Running):
    pass
