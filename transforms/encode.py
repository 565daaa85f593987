"""From documents to ids."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
from tokenflow.settings.sharding import Limits
from tokenflow.settings.signatures import takes
from tokenflow.shards import chat_framing
from tokenflow.shards.framing import split_and_frame
from tokenflow.shards.manifest import IdLayout, Kind, Split
from tokenflow.sources.part import Documents, Ledger
from tokenflow.tokenizer import Tokenizer, as_tokenizer, chat_encoder, configured, encode_narrow
from tokenflow.transforms.batches import Readable, batched, refuse_ids
from tokenflow.transforms.crew import Crew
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
    names: pa.Array | None = None
    mask: Array | None = None  # of chats: a byte for each of `tokens.flat`, 1 where it is trained
    pairs: bool = False  # whether each two of `tokens` are chosen and rejected, of the same row
    kept: Sequence[pa.Array] = ()  # a column for each of `keep_column`
    parts: Array | int = 0  # which of its task's Parts each is from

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
    reading = documents.reading
    limits = sharding.limits_of(documents.source)
    markers = 0 if reading.chat else (ids.before is not None) + (ids.after is not None)
    encode = _of_chats if reading.chat else _of_texts
    ledgers = defaultdict(Ledger, {threading.get_ident(): receipt.ledger})  # helpers keep their own

    def frame(entry: tuple[Documents, int]) -> Iterator[Framed]:
        (batch, first_part), ledger = entry, ledgers[threading.get_ident()]
        sizes, splits = encode(batch, tokenizer.get(), ids, sharding, ledger, job)
        for own in splits:
            if limits.min_tokens or limits.max_tokens:
                own = _within(own, limits, markers, sizes, ledger)
            if len(own.rows):
                found = batch.ids(reading.id_column)
                names = None if found is None else found.take(own.rows)
                kept = [batch.columns[name].take(own.rows) for name in reading.keep_column]
                parts = first_part + (0 if batch.parts is None else batch.parts[own.rows])
                yield own._replace(rows=batch.rows[own.rows], names=names, kept=kept, parts=parts)

    batches = documents.read(receipt, job, reading.labels, together=True)
    placed = ((batch, len(receipt.records)) for batch in batches)
    crew = Crew() if reading.chat else job.crew  # chats are shared among processes already
    yield from crew.flat_map(frame, placed, lambda entry: entry[0].texts.flat.nbytes)
    if len(ledgers) > 1:
        receipt.ledger = sum(ledgers.values(), Ledger())


# The bytes that the ledger has for each row of a batch; and each split, by its rows in the batch.
_Encoded = tuple[Array, Iterator[Framed]]


def _of_texts(
    batch: Documents,
    tokenizer: Tokenizer,
    ids: IdLayout,
    sharding: Sharding,
    ledger: Ledger,
    job: Job,
) -> _Encoded:
    if is_text := batch.texts.values.dtype == np.uint8:
        encoded = encode_narrow(tokenizer, batch.texts, ledger.noted, sharding.allow_special)
    else:
        encoded = _checked(batch.texts, ids)
        ledger.text_bytes -= len(encoded.flat)
    splits = split_and_frame(batch.texts, encoded, ids, sharding.val_fraction, ledger)
    return batch.texts.lengths * is_text, (Framed(s, tokens, rows) for s, rows, tokens in splits)


def _of_chats(
    batch: Documents,
    tokenizer: Tokenizer,
    ids: IdLayout,
    sharding: Sharding,
    ledger: Ledger,
    job: Job,
) -> _Encoded:
    cores = min(job.threads or 1, machine.cores())  # on a cluster, each has a worker of its own
    chats = chat_encoder(tokenizer, sharding).encode(batch.texts.to_bytes(), ledger.noted, cores)
    chat_framing.enter(chats, batch, ledger)
    splits = chat_framing.split_chats(chats, ids, sharding.val_fraction)
    return np.bincount(chats.rows, chats.texts.lengths), (
        Framed(split, own.rows, rows, None, own.mask, pairs) for split, rows, own, pairs in splits
    )


def _within(own: Framed, limits: Limits, markers: int, sizes: Array, ledger: Ledger) -> Framed:
    """A pair goes if either half does."""
    lengths = (own.tokens.lengths - markers).reshape(-1, 1 + own.pairs)
    too_few = (lengths < (limits.min_tokens or 0)).any(axis=1)
    too_many = (lengths > (limits.max_tokens or np.inf)).any(axis=1) & ~too_few
    if not (lost := too_few | too_many).any():
        return own
    ledger.documents -= int(lost.sum())
    ledger.text_bytes -= int(sizes[own.rows[:: 1 + own.pairs][lost]].sum())
    ledger.skipped += Counter(
        too_few_tokens=int(too_few.sum()), too_many_tokens=int(too_many.sum())
    )
    kept = np.repeat(~lost, 1 + own.pairs)
    mask = None if own.mask is None else own.mask[np.repeat(kept, own.tokens.lengths)]
    return own._replace(
        tokens=own.tokens.take(np.flatnonzero(kept)), rows=own.rows[kept], mask=mask
    )


def _checked(encoded: Ragged, ids: IdLayout) -> Ragged:
    if encoded.flat.min() < 0 or encoded.flat.max() >= ids.vocab_size:
        raise DataError("WriteShards got ids that its tokenizer lacks. Give both the same one.")
    return Ragged(encoded.values.astype(np.uint32, copy=False), encoded.offsets)
