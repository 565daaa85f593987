"""Reading on a worker."""

from collections.abc import Iterator, Sequence

from tokenflow import sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Documents, Ledger, Part
from tokenflow.transforms.job import Job, tally


def read_part(
    part: Part,
    reading: Reading,
    ledger: Ledger,
    job: Job,
    columns: Sequence[str] = (),
    passages: bool = False,
) -> Iterator[Documents]:
    """A Part's documents, moving the job's progress by the Part's size in all."""
    documents, text_bytes, skipped = ledger.documents, ledger.text_bytes, ledger.skipped.total()
    yield from sources.read(part, reading, ledger, columns, job.advance, passages)
    tally(
        documents=ledger.documents - documents,
        text_bytes=ledger.text_bytes - text_bytes,
        skipped_records=ledger.skipped.total() - skipped,
    )
