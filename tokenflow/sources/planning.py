"""Sharing files out into Tasks, by their names and sizes alone."""

from collections.abc import Sequence
from math import ceil

from tokenflow.sources.formats import FORMATS
from tokenflow.sources.part import File, Part, Task

# Rough costs, in bytes of plain text.
_OPENING = 4096
_COMPRESSED_BYTE = 4.0


def plan(files: Sequence[File], task_bytes: int) -> list[Task]:
    """Near-equal Tasks of about `task_bytes` of text, which cover the files in order."""
    parts = [part for file in files for part in _cut(file, task_bytes)]
    total = sum(map(weight, parts))
    share = total / max(1, ceil(total / task_bytes))
    tasks: dict[int, list[Part]] = {}
    before = 0.0
    for part in parts:
        tasks.setdefault(int((before + weight(part) / 2) / share), []).append(part)
        before += weight(part)
    return [tuple(task) for task in tasks.values()]


def weight(part: Part) -> float:
    cost = _COMPRESSED_BYTE if part.file.compressed else FORMATS[part.file.format].cost
    return _OPENING + part.size * cost


def _cut(file: File, task_bytes: int) -> list[Part]:
    whole = Part(file, 0, file.size)
    is_mirrored = file.sides and file.sides.by_row
    if file.compressed or is_mirrored or not FORMATS[file.format].divisible:
        return [whole]
    count = max(1, min(file.size, ceil((weight(whole) - _OPENING) / task_bytes)))
    return [Part(file, file.size * i // count, file.size * (i + 1) // count) for i in range(count)]
