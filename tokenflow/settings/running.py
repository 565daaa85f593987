import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from tokenflow.settings.base import Flag, Positive, Settings, Size

MAX_SHARES = 10_000  # a stage has about so many tasks at most
_HERE = ("direct", "directrunner")


def _as_flags(options: Any) -> Any:
    if not isinstance(options, Mapping):
        return options
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]


def _as_part(part: Any) -> Any:
    text = "/".join(map(str, part)) if isinstance(part, list | tuple) else str(part)
    match = re.fullmatch(r" *([0-9]+) */ *([0-9]+) *", text)
    if not (match and int(match[1]) < int(match[2]) <= MAX_SHARES):
        raise ValueError(f"write I/N, with I from 0 to N - 1, and N up to {MAX_SHARES:,}")
    return int(match[1]), int(match[2])


def _splittable(options: str) -> str:
    shlex.split(options)
    return options


Part = Annotated[Any, PlainValidator(_as_part)]
Options = Annotated[str, AfterValidator(_splittable)]


class Running(Settings):
    """Where and how a job runs. None of these changes its output."""

    workers: Positive | None = Field(None, description="parallel workers (default: every core)")
    max_memory: Annotated[Size | None, Flag("SIZE")] = Field(
        None, description="memory to stay within (default: most of the machine's)"
    )
    processes: bool | None = Field(
        None, description="give each worker a process (default: from 9 workers and 2 GB of input)"
    )
    quiet: bool = Field(False, description="show no progress or summary, only warnings")
    runner: Annotated[str, Flag("NAME")] = Field(
        "DirectRunner",
        description="DirectRunner, slurm, or one of Beam's, whose own flags pass through",
    )
    beam_options: Annotated[tuple[str, ...], BeforeValidator(_as_flags), Flag(hidden=True)] = Field(
        (), description="Beam's own options, as a mapping or as a list of flags"
    )
    jobs: Annotated[Positive, Field(le=MAX_SHARES)] | None = Field(
        None, description="slurm: how many jobs share each stage"
    )
    sbatch: Annotated[Options | None, Flag("OPTIONS")] = Field(
        None, description='slurm: more for sbatch, as in --sbatch="--partition=cpu --time=2:00:00"'
    )
    part: Annotated[Part | None, Flag("I/N")] = Field(
        None, description="do share I (from 0) of the next stage and stop; without it, finish"
    )
    stage: Positive | None = Field(
        None, description="with --part: work on this stage alone, from 1"
    )

    @property
    def is_local(self) -> bool:
        return self.runner.lower() in _HERE

    @model_validator(mode="after")
    def _one_way_to_run(self) -> "Running":
        if (self.jobs or self.sbatch) and self.runner.lower() != "slurm":
            raise ValueError("--jobs and --sbatch need --runner slurm")
        if self.part and not self.is_local:
            raise ValueError("A part runs where it is started. Leave out --runner or --part")
        if self.processes is not None and self.runner.lower() not in (*_HERE, "slurm"):
            flag = "--processes" if self.processes else "--no-processes"
            raise ValueError(f"{self.runner} decides how its workers run. Leave out {flag}")
        if self.part and getattr(self, "watch", False):
            raise ValueError("--watch never ends, so it has no parts. Leave out one of them")
        if self.stage and not self.part:
            raise ValueError("--stage pins a part to its stage. Give it with --part")
        return self


class Saving(Settings):
    overwrite: bool = Field(False, description="replace a different, finished output")
