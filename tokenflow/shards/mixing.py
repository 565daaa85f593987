"""Named sources, and how much of each a mix takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Number
from typing import Annotated, Any

from pydantic import Field

from tokenflow.console import log
from tokenflow.errors import DataError, UsageError
from tokenflow.settings import EncodeSettings, Reading
from tokenflow.shards.manifest import NAME, PLAIN_NAME, TOKENIZER

MAX_PASSES = 1000


@dataclass(frozen=True, eq=False)
class Source:
    name: str | None
    inputs: Any
    reading: Reading
    weight: float | None = None


class _Described(Reading):
    inputs: Any
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


def named_in(inputs: Any, reading: Reading) -> list[Source]:
    """A plain dict names its sources. Each is inputs, or a dict of them and their own settings."""
    if type(inputs) is dict and not any(isinstance(value, Number) for value in inputs.values()):
        return [_parse_source(name, value, reading) for name, value in inputs.items()]
    return [Source(None, inputs, reading)]


def parse_sources(inputs: Any, settings: EncodeSettings) -> list[Source]:
    sources = named_in(inputs, settings.only(Reading))
    if not sources:
        raise UsageError("There are no sources to encode.")
    unweighted = [source.name for source in sources if source.weight is None]
    if 0 < len(unweighted) < len(sources):
        raise UsageError(f"Source {unweighted[0]} has no weight. Give one to each source, or none.")
    if unweighted and settings.token_budget:
        raise UsageError("token_budget needs named sources, each with a weight.")
    if len({str(source.name).lower() for source in sources}) < len(sources):
        raise UsageError("Two sources' names differ only in case, and might share a folder.")
    return sources


def _parse_source(name: Any, value: Any, shared: Reading) -> Source:
    if not isinstance(name, str) or not PLAIN_NAME.fullmatch(name) or name in (NAME, TOKENIZER):
        raise UsageError(
            f"A source cannot be named {name!r}. Its name becomes a folder: use letters, "
            f"digits, - and _, and not {TOKENIZER!r}."
        )
    if type(value) is not dict:
        return Source(name, value, shared)
    described = _Described.parse(shared.model_dump(exclude_unset=True) | value, f"Source {name}")
    return Source(name, described.inputs, described.only(Reading), described.weight)


def count_passes(tokens: Mapping[Source, int], budget: int | None) -> dict[Source, float]:
    """How often to take each source. Without a budget, take all that needs no repeats."""
    for source, size in tokens.items():
        if not size:
            raise DataError(f"Source {source.name} has no training documents to mix.")
    weights = {source: Fraction(source.weight or 0) for source in tokens}
    need = {source: weights[source] / sum(weights.values()) / tokens[source] for source in tokens}
    scale = budget or 1 / max(need.values())
    passes = {source: float(part * scale) for source, part in need.items()}
    for source, times in passes.items():
        if times > MAX_PASSES:
            raise UsageError(
                f"The mix would take source {source.name} {times:,.0f} times, and the limit is "
                f"{MAX_PASSES:,}. Lower its weight or token_budget."
            )
        if times > 1:
            log.warning(f"Source {source.name} is short of its share: taking it {times:.3g} times.")
    return passes


def share(passes: float, tokens: int) -> tuple[int, int]:
    """Of a piece: how many whole copies to take, and then how many tokens from its start."""
    return divmod(int(passes * tokens), tokens)
