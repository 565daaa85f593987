"""The report's charts. pygal draws them as SVG, and the page's style sheet colours them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pygal
from pygal.etree import etree
from pygal.style import Style

from tokenflow.report.cutoffs import Kept
from tokenflow.report.figures import CONTEXTS
from tokenflow.report.usage import LENGTHS, Usage

WIDTH, HEIGHT = 460, 290

Ticks = Mapping[float, str]


class Point(NamedTuple):
    x: float
    y: float
    says: str  # to a pointer that comes near


def compression(curves: Sequence[Mapping[str, float]]) -> str:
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
    return _draw(
        lines,
        {power: _binary(2**power) for power in range(min(low, high - 1), high + 1)},
        {value: str(value) for value in range(0, math.ceil(top) + step, step)},
        ("Vocabulary size", "Bytes per token"),
    )


def ranks(usages: Sequence[Usage]) -> str:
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
    return _draw(
        lines,
        _decades(max((point.x for point in points), default=1)),
        _decades(max((point.y for point in points), default=1)),
        ("Rank", "Times produced"),
    )


def lengths(usages: Sequence[Usage]) -> str:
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
    return _draw(lines, ticks, _PERCENT, ("Context, in tokens", "Documents that fit"))


def cutoffs(kept: Sequence[Kept]) -> str:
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
    return _draw(lines, ticks, _PERCENT, ("Frequency cutoff", "Kept"))


_PERCENT = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}


def _binary(number: int) -> str:
    return f"{number // 1024}k" if number >= 1024 else str(number)


def _decades(top: float) -> Ticks:
    powers = range(max(math.ceil(top), 1) + 1)
    return {p: f"{10 ** (p % 3)}{['', 'k', 'M', 'B', 'T', 'Q', 'E'][p // 3]}" for p in powers}


def _draw(lines: Sequence[Sequence[Point]], across: Ticks, up: Ticks, axes: tuple[str, str]) -> str:
    chart = pygal.XY(
        width=WIDTH,
        height=HEIGHT,
        margin=4,
        margin_top=10,
        margin_right=16,
        spacing=8,
        style=Style(label_font_size=14, major_label_font_size=14, title_font_size=14),
        css=[],
        js=[],
        show_legend=False,
        show_x_guides=True,
        truncate_label=-1,
        no_data_text="",
        x_title=axes[0],
        y_title=axes[1],
        xrange=(min(across), max(across)),
        range=(min(up), max(up)),
        x_labels=[{"value": value, "label": label} for value, label in across.items()],
        y_labels=[{"value": value, "label": label} for value, label in up.items()],
    )
    for line in lines:
        chart.add("", [{"value": (point.x, point.y), "label": point.says} for point in line])
    # The drawing alone: the rest of pygal's document is a style sheet and today's date.
    drawing = next(node for node in chart.render_tree() if node.tag == "g")
    for parent in list(drawing.iter()):
        parent[:] = [
            node
            for node in parent
            if node.tag not in ("title", "desc") or node.get("class") == "label"
        ]
    label = f"{axes[1]} against {axes[0].lower()}"
    markup = etree.tostring(drawing, encoding="unicode")
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}">{markup}</svg>'
