"""Writing shards: pieces, then the stages that the settings call for, then the manifest."""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindow
from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.interchange.side_files import CHAT
from tokenflow.settings import Encoding, Sharding, ShardSettings, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards import assemble, history, journal, mixing, publish, summary
from tokenflow.shards.accounts import nothing_left
from tokenflow.shards.assemble import Assembler
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.layout import SHARD_TOKENS, TEXT, choose_ids, kinds_in, name_for_readers
from tokenflow.shards.manifest import TOKENIZER, Kind, Manifest
from tokenflow.shards.pieces import PieceStore
from tokenflow.shards.plans import Cutting, Draft, Stage
from tokenflow.shards.publish import Publication
from tokenflow.storage.work import NAME, fingerprint
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms import pieces
from tokenflow.transforms.batches import batched, refuse_ids
from tokenflow.transforms.deal import Gather
from tokenflow.transforms.encode import GivenTokenizer
from tokenflow.transforms.job import Job, step
from tokenflow.transforms.pieces import Written
from tokenflow.transforms.rearrange import Rearrange, rearrange_alone, stages_for
from tokenflow.transforms.shipped import Shipped, ship

_PIECE_SIZE = 16_000_000  # bytes of text, or ids


@dataclass(frozen=True)
class HeldFolder:
    """An output whose lock a command holds, and whose present content it has judged."""

    path: str
    base: Manifest | None = None  # the shards to add to
    complete: bool = True  # false if more will be added
    tokenizer_name: str | None = None  # by which the command loaded it


class WriteShards(beam.PTransform):
    """Write documents, or what EncodeDocuments made of them, and yield each Manifest.

    The global window goes to `output`; any other to a subfolder named after its start and end.
    `tokenizer` is a Tokenizer, its location, or what TrainTokenizer yields. Each named source gets
    a folder of its own, unless `weights` gives each its share of a mix.
    """

    @takes(ShardSettings)
    def __init__(
        self,
        output: storage.Location | HeldFolder,
        tokenizer: Any = None,
        *,
        overwrite: bool = False,
        weights: Mapping[str, float] | None = None,
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.ShardSettings],
    ) -> None:
        super().__init__()
        parsed, self.job = ShardSettings.parse(settings), Job.of(work)
        self.tokenizer = GivenTokenizer(tokenizer, parsed)
        held = output if isinstance(output, HeldFolder) else HeldFolder(storage.absolute(output))
        self.base, self.is_held = held.base, held is output
        self.writer = _Writer(
            held.path,
            parsed.only(Sharding),
            mixing.parse_weights(weights or {}, parsed.token_budget),
            parsed.tokenizer_name or held.tokenizer_name or name_for_readers(tokenizer),
            overwrite,
            held.complete,
            sorted(parsed.only(Encoding).model_dump(exclude_defaults=True)),
        )
        if (loaded := self.tokenizer.loaded) and not self.is_held:  # to refuse at once
            choose_ids(loaded, self.writer.sharding, () if CHAT in loaded.carried else TEXT)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        windowing = documents.windowing
        writer = replace(self.writer, stamp=None if self.is_held else uuid.uuid4().hex)
        if (
            not isinstance(windowing.triggerfn, DefaultTrigger)
            or windowing.allowed_lateness > 0
            or windowing.windowfn.is_merging()
        ):
            raise UsageError(
                "WriteShards finishes each window once. Use windows that do not merge, "
                "with the default trigger and no allowed lateness."
            )
        if not documents.is_bounded:
            _warn_of_checkpoints(documents.pipeline)
        tokenizer, base = self.tokenizer.for_workers(self.job), ship(self.base, self.job)
        stages = stages_for(writer.sharding, bool(writer.weights), self.job)
        write = beam.FlatMap(writer.write, self.job, tokenizer)
        written = batched(documents, _PIECE_SIZE) | "Write pieces" >> write
        # What a window yields bears its last moment. On Flink, the watermark can overtake that
        # on the way to a second grouping, and the window would never be published.
        if not windowing.is_default() or self._is_brief():
            windows = written | "Gather pieces" >> beam.GroupByKey()
            return windows | "Finish" >> step(writer.finish, self.job, tokenizer, base, stages)

        writer.is_written(writer.output)  # so as to refuse another job's output at once
        job = writer.job_for(writer.output, self.job)
        # Without any element, nothing would be published, and old shards would pass for new.
        gathered = written | "Gather pieces" >> Gather(job, may_be_empty=not job.has_driver)
        draft = gathered | "Add up" >> step(writer.first_draft, job, tokenizer, base)
        for number, stage in enumerate(stages, 1):
            draft |= f"{number}. {type(stage).__name__}" >> Rearrange(stage, job)
        return draft | "Publish" >> step(writer.publish, job, writer.output, tokenizer, base)

    def _is_brief(self) -> bool:
        """Whether all that follows the pieces takes less time than dealing it out would."""
        is_here = bool(self.job.threads) and not storage.is_remote(self.writer.output)
        return is_here and self.writer.pieces_are_shards(self.job)


