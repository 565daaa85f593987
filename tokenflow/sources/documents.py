"""Turning a Part's records into Documents, and accounting for the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.chats import notes
from tokenflow.chats.rows import canonical, plain_texts
from tokenflow.console import log, plural
from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.part import OWN_ID, Documents, Ledger, Part, Records, without_empty_rows
from tokenflow.sources.sampling import sample
from tokenflow.sources.shelf import Shelf
from tokenflow.sources.tiny import Run

if TYPE_CHECKING:
    from tokenflow.sources.filtering import Filter

NO_TEXT = "The inputs hold no text. Check them, and --text-column, --where and --sample."
_NOTES_ON_FILES = {"like_utf16", "like_json", "like_separated", "unseparated", "cr_alone", "title"}
_WARNINGS = {
    "invalid_utf8": "Not UTF-8, and kept as bytes: {}. To convert them, name their --encoding.",
    "like_utf16": "Like UTF-16, and kept as bytes: {}. To convert them, name their --encoding.",
    "like_json": "Like JSON Lines, but read as plain text: {}. To parse them, name them .jsonl.",
    "like_separated": "With <|endoftext|> as plain text: {}. To cut there, use --separator.",
    "unseparated": "Without the --separator, and so read as one document: {}.",
    "cr_alone": "With lines that end in CR alone: {}. To cut there, write \\r in the --separator.",
    "lone_surrogate": "With half of a surrogate pair, which became U+FFFD: {}.",
    "title": "With lines above the header, which were passed over: {}.",
    "thinned": "Too long to sample whole, and so sampled by passages: {}.",
    "special_as_text": (
        "With a special token spelled out, which stays text: {}. If a template wrote it there, "
        "use --allow-special."
    ),
    **notes.WARNINGS,
}


def read(
    part: Part,
    reading: Reading,
    ledger: Ledger,
    columns: Sequence[str] = (),
    on_progress: Callable[[int], object] = lambda size: None,
    passages: bool = False,
    shelf: Shelf | None = None,
    copies: bytes = b"",
) -> Iterator[Documents]:
    """A Part's documents, in batches. Every record is entered in `ledger`.

    With `passages`, a sample may take parts of long documents: fit to learn from, not to encode.
    A chat then comes as what its messages say. `copies` has a bit for each record, which is set
    where its text came before.
    """
    first_row, position = 0, part.start
    rules = _filter(part, reading, shelf or Shelf())
    own = [name for name in columns if not rules or name not in rules.offered]
    asked = list(dict.fromkeys([*own, *(rules.columns if rules else ())]))
    for records in formats.module(part.file.format).read(part, reading, asked):
        documents = sift(records, first_row, reading, ledger, passages, columns, rules, copies)
        _check_bad_records(ledger, reading)
        if len(documents.texts):
            yield replace(documents, place=partial(_place, part, records, first_row))
        first_row += len(records.texts)
        step = max(0, min(records.reached, part.stop) - position)
        on_progress(step)
        position += step
    if rules:
        rules.finish()
    on_progress(part.stop - position)


def of_run(
    run: Run, reading: Reading, ledger: Ledger, columns: Sequence[str], passages: bool
) -> Documents:
    """As `read`, for the Parts of a Run."""
    found, firsts = sift(run.records, 0, reading, ledger, passages, columns), offsets_of(run.sizes)
    parts = firsts.searchsorted(found.rows, "right") - 1
    return replace(found, rows=found.rows - firsts[parts], parts=parts)


def identities(texts: Ragged, reading: Reading) -> Ragged:
    """Bytes that are equal for documents that are copies."""
    return canonical(texts) if reading.chat else texts


def _filter(part: Part, reading: Reading, shelf: Shelf) -> "Filter | None":
    if not reading.has_rules:
        return None
    from tokenflow.sources.filtering import Filter  # Arrow's compute functions are slow to import

    return Filter(part.file, reading, shelf)


def _place(part: Part, records: Records, first_row: int, row: int) -> tuple[str, str]:
    return part.file.name, records.place(row - first_row) if records.place else f"row {row + 1}"


def account(ledger: Ledger, reading: Reading) -> None:
    """Judge the sum of a job's Ledgers: refuse too many bad records, and warn of the rest."""
    _check_bad_records(ledger, reading)
    if bad := ledger.bad_records:
        log.warning(f"Skipped {plural(len(bad), 'bad record')}. The first: {bad[0]}")
    for why, named in ledger.bad_chats.items():
        count = plural(ledger.skipped[why], "chat")
        log.warning(f"Skipped {count} as {why.replace('_', ' ')}. The first: {named[0]}")
    for note, warning in _WARNINGS.items():
        if ledger.noted[note]:
            noun = "file" if note in _NOTES_ON_FILES else "chat" if reading.chat else "document"
            log.warning(warning.format(plural(ledger.noted[note], noun)))
    if reading.exclude_ids and ledger.documents and not ledger.skipped["excluded"]:
        log.warning(f"--exclude-ids lists no document's {reading.id_column}, so none is excluded.")
    if ledger.skipped["not_sampled"] and not ledger.documents:
        log.warning("The sample holds no document. Ask for a larger --sample.")


