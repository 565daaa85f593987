"""Encoding documents, and writing shards, in a user's own pipeline."""

import functools
import pickle
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindow
from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading, Sharding, keywords
from tokenflow.settings.sharding import Layout
from tokenflow.settings.signatures import takes
from tokenflow.shards import assemble, publish
from tokenflow.shards.accounts import SourceTotals
from tokenflow.shards.assemble import Assembler
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.framing import frame
from tokenflow.shards.layout import SHARD_TOKENS, choose_ids, name_for_readers
from tokenflow.shards.manifest import TOKENIZER, IdLayout, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.shards.pieces import Piece, PieceStore
from tokenflow.shards.publish import Publication
from tokenflow.sources.part import BATCH_BYTES, Ledger
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer, as_tokenizer
from tokenflow.transforms.batches import Batches
from tokenflow.transforms.job import tally

_PIECE_SIZE = 16_000_000  # bytes of text, or ids


@dataclass(frozen=True)
class _Packed:
    """A tokenizer inside the job graph: a user's pipeline has no folder that we may use."""

    data: bytes

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "_Packed":
        return cls(zlib.compress(pickle.dumps(tokenizer)))

    def get(self) -> Tokenizer:
        return _unpack(self.data)


@functools.lru_cache(maxsize=8)
def _unpack(data: bytes) -> Tokenizer:
    return pickle.loads(zlib.decompress(data))


class EncodeDocuments(beam.PTransform):
    """Documents in; Raggeds out, with a row of ids for each document and no markers."""

    def __init__(self, tokenizer: Tokenizer | storage.Location) -> None:
        super().__init__()
        self.tokenizer = _Packed.of(as_tokenizer(tokenizer))

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return documents | Batches() | "Encode" >> beam.Map(_encode, self.tokenizer)


def _encode(texts: Ragged, tokenizer: _Packed) -> Ragged:
    return tokenizer.get().encode_batch(texts)


class WriteShards(beam.PTransform):
    """Write documents, or what EncodeDocuments made of them, and yield each Manifest.

    The global window goes to `output`; any other to a subfolder named after its start and end.
    The settings are those of the layout: format, dtype, markers and shard size.
    """

    @takes(Layout)
    def __init__(
        self,
        output: storage.Location,
        tokenizer: Tokenizer | storage.Location,
        *,
        overwrite: bool = False,
        **settings: Unpack[keywords.Layout],
    ) -> None:
        super().__init__()
        sharding, loaded = Layout.parse(settings).only(Sharding), as_tokenizer(tokenizer)
        if not (sharding.shard_tokens or FORMATS[sharding.format].shard_tokens):
            # A stream's pieces may be tiny, and would make poor shards.
            sharding = sharding.model_copy(update={"shard_tokens": SHARD_TOKENS})
        self.tokenizer = _Packed.of(loaded)
        self.writer = _Writer(
            storage.absolute(output),
            sharding,
            choose_ids(loaded, sharding),
            name_for_readers(tokenizer),
            overwrite,
            uuid.uuid4().hex,
        )

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        windowing, writer = documents.windowing, self.writer
        if (
            not isinstance(windowing.triggerfn, DefaultTrigger)
            or windowing.allowed_lateness > 0
            or windowing.windowfn.is_merging()
        ):
            raise UsageError(
                "WriteShards finishes each window once. Use windows that do not merge, "
                "with the default trigger and no allowed lateness."
            )
        batches = documents | Batches(_PIECE_SIZE)
        if windowing.is_default():
            writer.is_written(writer.output)  # so as to refuse another job's output at once
            # Without any element, nothing would be published, and old shards would pass for new.
            nothing = documents.pipeline | beam.Impulse() | beam.Map(_empty_batch)
            batches = (batches, nothing) | beam.Flatten()
        pieces = (
            batches
            | "Write pieces" >> beam.Map(writer.write_piece, self.tokenizer)
            | "Gather pieces" >> beam.GroupByKey()
        )
        if not windowing.is_default():
            # What a window yields bears its last moment. On Flink, the watermark can overtake that
            # on the way to a second grouping, and the window would never be published.
            return pieces | "Finish" >> beam.Map(writer.finish, self.tokenizer)
        return (
            pieces
            | "Plan" >> beam.FlatMapTuple(writer.plan)
            | beam.Reshuffle()
            | "Write shards" >> beam.MapTuple(writer.write_shard)
            | "Gather shards" >> beam.GroupByKey()
            | "Publish" >> beam.Map(writer.publish, self.tokenizer)
        )


def _empty_batch(_: bytes) -> Ragged:
    return Ragged.from_bytes([])


