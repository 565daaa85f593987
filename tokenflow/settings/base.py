"""What all settings share: how values are spelled, and how mistakes are reported."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tokenflow.errors import UsageError, suggest

S = TypeVar("S", bound="Settings")

MAX_IDS = 1 << 24  # sixty times the largest vocabularies in use


@dataclass(frozen=True)
class Flag:
    """How a setting looks on the command line, where its name and type do not say."""

    metavar: str | None = None
    repeated_as: str | None = None  # the flag that adds one item to a list
    hidden: bool = False  # for YAML and Python only


class Settings(BaseModel):
    """A group of settings. Each field is at once a flag, a YAML key and a Python keyword."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any], where: str = "") -> S:
        """Validate what a user gave. `where` names the file that it came from."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also makes a required one go missing: report the cause.
            first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise UsageError((f"{where}: " if where else "") + cls._explain(first)) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            key = str(problem["loc"][-1])
            return f"Unknown setting {key!r}.{suggest(key, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"The setting {'.'.join(map(str, problem['loc']))} is required."
        stop = "" if reason.endswith("?") else "."
        return f"{name} cannot be {problem['input']!r}: {reason[0].lower()}{reason[1:]}{stop}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the settings that were added since."""
        defaults = vars(type(self).model_construct())
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})

    def given(self, *groups: type["Settings"]) -> dict[str, Any]:
        """Those of these groups' settings that were given, as keywords."""
        names = self.model_fields_set & {name for group in groups for name in group.model_fields}
        return {name: getattr(self, name) for name in names}

    def only(self, group: type[S]) -> S:
        """These settings, narrowed to one group; its defaults fill what they lack."""
        return cast(S, group.model_construct(**self.given(group)))


_NUMBER = re.compile(r"(\d{1,3}(?:[, ]\d{3})+|\d[\d_]*(?:\.\d+)?(?:e\d\d?)?) *([a-z]*)")
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _whole_number(value: Any, units: Mapping[str, int], examples: str) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"write a number, such as {examples}")
    if not isinstance(value, str):
        return value
    match = _NUMBER.fullmatch(value.strip().lower())
    if match and match[2] in units:
        number = Decimal(re.sub("[, _]", "", match[1])) * units[match[2]]
        if number == int(number):
            return int(number)
    raise ValueError(f"write a whole number, such as {examples}")


def parse_count(value: Any) -> Any:
    return _whole_number(value, _COUNT_UNITS, "50304, 50_304 or 50k")


def parse_size(value: Any) -> Any:
    return _whole_number(value, _SIZE_UNITS, "500MB, 2GB or 2GiB")


def as_list(value: Any) -> Any:
    """Let one item stand for a list of it."""
    return value if isinstance(value, list | tuple) else [value]


Count = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(parse_count)]
Positive = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(parse_count)]
Size = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(parse_size)]
NonEmpty = Annotated[str, Field(min_length=1)]
