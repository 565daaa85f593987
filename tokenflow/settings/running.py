from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tokenflow.settings.base import Flag, Positive, Settings, Size


def _as_flags(options: Any) -> Any:
    if not isinstance(options, Mapping):
        return options
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]


class Running(Settings):
    """Where and how a job runs. None of these changes its output."""

    workers: Positive | None = Field(None, description="parallel workers (default: every core)")
    max_memory: Annotated[Size | None, Flag("SIZE")] = Field(
        None, description="memory to stay within (default: most of the machine's)"
    )
    quiet: bool = Field(False, description="show no progress or summary, only warnings")
    runner: Annotated[str, Flag("NAME")] = Field(
        "DirectRunner",
        description="DirectRunner or one of Beam's, whose own flags pass through",
    )
    beam_options: Annotated[tuple[str, ...], BeforeValidator(_as_flags), Flag(hidden=True)] = Field(
        (), description="Beam's own options, as a mapping or as a list of flags"
    )


class Saving(Settings):
    overwrite: bool = Field(False, description="replace a different, finished output")
