"""Named sources, and how much of each a mix takes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Number
from typing import Annotated, Any

from pydantic import Field

from tokenflow.console import log
from tokenflow.errors import DataError, UsageError
from tokenflow.settings import EncodeSettings, Reading
from tokenflow.settings.sharding import Limits
from tokenflow.shards.manifest import NAME, PLAIN_NAME, TOKENIZER

MAX_PASSES = 1000


@dataclass(frozen=True, eq=False)
class Source:
    name: str | None
    inputs: Any
    reading: Reading
    weight: float | None = None
    limits: Mapping[str, int | None] = field(default_factory=dict)  # those given for it alone


class _Described(Reading, Limits):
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
    weights = parse_weights({s.name: s.weight for s in sources if s.weight}, settings.token_budget)
    check_names([source.name for source in sources], weights)
    return sources


def with_own_limits(settings: EncodeSettings, sources: Collection[Source]) -> EncodeSettings:
    own = {
        str(source.name): Limits.parse(
            {**settings.given(Limits), **source.limits}, f"Source {source.name}"
        )
        for source in sources
        if source.limits
    }
    pairs = tuple(sorted((dict(settings.source_limits) | own).items()))
    return settings.model_copy(update={"source_limits": pairs})


def parse_weights(weights: Any, token_budget: int | None = None) -> dict[str | None, float]:
    """Each source's share of a mix, by its name; empty if there is no mix."""
    if not isinstance(weights, Mapping):
        raise UsageError("Give weights by the name of their source, as in {'web': 3, 'code': 1}.")
    if token_budget and not weights:
        raise UsageError("token_budget needs named sources, each with a weight.")
    parsed = (_parse_source(n, {"inputs": (), "weight": w}, Reading()) for n, w in weights.items())
    return {source.name: source.weight for source in parsed if source.weight}


def check_names(names: Collection[str | None], weights: Mapping[str | None, float]) -> None:
    for name in filter(lambda name: name is not None, names):
        _check_name(name)
    check_weighted(names, weights)
    if len({str(name).lower() for name in names}) < len(names):
        raise UsageError("Two sources' names differ only in case, and might share a folder.")


def check_weighted(names: Collection[str | None], weights: Collection[str | None]) -> None:
    if weights and (unweighted := [name for name in names if name not in weights]):
        raise UsageError(f"Source {unweighted[0]} has no weight. Give one to each source, or none.")


def check_text(weights: Collection[str | None], sizes: Mapping[str | None, int]) -> None:
    if empty := [name for name in weights if not sizes.get(name)]:
        raise DataError(f"Source {empty[0]} has no text for its share. Check it, or leave it out.")


def _check_name(name: Any) -> None:
    if not isinstance(name, str) or not PLAIN_NAME.fullmatch(name) or name in (NAME, TOKENIZER):
        raise UsageError(
            f"A source cannot be named {name!r}. Its name becomes a folder: use letters, "
            f"digits, - and _, and not {TOKENIZER!r}."
        )


def _parse_source(name: Any, value: Any, shared: Reading) -> Source:
    _check_name(name)
    if type(value) is not dict:
        return Source(name, value, shared)
    described = _Described.parse(shared.model_dump(exclude_unset=True) | value, f"Source {name}")
    return Source(
        name, described.inputs, described.only(Reading), described.weight, described.given(Limits)
    )


def count_passes(
    weights: Mapping[str | None, float], sizes: Mapping[str | None, int], budget: int | None = None
) -> dict[str | None, float]:
    """How often to take each source that holds anything. Without a budget, none is repeated."""
    shares = {name: Fraction(weights[name]) for name, size in sizes.items() if size}
    need = {name: own / sum(shares.values()) / sizes[name] for name, own in shares.items()}
    scale = budget or 1 / max(need.values(), default=Fraction(1))
    passes = {name: float(part * scale) for name, part in need.items()}
    for name, times in passes.items():
        if times > MAX_PASSES:
            raise UsageError(
                f"The mix would take source {name} {times:,.0f} times, and the limit is "
                f"{MAX_PASSES:,}. Lower its weight or token_budget."
            )
        if times > 1:
            log.warning(f"Source {name} is short of its share: taking it {times:.3g} times.")
    return passes


def share(passes: float, tokens: int) -> tuple[int, int]:
    """Of a piece: how many whole copies to take, and then how many tokens from its start."""
    return divmod(int(passes * tokens), tokens)
