from pydantic import Field

from tokenflow.settings.base import Settings


class Saving(Settings):
    overwrite: bool = Field(False, description="replace a different, finished output")