def _check_bad_records(ledger: Ledger, reading: Reading) -> None:
    allowed = reading.max_bad_records
    if len(ledger.bad_records) > allowed:
        remedy = (
            f"That is one more than --max-bad-records {allowed} allows."
            if allowed
            else "To skip such records, set --max-bad-records."
        )
        raise DataError(f"{ledger.bad_records[allowed]}\n{remedy}")


def sift(
    records: Records,
    first_row: int,
    reading: Reading,
    ledger: Ledger,
    passages: bool,
    labels: Sequence[str] = (),
    rules: "Filter | None" = None,
    copies: bytes = b"",
) -> Documents:
    """Each record that is left out counts for the first reason that applies to it."""
    texts = records.texts
    if reading.chat and passages:
        texts = plain_texts(texts)
    filled = texts.lengths.nonzero()[0]
    rows = np.arange(len(texts)) if records.unread else filled
    skipped = Counter(null=records.nulls, bad=len(records.bad))
    skipped[records.left_out or "empty"] = len(texts) - len(rows) - skipped.total()
    if rules and not records.left_out:
        rows = rules.keep(records, rows, skipped)
    if copies:
        is_copy = _bits(copies, rows + first_row)
        rows, skipped["duplicate"] = rows[~is_copy], int(is_copy.sum())
    if len(rows) < len(filled):
        texts = texts.take(rows)
    elif len(rows) < len(texts):
        texts = without_empty_rows(texts, rows)
    if reading.sample and reading.sample < 1:
        chosen, texts, records.noted["thinned"] = sample(texts, reading.sample, passages)
        rows, skipped["not_sampled"] = rows[chosen], len(rows) - len(chosen)
    if columns := {name: own for name, own in records.columns.items() if name in (*labels, OWN_ID)}:
        from tokenflow.sources.formats.helpers.columns import as_kept, as_labels
        from tokenflow.storage.arrow import to_arrow

        kept = set(reading.keep_column) - {reading.id_column}
        columns = {n: (as_kept if n in kept else as_labels)(own) for n, own in columns.items()}
        if len(rows) < len(records.texts):
            columns = {name: column.take(to_arrow(rows)) for name, column in columns.items()}
    ledger.records += len(records.texts)
    ledger.documents += len(texts)
    ledger.text_bytes += len(texts.flat)
    ledger.skipped += skipped
    ledger.noted += records.noted
    ledger.bad_records += records.bad
    return Documents(texts, rows + first_row, columns)


def _bits(packed: bytes, places: Array) -> Array:
    return np.frombuffer(packed, np.uint8)[places >> 3] >> (7 - places % 8) & 1 == 1
