"""Giving each file the side files that its rules need, by their names alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tokenflow.errors import DataError, UsageError
from tokenflow.settings import Reading
from tokenflow.sources import formats, places
from tokenflow.sources.part import File, Side, Sides
from tokenflow.storage.work import fingerprint


def check_settings(reading: Reading) -> None:
    if reading.exclude_ids and not reading.id_column:
        raise UsageError("--exclude-ids needs --id-column, to name the column that holds the ids.")
    if reading.join_key and not reading.join:
        raise UsageError("--join-key needs --join, to name the side files.")
    if not reading.join_key and (reading.join_missing, reading.join_repeated) != ("error",) * 2:
        raise UsageError("--join-missing and --join-repeated need --join and --join-key.")


def attach(
    files: Sequence[File], reading: Reading, list_at: Callable[[str], list[File]], arriving: bool
) -> list[File | None]:
    """Each file with its Sides. None for a side file among them, and for a file that must wait.

    While files are still `arriving`, one waits for its side files.
    """
    if not (reading.join or reading.exclude_ids):
        return list(files)
    joins = [list_at(location) for location in reading.join]
    lists = [file for location in reading.exclude_ids for file in list_at(location)]
    beside = {file.path for own in (*joins, lists) for file in own}
    documents = [file for file in files if file.path not in beside]
    excluded, listed = tuple(Side((file,)) for file in lists), _stamp(lists)

    def sides(joined: Sequence[Sequence[File]], by_row: bool) -> Sides | None:
        stamp = fingerprint(listed, *map(_stamp, joined))
        own = tuple(Side(tuple(files)) for files in joined)
        return Sides(stamp, own, excluded, by_row) if all(joined) else None

    if reading.join_key or not joins:
        found = dict.fromkeys(documents, sides(joins, False))
    else:
        is_alone = len(documents) == 1 and not arriving
        mirrors = [_mirrors(documents, own, is_alone) for own in joins]
        found = {file: sides([own[file] for own in mirrors], True) for file in documents}
        for location, own in zip(reading.join, mirrors, strict=True) if not arriving else ():
            if lacking := [file for file in documents if not own[file]]:
                raise DataError(
                    f"No one file in {places.name_of(location)} is named like {lacking[0].name}. "
                    "Side files need the names and subfolders of the documents' files, "
                    "or else a --join-key."
                )
    return [replace(file, sides=found[file]) if found.get(file) else None for file in files]


def _stamp(files: Iterable[File]) -> str:
    return fingerprint([(file.name.rpartition("/")[2], file.size, file.stamp) for file in files])


def _mirrors(files: Sequence[File], sides: list[File], is_alone: bool) -> dict[File, list[File]]:
    """For each file, the side file whose path ends most like its own, extensions aside; or none."""
    if is_alone and len(sides) == 1:
        return {files[0]: sides}
    by_ending: dict[tuple[str, ...], list[File]] = {}
    for side in sides:
        for ending in _endings(side):
            by_ending.setdefault(ending, []).append(side)
    claims: dict[File, list[tuple[int, File]]] = {}
    for file in dict.fromkeys(files):
        ending = next((ending for ending in _endings(file) if ending in by_ending), ())
        if len(by_ending.get(ending, ())) == 1:
            claims.setdefault(by_ending[ending][0], []).append((len(ending), file))
    mirrors: dict[File, list[File]] = {file: [] for file in files}
    for side, own in claims.items():
        best, *others = (file for length, file in own if length == max(n for n, _ in own))
        if others:
            raise DataError(
                f"{side.name} is named like both {best.name} and {others[0].name}. "
                "Give each its own side file, or name a --join-key."
            )
        mirrors[best] = [side]
    return mirrors


def _endings(file: File) -> list[tuple[str, ...]]:
    """The longest first."""
    extension, compressed = formats.extension(file.name)
    steps = file.name.rsplit(".", compressed + bool(extension))[0].split("/")
    return [tuple(steps[start:]) for start in range(len(steps))]
