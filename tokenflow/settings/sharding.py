from typing import Literal

from pydantic import Field

from tokenflow.settings.base import Settings


class Sharding(Settings):
    dtype: Literal["auto", "uint16", "uint32"] = Field(
        "auto", description="the width of a token; auto picks the least that holds the largest id"
    )
    eos: bool = Field(True, description="end each document with the end marker")
