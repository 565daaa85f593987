"""Moving finished shards into place, so that a stop at any moment leaves nothing half done.

All that must be written is written in the work folder first, and last a journal of the moves.
Whichever run finds the journal carries it out; or undoes it, if one of its files is damaged.
"""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.shards.manifest import NAME, Inside, Manifest
from tokenflow.storage import checked, work

_JOURNAL = "publishing.json"
_ABANDONED = re.compile(rf"{re.escape(work.NAME)}-[0-9a-f]{{32}}")


class Journal(BaseModel, defer_build=True):
    moves: dict[Inside, Inside]  # to, from
    removals: list[Inside]
    withdraw: bool  # the old manifest, because files that it lists will change
    manifest: str | None = None  # the new one's checksum


def commit(journal: Journal, manifest: Manifest, work_folder: str, output: str) -> None:
    text, location = manifest.to_json(), storage.join(work_folder, _JOURNAL)
    journal.manifest = checked.checksum(text)
    storage.write(storage.join(work_folder, NAME), text)
    # A bucket keeps what it has accepted, and one worker could not download it all to make sure.
    if not storage.is_remote(work_folder) and (
        path := _first_damaged(journal, work_folder, output, manifest)
    ):
        raise checked.damaged(path)
    storage.write(f"{location}.new", journal.model_dump_json().encode())
    checked.deliver(f"{location}.new", location)
    _carry_out(journal, work_folder, output)
    storage.remove(location)


def finish(work_folder: str, output: str) -> None:
    """Deal with the journal of a run that was stopped, if there is one."""
    location = storage.join(work_folder, _JOURNAL)
    try:
        journal = Journal.model_validate_json(storage.read(location))
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return  # a damaged one stays, as the sign that `was_begun` looks for
    if not storage.exists(storage.join(work_folder, NAME)) and _is_published(journal, output):
        pass
    elif path := _first_damaged(journal, work_folder, output):
        log.warning(f"{path} is damaged or missing, so it is made again.")
        _undo(journal, output)
    else:
        _carry_out(journal, work_folder, output)
    storage.remove(location)


def clear_abandoned(work_folder: str, output: str) -> None:
    """Remove what failed pipelines have left in `output`. Nothing can resume from their folders."""
    for name in filter(_ABANDONED.fullmatch, storage.names_in(output)):
        if (folder := storage.join(output, name)) == work_folder:
            continue
        with suppress(FileNotFoundError, ValidationError):
            journal = Journal.model_validate_json(storage.read(storage.join(folder, _JOURNAL)))
            if not _is_published(journal, output):
                _undo(journal, output)
        storage.remove(folder)


def was_begun(work_folder: str) -> bool:
    """After `finish`: whether an earlier run may have moved files that no one has a list of."""
    return storage.exists(storage.join(work_folder, _JOURNAL))


def _is_published(journal: Journal, output: str) -> bool:
    location = storage.join(output, NAME)
    return storage.exists(location) and journal.manifest in (None, storage.checksum(location))


def _first_damaged(
    journal: Journal, work_folder: str, output: str, known: Manifest | None = None
) -> str | None:
    draft = storage.join(work_folder, NAME)
    try:
        records = {stored.path: stored for stored in (known or Manifest.load(work_folder)).files()}
    except DataError:
        return draft
    if journal.manifest not in (None, storage.checksum(draft)) or journal.moves.keys() - records:
        return draft

    is_untouched = checked.untouched()

    def fault(path: str) -> str | None:
        if not storage.exists(place := storage.join(work_folder, journal.moves[path])):
            place = storage.join(output, path)
        if known and is_untouched(place, records[path].checksum):
            return None
        whole = 0, records[path].size, records[path].checksum
        return None if checked.is_intact(place, [whole]) else place

    return next(filter(None, storage.each(fault, journal.moves)), None)


def _carry_out(journal: Journal, work_folder: str, output: str) -> None:
    """Every step can be repeated."""

    def move(path: str) -> None:
        source, target = storage.join(work_folder, journal.moves[path]), storage.join(output, path)
        if storage.exists(source) or not storage.exists(target):
            storage.move(source, target)
        checked.flush(target)

    if journal.withdraw:
        storage.remove(storage.join(output, NAME))
        checked.flush(output)
    storage.each(partial(_remove, output), journal.removals)
    storage.each(move, journal.moves)
    folders = {str(folder) for path in journal.moves for folder in Path(path).parents}
    storage.each(checked.flush, (storage.join(output, folder) for folder in folders))
    checked.deliver(storage.join(work_folder, NAME), storage.join(output, NAME))


def _undo(journal: Journal, output: str) -> None:
    """Leave only files that a manifest lists. While the old one is to be withdrawn, none moved."""
    location = storage.join(output, NAME)
    if journal.manifest and _is_published(journal, output):  # a bucket copies before it deletes
        return
    if not (journal.withdraw and storage.exists(location)):
        storage.each(partial(_remove, output), [*journal.moves, *journal.removals])


def _remove(output: str, path: str) -> None:
    """Remove one file, and the folders that this leaves empty. Follow no link out of `output`."""
    location = storage.join(output, path)
    if storage.is_folder(location):
        return
    if storage.is_remote(location):
        storage.remove(location)
    elif Path(location).parent.resolve().is_relative_to(Path(output).resolve()):
        storage.remove(location)
        with suppress(OSError):
            for folder in list(Path(path).parents)[:-1]:
                Path(output, folder).rmdir()
