"""How much text files hold, judged from a little of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.part import File, Part

if TYPE_CHECKING:
    from tokenflow.sources.corpus import Corpus

_PROBES = 12
_PROBE_BYTES = 4 << 20


def estimate_text_bytes(corpus: Corpus) -> int:
    """About how many bytes of text reading the corpus will yield, its sample taken."""
    return round(text_bytes(corpus.files, corpus.reading) * (corpus.reading.sample or 1))


def text_bytes(files: Sequence[File], reading: Reading) -> float:
    kinds = defaultdict(list)
    for file in files:
        if file.size:
            kinds[file.format, file.compressed].append(file)
    total = 0.0
    for alike in kinds.values():
        ends = np.cumsum([file.size for file in alike])
        picks = np.searchsorted(ends, (np.arange(_PROBES) + 0.5) * ends[-1] / _PROBES).tolist()
        densities = {pick: _density(alike[pick], reading) for pick in set(picks)}
        total += ends[-1] * fmean(densities[pick] for pick in picks)
    return float(total)


def _density(file: File, reading: Reading) -> float:
    """Bytes of text for each byte of the file."""
    if file.format == "text" and not file.compressed:
        return 1.0
    size, reached = 0, file.size
    for records in formats.reader(file.format)(Part(file, 0, file.size), reading, ()):
        size += len(records.texts.flat)
        if size > _PROBE_BYTES and records.reached:
            reached = records.reached
            break
    if file.format == "parquet" and reached < file.size:
        from tokenflow.sources.formats.parquet import column_bytes

        # The footer knows better than the first rows, unless texts repeat and were stored once.
        stated = column_bytes(file, reading) / file.size
        return stated if 4 * stated > size / reached else size / reached
    return size / reached
