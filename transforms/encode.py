"""Encoding on a worker."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa

from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading
from tokenflow.shards.framing import encode_and_frame
from tokenflow.shards.manifest import FileRecord, IdLayout, Split
from tokenflow.shards.pieces import Piece, PieceStore, Writer
from tokenflow.sources.part import Ledger, Part, Task
from tokenflow.transforms.job import Job, tally
from tokenflow.transforms.read import read_part
from tokenflow.transforms.tokenizers import ShippedTokenizer


@dataclass(frozen=True)
class Encoded:
    """What one Task gave."""

    pieces: dict[Split, Piece]
    ledger: Ledger
    records: list[int]  # in each Part

    def files(self) -> Iterable[FileRecord]:
        return [stored for piece in self.pieces.values() for stored in piece.files()]


@dataclass(frozen=True)
class Encoder:
    tokenizer: ShippedTokenizer
    ids: IdLayout
    val_fraction: float

    def batches(
        self, part: Part, reading: Reading, ledger: Ledger, job: Job
    ) -> Iterator[tuple[Split, Ragged, Array, pa.Array | None]]:
        """A Part's documents as a shard holds them, with their rows and names."""
        tokenizer, column = self.tokenizer.get(), reading.id_column
        for documents in read_part(part, reading, ledger, job, [column] if column else []):
            for split, chosen, framed in encode_and_frame(
                documents.texts, tokenizer, self.ids, self.val_fraction, ledger
            ):
                names = documents.columns[column].take(chosen) if column else None
                yield split, framed, documents.rows[chosen], names

    def write(self, store: PieceStore, work: tuple[Task, Reading], stem: str, job: Job) -> Encoded:
        """Read, encode and write in one go, so that no token passes through Beam."""
        task, reading = work
        ledger, records = Ledger(), []
        writers: dict[Split, Writer] = {}
        with ExitStack() as files:
            for number, part in enumerate(task):
                before = ledger.records
                for split, framed, rows, names in self.batches(part, reading, ledger, job):
                    if split not in writers:
                        writers[split] = files.enter_context(store.writing(f"{stem}-{split}"))
                    writers[split].add_encoded(framed, number, rows, names)
                records.append(ledger.records - before)
        tally(tokens=sum(writer.tokens for writer in writers.values()))
        return Encoded({split: writer.piece for split, writer in writers.items()}, ledger, records)