@dataclass(frozen=True)
class _Writer:
    """The steps of WriteShards that know its folders."""

    output: str
    sharding: Sharding
    weights: Mapping[str | None, float]
    tokenizer_name: str | None
    overwrite: bool
    complete: bool
    encoding: Sequence[str]  # the names of the settings that change how text is encoded
    stamp: str | None = None  # tells a retry, which finds its own manifest, from a later job

    def job_for(self, folder: str, job: Job) -> Job:
        """With a work folder of this output's own: no lock keeps other jobs out of a shared one."""
        if not self.stamp:
            return job
        if job.folder:
            return replace(job, folder=storage.join(job.folder, f"shards-{fingerprint(folder)}"))
        return replace(job, folder=storage.join(folder, f"{NAME}-{self.stamp}"))

    def pieces_are_shards(self, job: Job) -> bool:
        stages = stages_for(self.sharding, bool(self.weights), job)
        return stages == [Cutting()] and assemble.copies_nothing(self.sharding)

    def write(
        self, documents: Any, job: Job, tokenizer: Any, window: Any = beam.DoFn.WindowParam
    ) -> Iterator[tuple[str, Any]]:
        name = ""  # and not the whole path, which Beam could not encode unless it were UTF-8
        if not isinstance(window, GlobalWindow):
            name = f"{_moment(window.start)}-{_moment(window.end)}"
            self.is_written(self._folder(name))  # to refuse another job's before writing in it
        kinds = () if documents.reading.chat else TEXT  # whether they are pairs, the rows will tell
        store = self._store(self.job_for(self._folder(name), job), tokenizer, kinds)
        with job.reporting():
            of_text = [n for n in ("val_fraction", "allow_special") if getattr(self.sharding, n)]
            if needing := [*self.encoding, *of_text]:
                refuse_ids(documents, needing[0])
            how = tokenizer, store, self.sharding, self.pieces_are_shards(job)
            yield name, job.hand_over(pieces.write_pieces, documents, *how)

    def first_draft(self, gathered: Any, job: Job, *shipped: Any) -> Shipped[Draft]:
        return ship(self.add_up(gathered, job, *shipped), job)

    def add_up(
        self,
        gathered: Sequence[tuple[str, Written]],
        job: Job,
        tokenizer: Shipped[Tokenizer],
        base: Shipped[Manifest | None],
    ) -> Draft:
        folder = self._folder(gathered[0][0] if gathered else "")
        written, sharding = pieces.in_order([own for _, own in gathered]), self.sharding
        old = base.get()
        is_empty = not any(own.pieces for own in written)
        totals = pieces.add_up(written, self.weights, sharding.token_budget)
        if is_empty and not old and any(own.ledger.bad_chats for own in totals.values()):
            raise DataError(
                "No chat has a token to train on: all were skipped, as the warnings say."
            )
        if is_empty and self.complete and not (self.stamp or old):
            raise nothing_left(totals.values())
        are_tasks = written and all(own.ranges for own in written)
        if not (are_tasks or sharding.shard_tokens or FORMATS[sharding.format].shard_tokens):
            # A stream's pieces may be tiny, and would make poor shards.
            sharding = sharding.model_copy(update={"shard_tokens": SHARD_TOKENS})
        earlier = old.inputs if old else ()
        inputs = (*earlier, *pieces.inputs_of(written))
        name = self.tokenizer_name or storage.join(folder, TOKENIZER)
        kinds = {piece.kind for own in written for piece in own.pieces.values()}
        kinds |= kinds_in(old.ids) if old and old.documents else set()
        kept = [*(old.ids.kept if old else ()), *(name for own in written for name in own.kept)]
        store = self._store(job, tokenizer, kinds or TEXT).keeping(kept)
        if old and old.documents and store.ids.masks != old.has_masks:
            raise UsageError(f"{folder} holds no masks, so chats cannot be added to it.")
        if store.ids.masks:
            sharding = sharding.model_copy(update={"chat_date": sharding.for_chats().chat_date})
        names = [file.name for file in inputs] if FORMATS[sharding.format].names_inputs else []
        assembler = Assembler(store, sharding, name, names)
        streams: Any = (
            [((None, "train"), [])]
            if is_empty
            else pieces.streams_of(written, len(earlier), totals)
        )
        can_grow = not self.stamp and history.can_grow(sharding, bool(self.weights))
        hashes = [run for own in written if own.ranges and can_grow for run in own.ranges.hashes]
        return Draft(assembler, inputs, totals, (), hashes=hashes).regrouped(streams)

    def publish(
        self,
        draft: Draft | Shipped[Draft] | None,
        job: Job,
        folder: str,
        tokenizer: Shipped[Tokenizer],
        base: Shipped[Manifest | None],
    ) -> Manifest:
        journal.finish(str(job.folder), folder)
        if draft and not self.is_written(folder):
            draft = draft.get_once(is_last=True) if isinstance(draft, Shipped) else draft
            journal.clear_abandoned(str(job.folder), folder)
            store, sharding = draft.assembler.store, draft.assembler.sharding
            publication = Publication(store, FORMATS[sharding.format], folder, base.get())
            publication.add_shards(draft.shards)
            publication.add_hashes(draft.hashes)
            publication.add_tokenizer(tokenizer.get())
            if not self.stamp:
                job.check_held()
            totals = draft.totals.values()
            manifest = publication.publish(
                publish.published(folder),
                complete=self.complete,
                job=self.stamp,
                tokenizer=tokenizer.get().fingerprint,
                settings=sharding,
                sources=tuple(own.account(totals, base.get()) for own in totals),
                inputs=draft.inputs,
            )
            if self.complete and manifest.documents:
                summary.warn(manifest)
        else:
            manifest = Manifest.load(folder)
        if self.stamp:
            storage.remove(str(job.folder))
        return manifest

    def finish(
        self,
        window: tuple[str, Iterable[Written]],
        job: Job,
        tokenizer: Shipped[Tokenizer],
        base: Shipped[Manifest | None],
        stages: Sequence[Stage],
    ) -> Manifest:
        """All that follows the pieces, on one worker."""
        name, written = window
        job, draft = self.job_for(folder := self._folder(name), job), None
        journal.finish(str(job.folder), folder)
        if not self.is_written(folder):  # or else its pieces are gone
            draft = self.add_up([(name, own) for own in written], job, tokenizer, base)
            for stage in stages:
                draft = rearrange_alone(draft, job, stage)
        return self.publish(draft, job, folder, tokenizer, base)

    def is_written(self, folder: str) -> bool:
        """Whether an earlier attempt of this very job has published. A command publishes again."""
        if not self.stamp or not (old := publish.published(folder)):
            return False
        if old.job != self.stamp and not self.overwrite:
            raise TokenflowError(f"{folder} holds shards. Pass overwrite=True to replace them.")
        return old.job == self.stamp

    def _folder(self, window: str) -> str:
        return storage.join(self.output, window) if window else self.output

    def _store(
        self, job: Job, tokenizer: Shipped[Tokenizer], kinds: Collection[Kind] = TEXT
    ) -> PieceStore:
        return PieceStore(str(job.folder), choose_ids(tokenizer.get(), self.sharding, kinds))


def _warn_of_checkpoints(pipeline: beam.Pipeline) -> None:
    """Beam's Flink runner holds the output of a bundle that a checkpoint ends until the next."""
    options = pipeline.options.get_all_options(drop_default=True, retain_unknown_options=True)
    if "checkpointing_interval" in options and "finish_bundle_before_checkpointing" not in options:
        log.warning(
            "On Flink, a checkpoint can hold elements back for ever. "
            "Add --finish_bundle_before_checkpointing to the pipeline's options."
        )


def _moment(timestamp: Any) -> str:
    """As in 20250131T120000Z, with a fraction only where there is one."""
    return f"{timestamp.to_utc_datetime():%Y%m%dT%H%M%S.%f}".rstrip("0").rstrip(".") + "Z"
