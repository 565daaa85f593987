"""From documents to ids."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsSideInput
from typing_extensions import Unpack

from tokenflow import machine, storage
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Encoding, Sharding, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards import chat_framing
from tokenflow.shards.framing import split_and_frame
from tokenflow.shards.manifest import IdLayout, Kind, Split
from tokenflow.sources.part import Documents, Ledger
from tokenflow.tokenizer import Tokenizer, as_tokenizer, chat_encoder, configured, encode_narrow
from tokenflow.transforms.batches import Readable, batched, refuse_ids
from tokenflow.transforms.deal import Gather
from tokenflow.transforms.job import Job
from tokenflow.transforms.read import Receipt
from tokenflow.transforms.shipped import Shipped, ship


class EncodeDocuments(beam.PTransform):
    """Documents in; Raggeds out, with a row of ids for each document and no markers.

    `tokenizer` is a Tokenizer, its location, or what TrainTokenizer yields.
    """

    @takes(Encoding)
    def __init__(
        self,
        tokenizer: Any,
        *,
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.Encoding],
    ) -> None:
        super().__init__()
        self.tokenizer = GivenTokenizer(tokenizer, Encoding.parse(settings))
        self.job = Job.of(work)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        tokenizer = self.tokenizer.for_workers(self.job)
        return batched(documents) | "Encode" >> beam.FlatMap(_encode, self.job, tokenizer)


def _encode(documents: Any, job: Job, tokenizer: Any) -> Iterator[Ragged]:
    refuse_ids(documents, "EncodeDocuments")
    if documents.reading.chat:
        raise UsageError(
            "EncodeDocuments would lose the masks of chats. Give them to WriteShards, "
            "or to beam.Map(tokenizer.encode_chat)."
        )
    return map(tokenizer.get().encode_batch, documents.texts(job))


class GivenTokenizer:
    """A transform's tokenizer: loaded now, or else trained by the same pipeline."""

    def __init__(self, given: Any, settings: Encoding) -> None:
        if given is None or isinstance(given, beam.PTransform):
            raise UsageError(
                "Give a tokenizer, its location, or what TrainTokenizer yields: trained = counts | "
                "TrainTokenizer(...), and then documents | WriteShards(output, trained)."
            )
        given = given.pvalue if isinstance(given, AsSideInput) else given
        self.settings = settings
        self.trained = given if isinstance(given, beam.PCollection) else None
        self.loaded = None if self.trained else configured(as_tokenizer(given), settings)

    def for_workers(self, job: Job) -> Any:
        """An argument that reaches a step as a Shipped Tokenizer."""
        if self.loaded:
            return _shipped([self.loaded], job, Encoding())
        gathered = self.trained | "Gather tokenizers" >> Gather(job, may_be_empty=True)
        return beam.pvalue.AsSingleton(gathered | beam.Map(_shipped, job, self.settings))


def _shipped(tokenizers: Any, job: Job, settings: Encoding) -> Any:
    # With `summary=True`, TrainTokenizer yields a record of them.
    tokenizers = [one for found in tokenizers for one in getattr(found, "tokenizers", [found])]
    if len(tokenizers) != 1 or not isinstance(tokenizers[0], Tokenizer):
        kinds = ", ".join(type(found).__name__ for found in tokenizers[:5]) or "nothing"
        raise UsageError(f"Encoding takes one Tokenizer, and got {kinds}. Train one vocab_size.")
    tokenizer = configured(tokenizers[0], settings)
    _ = tokenizer.fingerprint  # now, or each thread would work it out at the same time
    return ship(tokenizer, job)


class Framed(NamedTuple):
    """Documents as a shard holds them."""

    split: Split
    tokens: Ragged
    rows: Array  # in their Part
    names: pa.Array | None
    mask: Array | None = None  # of chats: a byte for each of `tokens.flat`, 1 where it is trained
    pairs: bool = False  # whether each two of `tokens` are chosen and rejected, of the same row

    @property
    def kind(self) -> Kind:
        return "text" if self.mask is None else "pairs" if self.pairs else "chats"


def framed(
    documents: Readable,
    tokenizer: Shipped[Tokenizer],
    ids: IdLayout,
    sharding: Sharding,
    receipt: Receipt,
    job: Job,
) -> Iterator[Framed]:
    """Read and encode in one go, so that no text passes through Beam unless it came that way."""
    column, ledger = documents.reading.id_column, receipt.ledger
    share = sharding.val_fraction
    for batch in documents.read(receipt, job, [column] if column else []):
        if documents.reading.chat:
            yield from _framed_chats(batch, tokenizer.get(), ids, sharding, ledger, job, column)
            continue
        if batch.texts.values.dtype == np.uint8:
            encoded = encode_narrow(
                tokenizer.get(), batch.texts, ledger.noted, sharding.allow_special
            )
        else:
            encoded = _checked(batch.texts, ids)
            ledger.text_bytes -= len(encoded.flat)  # they were not text
        for split, rows, tokens in split_and_frame(batch.texts, encoded, ids, share, ledger):
            names = None if (own := batch.ids(column)) is None else own.take(rows)
            yield Framed(split, tokens, batch.rows[rows], names)


def _framed_chats(
    batch: Documents,
    tokenizer: Tokenizer,
    ids: IdLayout,
    sharding: Sharding,
    ledger: Ledger,
    job: Job,
    column: str | None,
) -> Iterator[Framed]:
    cores = min(job.threads or 1, machine.cores())  # on a cluster, each has a worker of its own
    chats = chat_encoder(tokenizer, sharding).encode(batch.texts.to_bytes(), ledger.noted, cores)
    chat_framing.enter(chats, batch, ledger)
    for split, rows, own, pairs in chat_framing.split_chats(chats, ids, sharding.val_fraction):
        names = batch.columns[column].take(rows) if column else None
        yield Framed(split, own.rows, batch.rows[rows], names, own.mask, pairs)


def _checked(encoded: Ragged, ids: IdLayout) -> Ragged:
    if encoded.flat.min() < 0 or encoded.flat.max() >= ids.vocab_size:
        raise DataError("WriteShards got ids that its tokenizer lacks. Give both the same one.")
    return Ragged(encoded.values.astype(np.uint32, copy=False), encoded.offsets)
