"""How much text files hold, judged from a little of it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.part import File, Part

_PROBES = 12
_PROBE_BYTES = 4 << 20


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
    if formats.FORMATS[file.format].plain and not file.compressed:
        return 1.0
    reader, size, reached = formats.module(file.format), 0, file.size
    for records in reader.read(Part(file, 0, file.size), reading, ()):
        size += len(records.texts.flat)
        if size > _PROBE_BYTES and records.reached:
            reached = records.reached
            break
    if reached < file.size and hasattr(reader, "stated_text_bytes"):
        # The file knows better than its first rows, unless texts repeat and were stored once.
        stated = reader.stated_text_bytes(file, reading) / file.size
        return stated if 4 * stated > size / reached else size / reached
    return size / reached