@dataclass(frozen=True)
class _Writer:
    """The steps of WriteShards. Each element's key is the folder of its window."""

    output: str
    sharding: Sharding
    ids: IdLayout
    tokenizer_name: str | None
    overwrite: bool
    job: str  # tells a retry, which finds its own manifest, from a later job

    def write_piece(
        self, batch: Ragged, tokenizer: _Packed, window: Any = beam.DoFn.WindowParam
    ) -> tuple[str, Any]:
        folder = self.output
        if not isinstance(window, GlobalWindow):
            folder = storage.join(folder, f"{_moment(window.start)}-{_moment(window.end)}")
            self.is_written(folder)  # so as to refuse another job's window before writing in it
        ledger = Ledger(records=len(batch))
        # Two batches may be equal, so names are random. No one reads a failed attempt's files.
        with self._store(folder).writing(f"pieces/{uuid.uuid4().hex}") as writer:
            for part in batch.batches(BATCH_BYTES):
                encoded = self._ids_of(part, tokenizer, ledger)
                rows = np.flatnonzero(encoded.lengths)
                writer.add_encoded(frame(encoded, rows, self.ids), -1, np.full(len(rows), -1))
        ledger.documents = writer.documents
        ledger.skipped = Counter(empty=ledger.records - ledger.documents)
        tally(tokens=writer.tokens)
        return folder, (writer.piece, ledger)

    def plan(self, folder: str, written: Iterable[tuple[Piece, Ledger]]) -> Iterator[Any]:
        totals, stream = SourceTotals(Source(None, None, Reading())), []
        for piece, ledger in written:
            totals.add(ledger, piece.tokens)
            stream.append(piece.whole())
        # The totals travel as one more element, so that a window without shards is published too.
        yield folder, -1, totals
        for number, spans in enumerate(assemble.plan(stream, self.sharding)):
            yield folder, number, spans

    def write_shard(self, folder: str, number: int, spans: Any) -> tuple[str, Any]:
        if number < 0 or self.is_written(folder):
            return folder, (number, spans)
        name = self.tokenizer_name or storage.join(folder, TOKENIZER)
        assembler = Assembler(self._store(folder), self.sharding, name, ())
        return folder, (number, assembler(spans, f"shards/{uuid.uuid4().hex}"))

    def publish(self, gathered: tuple[str, Iterable[Any]], tokenizer: _Packed) -> Manifest:
        folder, results = gathered
        store = self._store(folder)
        publish.finish(store.folder, folder)
        if not self.is_written(folder):
            totals, *shards = (result for _, result in sorted(results, key=lambda pair: pair[0]))
            publication = Publication(store, FORMATS[self.sharding.format], folder, None)
            publication.add_shards({(None, "train"): shards})
            publication.add_tokenizer(tokenizer.get())
            publication.publish(
                publish.published(folder),
                job=self.job,
                tokenizer=tokenizer.get().fingerprint,
                settings=self.sharding,
                sources=(totals.account(None),),
                inputs=(),
            )
        storage.remove(store.folder)
        return Manifest.load(folder)

    def finish(self, gathered: tuple[str, Iterable[Any]], tokenizer: _Packed) -> Manifest:
        """Plan, write and publish, all on one worker."""
        results = [self.write_shard(*planned)[1] for planned in self.plan(*gathered)]
        return self.publish((gathered[0], results), tokenizer)

    def is_written(self, folder: str) -> bool:
        old = publish.published(folder)
        if old and old.job != self.job and not self.overwrite:
            raise TokenflowError(f"{folder} holds shards. Pass overwrite=True to replace them.")
        return bool(old and old.job == self.job)

    def _store(self, folder: str) -> PieceStore:
        # Its own workspace, because it takes no lock and so must never remove another job's.
        return PieceStore(storage.join(folder, f"{work.NAME}-{self.job}"), self.ids)

    def _ids_of(self, batch: Ragged, tokenizer: _Packed, ledger: Ledger) -> Ragged:
        if batch.values.dtype == np.uint8:
            ledger.text_bytes += len(batch.flat)
            return tokenizer.get().encode_batch(batch, noted=ledger.noted)
        if batch.flat.min(initial=0) < 0 or batch.flat.max(initial=0) >= self.ids.vocab_size:
            raise DataError("WriteShards got ids that its tokenizer lacks. Give both the same one.")
        return Ragged(batch.values.astype(np.uint32, copy=False), batch.offsets)


def _moment(timestamp: Any) -> str:
    """As in 20250131T120000Z, with a fraction only where there is one."""
    return f"{timestamp.to_utc_datetime():%Y%m%dT%H%M%S.%f}".rstrip("0").rstrip(".") + "Z"
