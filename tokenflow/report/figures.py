"""The figures that `compare --json` prints, and from which the tables are made."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenflow.ragged import Array
from tokenflow.report.excerpts import PROBES
from tokenflow.report.merges import tokens_by_size
from tokenflow.report.terminal import visible
from tokenflow.report.tokens import cut, spell, spellings
from tokenflow.report.usage import Usage
from tokenflow.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokenflow.report.survey import Survey

Figures = dict[str, Any]

VERSION = 1
RARE = 10  # a token that is produced fewer times than this is hardly ever produced
LEARNABLE = 100  # times that a model should meet a token: a rule of thumb
RENYI_ORDER = 2.5  # what best predicted model quality for Zouhar et al. (2023)
CONTEXTS = tuple(2**power for power in range(9, 18))

_HALF_CHARACTER = re.compile("[\udc00-\udcff]")


def of_survey(survey: "Survey", tokenizers: Mapping[str, Tokenizer], budget: int) -> Figures:
    groups = [(group, survey.totals[group]) for group in survey.largest_first()]
    whole = np.sum([sums for (kind, _), sums in groups if kind == "source"], axis=0)
    figures: Figures = {"version": VERSION, **_amount(whole), "tokenizers": []}
    figures |= {
        "records": survey.ledger.records,
        "skipped": dict(sorted((+survey.ledger.skipped).items())),
    }
    figures["training_tokens"] = budget
    for (kind, group), sums in groups:
        figures.setdefault(f"by_{kind}", {})[group] = _amount(sums)
    for number, (name, tokenizer) in enumerate(tokenizers.items()):
        own = {"name": name, **_compression(whole, number)}
        for (kind, group), sums in groups:
            own.setdefault(f"by_{kind}", {})[group] = _compression(sums, number)
        own["inequality"] = {key: _inequality(own[key]) for key in own if key.startswith("by_")}
        first = survey.first_failures.get(number)
        own["round_trip_failures"] = survey.failures[number]
        own["lost_bytes"] = survey.lost[number]
        frequencies = survey.usages[number].frequencies[_ordinary(tokenizer)]
        own["too_rare"] = int((frequencies * (budget / max(1, own["tokens"])) < LEARNABLE).sum())
        own["first_failure"] = first and {"file": first.file, "near": visible(spell(first.text))}
        usage = of_usage(tokenizer, survey.usages[number], own["bytes_per_token"])
        figures["tokenizers"].append(own | usage)
    return figures


def of_usage(tokenizer: Tokenizer, usage: Usage, bytes_per_token: float | None) -> Figures:
    """What can be told without the text."""
    frequencies, total = usage.frequencies, int(usage.frequencies.sum())
    special = list(tokenizer.special_tokens.values())
    ordinary = _ordinary(tokenizer)
    halves = np.fromiter(map(_HALF_CHARACTER.search, spellings(tokenizer)), bool)
    return {
        "vocab_size": tokenizer.vocab_size,
        "vocabulary_used": _ratio(np.count_nonzero(frequencies[ordinary]), ordinary.sum()),
        "renyi_efficiency": _renyi_efficiency(frequencies, int(ordinary.sum())),
        "byte_fallback": _ratio(frequencies[halves].sum(), total),
        "unknown": _ratio(frequencies[special].sum(), total),
        "documents_within": {str(context): usage.fitting(context) for context in CONTEXTS},
        "bytes_per_token_by_size": {
            str(size): bytes_per_token * (total / tokens)
            for size, tokens in tokens_by_size(tokenizer, frequencies).items()
            if tokens and bytes_per_token
        },
        "cuts": {
            kind: {text: list(map(visible, cut(tokenizer, text.encode()).tokens)) for text in texts}
            for kind, texts in PROBES.items()
        },
        "never_produced": np.flatnonzero(ordinary & (frequencies == 0)).tolist(),
        "hardly_produced": np.flatnonzero(
            ordinary & (frequencies > 0) & (frequencies < RARE)
        ).tolist(),
    }


def _ordinary(tokenizer: Tokenizer) -> Array:
    """For each id, whether it is a token and not special."""
    ordinary = tokenizer.vocabulary.spellings.lengths > 0
    ordinary[list(tokenizer.special_tokens.values())] = False
    return ordinary


def _amount(sums: Array) -> Figures:
    return dict(zip(("documents", "bytes", "words"), sums[:3].tolist(), strict=True))


def _compression(sums: Array, number: int) -> Figures:
    (_, size, words), tokens = sums[:3], int(sums[3 + number])
    return {
        "tokens": tokens,
        "bytes_per_token": _ratio(size, tokens),
        "tokens_per_word": _ratio(tokens, words),
    }


def _inequality(groups: Figures) -> Figures:
    """Between the groups' costs: in all, for a byte and for a word."""
    known = [group for group in groups.values() if group["tokens"]]
    return {
        "tokens": _gini([group["tokens"] for group in known]),
        "bytes_per_token": _gini([1 / group["bytes_per_token"] for group in known]),
        "tokens_per_word": _gini([g["tokens_per_word"] for g in known if g["tokens_per_word"]]),
    }


def _gini(costs: list[float]) -> float | None:
    places = 2 * np.arange(len(costs)) + 1 - len(costs)
    return abs(float(places @ np.sort(costs))) / (len(costs) * sum(costs)) if costs else None


def _renyi_efficiency(frequencies: Array, vocabulary: int) -> float | None:
    """The entropy of the tokens, as a share of what using all of them evenly would give."""
    if vocabulary < 2 or not frequencies.any():
        return None
    shares = frequencies / frequencies.sum()
    entropy = abs(np.log((shares**RENYI_ORDER).sum()) / (1 - RENYI_ORDER))
    return float(entropy / np.log(vocabulary))


def _ratio(part: Any, whole: Any) -> float | None:
    return int(part) / int(whole) if whole else None
