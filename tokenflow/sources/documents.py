"""Turning a Part's records into Documents, and accounting for the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tokenflow.chats.rows import plain_texts
from tokenflow.console import log, plural
from tokenflow.errors import DataError
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.part import Documents, Ledger, Part, Records, without_empty_rows
from tokenflow.sources.sampling import sample

NO_TEXT = "The inputs hold no text. Check them, and --text-column and --sample."
_NOTES_ON_FILES = {"like_utf16", "like_json", "like_separated", "unseparated", "title"}
_WARNINGS = {
    "invalid_utf8": "Not UTF-8, and kept as bytes: {}. To convert them, name their --encoding.",
    "like_utf16": "Like UTF-16, and kept as bytes: {}. To convert them, name their --encoding.",
    "like_json": "Like JSON Lines, but read as plain text: {}. To parse them, name them .jsonl.",
    "like_separated": "With <|endoftext|> as plain text: {}. To cut there, use --separator.",
    "unseparated": "Without the --separator, and so read as one document: {}.",
    "lone_surrogate": "With half of a surrogate pair, which became U+FFFD: {}.",
    "title": "With lines above the header, which were passed over: {}.",
    "thinned": "Too long to sample whole, and so sampled by passages: {}.",
}


def read(
    part: Part,
    reading: Reading,
    ledger: Ledger,
    columns: Sequence[str] = (),
    on_progress: Callable[[int], object] = lambda size: None,
    passages: bool = False,
) -> Iterator[Documents]:
    """A Part's documents, in batches. Every record is entered in `ledger`.

    With `passages`, a sample may take parts of long documents: fit to learn from, not to encode.
    A chat then comes as what its messages say.
    """
    first_row, position = 0, part.start
    for records in formats.module(part.file.format).read(part, reading, columns):
        documents = sift(records, first_row, reading, ledger, passages)
        _check_bad_records(ledger, reading)
        if len(documents.texts):
            yield replace(documents, place=partial(_place, part, records, first_row))
        first_row += len(records.texts)
        step = max(0, min(records.reached, part.stop) - position)
        on_progress(step)
        position += step
    on_progress(part.stop - position)


def _place(part: Part, records: Records, first_row: int, row: int) -> tuple[str, str]:
    return part.file.name, records.place(row - first_row) if records.place else f"row {row + 1}"


def account(ledger: Ledger, reading: Reading) -> None:
    """Judge the sum of a job's Ledgers: refuse too many bad records, and warn of the rest."""
    _check_bad_records(ledger, reading)
    if bad := ledger.bad_records:
        log.warning(f"Skipped {plural(len(bad), 'bad record')}. The first: {bad[0]}")
    for note, warning in _WARNINGS.items():
        if ledger.noted[note]:
            noun = "file" if note in _NOTES_ON_FILES else "document"
            log.warning(warning.format(plural(ledger.noted[note], noun)))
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
    records: Records, first_row: int, reading: Reading, ledger: Ledger, passages: bool
) -> Documents:
    texts, columns = records.texts, records.columns
    if reading.chat and passages:
        texts = plain_texts(texts)
    rows = texts.lengths.nonzero()[0]
    skipped = Counter(null=records.nulls, bad=len(records.bad))
    skipped["empty"] = len(texts) - len(rows) - skipped.total()
    if len(rows) < len(texts):
        texts = without_empty_rows(texts, rows)
    if reading.sample and reading.sample < 1:
        chosen, texts, records.noted["thinned"] = sample(texts, reading.sample, passages)
        rows, skipped["not_sampled"] = rows[chosen], len(rows) - len(chosen)
    if columns and len(rows) < len(records.texts):
        from tokenflow.storage.arrow import to_arrow

        columns = {name: column.take(to_arrow(rows)) for name, column in columns.items()}
    ledger.records += len(records.texts)
    ledger.documents += len(texts)
    ledger.text_bytes += len(texts.flat)
    ledger.skipped += skipped
    ledger.noted += records.noted
    ledger.bad_records += records.bad
    return Documents(texts, rows + first_row, columns)
