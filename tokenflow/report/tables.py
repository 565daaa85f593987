"""Figures as tables with a column for each tokenizer, for the terminal and the page alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from tokenflow.console import plural, readable_size
from tokenflow.report.figures import RARE, Figures
from tokenflow.report.terminal import BAR, aligned, quoted, visible
from tokenflow.report.tokens import spellings
from tokenflow.report.verdict import verdict
from tokenflow.tokenizer import Tokenizer

MAX_ROWS = 12  # groups in one table; --json has them all
MAX_LABEL = 60  # characters of a group's name

Best = Callable[[list[float]], float] | None

# The key among a tokenizer's figures: its label and format, and which end is better.
_OVERALL: dict[str, tuple[str, str, Best]] = {
    "vocab_size": ("Vocabulary size", ",", None),
    "tokens": ("Tokens", ",", min),
    "bytes_per_token": ("Bytes per token", ".3f", max),
    "tokens_per_word": ("Tokens per word", ".3f", min),
    "vocabulary_used": ("Vocabulary used", ".1%", max),
    "renyi_efficiency": ("Rényi efficiency", ".3f", max),
    "never_produced": ("Never produced", ",", None),
    "hardly_produced": (f"Produced under {RARE} times", ",", None),
    "byte_fallback": ("Byte fallback", ".2%", None),
    "unknown": ("Unknown tokens", ".2%", None),
    "round_trip_failures": ("Round-trip failures", ",", None),
    "lost_bytes": ("Bytes lost", ",", None),
}


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[str]
    best: list[bool]
    note: str = ""


def overall(figures: Figures) -> list[Row]:
    tokenizers = figures["tokenizers"]
    return [
        _row(figures, label, [own[key] for own in tokenizers], spec, best)
        for key, (label, spec, best) in _OVERALL.items()
        if key in tokenizers[0]
    ]


def by_group(figures: Figures) -> dict[str, list[Row]]:
    """Tables by their titles. A grouping with one group would only repeat the overall figures."""
    tables = {}
    for kind in ("source", "script", "language"):
        groups = figures.get(f"by_{kind}", {})
        for key in ("bytes_per_token", "tokens_per_word", "tokens") if len(groups) > 1 else ():
            label, spec, best = _OVERALL[key]
            some = f" (the largest {MAX_ROWS} of {len(groups):,})" * (len(groups) > MAX_ROWS)
            ginis = [own["inequality"][f"by_{kind}"][key] for own in figures["tokenizers"]]
            rows = [
                _row(
                    figures,
                    _label(group),
                    [own[f"by_{kind}"][group][key] for own in figures["tokenizers"]],
                    spec,
                    best,
                    readable_size(groups[group]["bytes"]),
                )
                for group in list(groups)[:MAX_ROWS]
            ]
            inequality = _row(figures, "Inequality", ginis, ".3f", min, "Gini")
            tables[f"{label}, by {kind}{some}"] = [*rows, inequality]
    return tables


def sizes(figures: Figures) -> dict[int, list[str]]:
    """Bytes per token by vocabulary size, for the largest few sizes."""
    curves = [own["bytes_per_token_by_size"] for own in figures["tokenizers"]]
    known = sorted({int(size) for curve in curves for size in list(curve)[-8:]})
    return {
        size: [f"{curve[str(size)]:.3f}" if str(size) in curve else "" for curve in curves]
        for size in known
    }


def contexts(figures: Figures) -> list[Row]:
    within = [own["documents_within"] for own in figures["tokenizers"]]
    return [
        _row(figures, f"{int(context):,} tokens", [own[context] for own in within], ".1%", None)
        for context in within[0]
    ]


def corpus(figures: Figures) -> str:
    return f"{plural(figures['documents'], 'document')}, {readable_size(figures['bytes'])}"


def left_out(figures: Figures) -> str:
    skipped = figures.get("skipped", {})
    reasons = (
        f"{number:,} " + ("not in the sample" if why == "not_sampled" else why.replace("_", " "))
        for why, number in skipped.items()
    )
    return (
        f"Left out, of {plural(figures['records'], 'record')}: {', '.join(reasons)}."
        if skipped
        else ""
    )


def as_text(figures: Figures, tokenizers: Mapping[str, Tokenizer]) -> str:
    names = list(map(visible, tokenizers))
    owns = dict(zip(names, figures["tokenizers"], strict=True))
    rows = [[corpus(figures), *names], *([row.label, *row.cells] for row in overall(figures))]
    for title, table in by_group(figures).items():
        rows += [[""], [title], *([f"  {row.label} ({row.note})", *row.cells] for row in table)]
    notes = {
        "Never produced, for example": {
            name: _examples(tokenizer, own["never_produced"])
            for (name, own), tokenizer in zip(owns.items(), tokenizers.values(), strict=True)
        },
        "First round-trip failure": {
            name: f'{visible(first["file"])}, near "{first["near"]}"'
            for name, own in owns.items()
            if (first := own["first_failure"])
        },
    }
    for kind in figures["tokenizers"][0]["cuts"]:
        notes[kind.capitalize()] = {
            name: "   ".join(f'"{BAR.join(tokens)}"' for tokens in own["cuts"][kind].values())
            for name, own in owns.items()
        }
    said = aligned(list(verdict(figures, names).items()), numeric=False)
    sections = list(filter(None, [said, aligned(rows), left_out(figures)]))
    for title, lines in notes.items():
        if filled := [[f"  {name}", line] for name, line in lines.items() if line]:
            sections.append(aligned([[title], *filled], numeric=False))
    return "\n\n".join(sections)


def _label(group: str) -> str:
    """Without its middle if it is long, since paths differ at their ends."""
    half = MAX_LABEL // 2
    return visible(group if len(group) <= MAX_LABEL else f"{group[:half]}…{group[-half:]}")


def _examples(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
    """The earliest ones that are more than a byte: those that training ranked highest."""
    chosen = [id for id in ids[:1000] if 1 < len(tokenizer.token_bytes(id)) <= 24][:5]
    return "  ".join(quoted(spellings(tokenizer)[id]) for id in chosen)


def _row(
    figures: Figures, label: str, values: list[Any], spec: str, best: Best, note: str = ""
) -> Row:
    numbers = [len(value) if isinstance(value, list) else value for value in values]
    cells = ["n/a" if number is None else format(number, spec) for number in numbers]
    # Dropping text is the cheapest way to few tokens.
    competes = [not own.get("lost_bytes") for own in figures["tokenizers"]]
    known = [number for number in compress(numbers, competes) if number is not None]
    winner = format(best(known), spec) if best and known and len(set(cells)) > 1 else None
    return Row(
        label, cells, [a and b == winner for a, b in zip(competes, cells, strict=True)], note
    )
