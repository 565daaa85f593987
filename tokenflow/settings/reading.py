from typing import Annotated

from pydantic import Field

from tokenflow.settings.base import Count, Flag, NonEmpty, Settings


class Reading(Settings):
    text_column: Annotated[NonEmpty, Flag("NAME")] = Field(
        "text", description="the column or key that holds the text"
    )
    separator: Annotated[NonEmpty | None, Flag("TEXT")] = Field(
        None, description="what stands between documents in a text file; without it a file is one"
    )
    id_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names each document"
    )
    max_bad_records: Count = Field(0, description="how many unreadable records may be skipped")
