"""How much text files hold, judged from a little of it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from tokenflow.settings import Reading
from tokenflow.sources import documents, formats
from tokenflow.sources.part import File, Ledger, Part
from tokenflow.sources.shelf import Shelf

_PROBES = 12
_PROBE_BYTES = 4 << 20


def text_bytes(files: Sequence[File], reading: Reading) -> float:
    kinds = defaultdict(list)
    for file in files:
        if file.size:
            kinds[file.format, file.compressed].append(file)
    total, shelf = 0.0, Shelf()
    for alike in kinds.values():
        ends = np.cumsum([file.size for file in alike])
        picks = np.searchsorted(ends, (np.arange(_PROBES) + 0.5) * ends[-1] / _PROBES).tolist()
        densities = {pick: _density(alike[pick], reading) for pick in set(picks)}
        if reading.has_rules:
            densities = {n: d * _kept(alike[n], reading, shelf) for n, d in densities.items()}
        total += ends[-1] * fmean(densities[pick] for pick in picks)
    return float(total)


def _density(file: File, reading: Reading) -> float:
    """Bytes of text for each byte of the file."""
    if formats.FORMATS[file.format].plain and not file.compressed:
        return 1.0
    reading = reading.model_copy(update={"where": ()})  # or texts might stay unread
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


def _kept(file: File, reading: Reading, shelf: Shelf) -> float:
    """The share of a file's first text that the rules let through."""
    lenient = reading.model_copy(update={"sample": None, "max_bad_records": 2**62})
    ledger, whole = Ledger(), Part(file, 0, file.size)
    for _ in documents.read(whole, lenient, ledger, shelf=shelf):
        if ledger.text_bytes > _PROBE_BYTES // 4:
            break
    rules = {"where": (), "join": (), "exclude_ids": ()}
    records = size = 0
    for batch in formats.module(file.format).read(whole, lenient.model_copy(update=rules), ()):
        size += int(batch.texts.lengths[: ledger.records - records].sum())
        if (records := records + len(batch.texts)) >= ledger.records:
            break
    return ledger.text_bytes / max(1, size)
