"""The report's charts. A template draws them as SVG, and the page's style sheet colours them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tokenflow.counts.histogram import CountHistogram
from tokenflow.report.figures import CONTEXTS
from tokenflow.report.usage import LENGTHS, Usage

Ticks = Mapping[float, str]  # labels by their values; the first and the last bound the axis

CUTOFFS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)


class Point(NamedTuple):
    x: float
    y: float
    says: str  # to a pointer that comes near


class Chart(NamedTuple):
    lines: Sequence[Sequence[Point]]
    across: Ticks
    up: Ticks
    titles: tuple[str, str]  # across, and up


def compression(curves: Sequence[Mapping[str, float]]) -> Chart:
    lines = [
        [
            Point(math.log2(int(size)), value, f"{int(size):,} tokens: {value:.3f} bytes per token")
            for size, value in curve.items()
        ]
        for curve in curves
    ]
    points = [point for line in lines for point in line] or [Point(8, 1, "")]
    low, high = math.floor(min(p.x for p in points)), math.ceil(max(p.x for p in points))
    top = max(point.y for point in points)
    step = math.ceil(top / 6)
    return Chart(
        lines,
        {power: _binary(2**power) for power in range(min(low, high - 1), high + 1)},
        {value: str(value) for value in range(0, math.ceil(top) + step, step)},
        ("Vocabulary size", "Bytes per token"),
    )


def ranks(usages: Sequence[Usage]) -> Chart:
    lines = []
    for usage in usages:
        counts = np.sort(usage.frequencies[usage.frequencies > 0])[::-1]
        chosen = np.unique(np.geomspace(1, len(counts), 48).round()) if len(counts) else ()
        lines.append(
            [
                Point(math.log10(rank), math.log10(count), f"Rank {rank:,}: produced {count:,}×")
                for rank in map(int, chosen)
                for count in [int(counts[rank - 1])]
            ]
        )
    points = [point for line in lines for point in line]
    return Chart(
        lines,
        _decades(max((point.x for point in points), default=1)),
        _decades(max((point.y for point in points), default=1)),
        ("Rank", "Times produced"),
    )


def lengths(usages: Sequence[Usage]) -> Chart:
    shown = LENGTHS[(LENGTHS >= 32) & (max(CONTEXTS) >= LENGTHS)].tolist()[::2]
    lines = [
        [
            Point(math.log2(length), share, f"{share:.1%} fit in {length:,} tokens")
            for length in shown
            for share in [usage.fitting(length)]
        ]
        for usage in usages
    ]
    ticks: Ticks = {math.log2(size): _binary(size) for size in (32, 128, *CONTEXTS[::2])}
    return Chart(lines, ticks, _PERCENT, ("Context, in tokens", "Documents that fit"))


class Kept(NamedTuple):
    """What a frequency cutoff would keep."""

    cutoff: int
    chunks: int  # distinct ones
    chunk_share: float
    text_share: float


def kept_by_cutoff(histogram: CountHistogram) -> list[Kept]:
    counts, chunks, sizes = histogram.rows.T
    text, rows = counts.astype(float) * sizes, []
    for cutoff in CUTOFFS:
        kept = counts >= cutoff
        shares = (float(amounts[kept].sum() / amounts.sum()) for amounts in (chunks, text))
        rows.append(Kept(cutoff, int(chunks[kept].sum()), *shares))
    return rows


def cutoffs(kept: Sequence[Kept]) -> Chart:
    lines = [
        [
            Point(math.log10(row.cutoff), share, f"Cutoff {row.cutoff:,} keeps {share:.1%} {what}")
            for row, share in zip(kept, shares, strict=True)
        ]
        for what, shares in (
            ("of the text", [row.text_share for row in kept]),
            ("of the chunks", [row.chunk_share for row in kept]),
        )
    ]
    ticks = _decades(math.log10(kept[-1].cutoff))
    return Chart(lines, ticks, _PERCENT, ("Frequency cutoff", "Kept"))


_PERCENT = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}


def _binary(number: int) -> str:
    return f"{number // 1024}k" if number >= 1024 else str(number)


def _decades(top: float) -> Ticks:
    powers = range(max(math.ceil(top), 1) + 1)
    return {p: f"{10 ** (p % 3)}{['', 'k', 'M', 'B', 'T', 'Q', 'E'][p // 3]}" for p in powers}
