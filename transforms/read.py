"""Reading files: as documents, or as ranges that a later step reads."""

import atexit
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import apache_beam as beam
import xxhash
from apache_beam.options.pipeline_options import GoogleCloudOptions
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.chats import rows
from tokenflow.console import log
from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading, keywords
from tokenflow.settings.base import as_list
from tokenflow.settings.signatures import takes
from tokenflow.shards import history
from tokenflow.shards.mixing import Source, named_in
from tokenflow.sources import Corpora, Corpus, places, tiny
from tokenflow.sources.documents import of_run
from tokenflow.sources.part import Documents, Ledger, Task
from tokenflow.storage.grouped import Grouped
from tokenflow.storage.work import fingerprint
from tokenflow.transforms.deal import Deal
from tokenflow.transforms.dedup import MarkCopies
from tokenflow.transforms.job import Job, add_metrics
from tokenflow.transforms.shipped import Shipped, ship

# A task's pieces may become shards, so its size depends on the corpus and never on the workers.
TASK_BYTES, MAX_TASKS = 32_000_000, 10_000


@dataclass(frozen=True)
class Document:
    """A text with the id that a shard's index will give it, and the name of its source."""

    text: str | bytes | Mapping[str, Any]  # a mapping is a row that holds a conversation
    id: str | None = None
    source: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict, hash=False)  # to keep beside it


@dataclass
class Receipt:
    """What reading one element has come to."""

    ledger: Ledger = field(default_factory=Ledger)
    records: list[int] = field(default_factory=list)  # in each Part that was read to its end


@dataclass(frozen=True)
class FileRanges:
    """One task's documents, not yet read. The step that runs a kernel on them reads them."""

    parts: Task
    reading: Reading
    source: str | None
    place: tuple[str, int]  # which plan it is from, and its number there
    planned: int  # the number of tasks in that plan
    copy: int  # above zero if the same files were given before
    hashes: tuple[Grouped, ...] = ()  # of its documents, where copies are left out
    copies: tuple[bytes, ...] = ()  # for each Part, which of its records are copies

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def facts(self) -> Any:
        """All that its documents depend on, and what tells it from another task with the same."""
        facts = self.parts, self.reading.without_limits(), self.place[0], self.copy
        return *facts, *map(xxhash.xxh3_128_hexdigest, self.copies)

    def once_read(self) -> "FileRanges":
        """Without what only reading needs. One worker gathers all tasks; side files are many."""
        parts = (
            replace(part, file=replace(part.file, sides=replace(sides, joined=(), excluded=())))
            if (sides := part.file.sides)
            else part
            for part in self.parts
        )
        return replace(self, parts=tuple(parts), copies=())

    def read(
        self,
        receipt: Receipt,
        job: Job,
        columns: Sequence[str] = (),
        passages: bool = False,
        together: bool = False,
    ) -> Iterator[Documents]:
        """If tiny files may come `together`, a batch can span several Parts."""
        ledger = receipt.ledger
        parts = tiny.runs(self.parts, self.reading, columns) if together else self.parts
        for part, copies in zip_longest(parts, self.copies):
            if isinstance(part, tiny.Run):
                if len((found := of_run(part, self.reading, ledger, columns, passages)).texts):
                    yield found
                receipt.records += part.sizes.tolist()
                job.advance(sum(own.size for own in part.parts))
                continue
            before = ledger.records
            yield from sources.read(
                part, self.reading, ledger, columns, job.advance, passages, job.shelf, copies or b""
            )
            receipt.records.append(ledger.records - before)
        add_metrics(
            documents=ledger.documents,
            text_bytes=ledger.text_bytes,
            skipped_records=ledger.skipped.total(),
        )

    def texts(self, job: Job) -> Iterator[Ragged]:
        """For a step that keeps no account: this task's records are judged by themselves."""
        return (documents.texts for documents in _judged(self, job))


@dataclass(frozen=True)
class SavedCounts:
    """Some of the counts that a command found among its inputs."""

    block: Any
    source: str | None


@dataclass
class Listed:
    """Inputs that are listed already, as a command's are."""

    corpora: Corpora
    task_bytes: int = 0
    earlier: Sequence[Grouped] = ()  # hashes of the documents that came before these
    later: Sequence[Corpora] = ()  # what was appended to them, round by round

    def __post_init__(self) -> None:
        self.task_bytes = self.task_bytes or max(TASK_BYTES, self.size // MAX_TASKS)

    @property
    def size(self) -> int:
        return sum(corpus.size for _, corpus in self.in_order())

    def in_order(self) -> list[tuple[Any, Corpus]]:
        return [entry for corpora in (self.corpora, *self.later) for entry in corpora.items()]


class ReadDocuments(beam.PTransform):
    """The documents of files, folders, globs or URLs, each as `str`, or `bytes` if not UTF-8.

    A dict of inputs names its sources. Without `inputs`, it reads the locations in a PCollection.
    With `labels=True` it yields Documents, which have an id and a source; with `batches=True`,
    Raggeds of many texts; with `ranges=True`, FileRanges, which is fastest.
    With `chat=True`, each document is its row, as a dict.
    """

    @takes(Reading)
    def __init__(
        self,
        inputs: Any = None,
        *,
        labels: bool = False,
        batches: bool = False,
        ranges: bool = False,
        work: Job | storage.Location | None = None,
        **settings: Unpack[keywords.Reading],
    ) -> None:
        super().__init__()
        if labels + batches + ranges > 1:
            raise UsageError("Give only one of labels, batches and ranges.")
        self.reading, self.job = Reading.parse(settings), Job.of(work)
        self.unpack = None if ranges else _labelled if labels else _batches if batches else _texts
        if not (labels or ranges):
            if type(inputs) is dict:
                raise UsageError("Bare texts would lose their source's name. Add labels=True.")
            if self.reading.id_column:
                log.warning("id_column has no effect on bare texts. To keep ids, add labels=True.")
            if self.reading.keep_column:
                raise UsageError("Bare texts would lose their keep_column. Add labels=True.")
        is_ready = inputs is None or isinstance(inputs, Listed)
        # Not `self.inputs`, which Beam would print into the job graph.
        self.given = inputs if is_ready else _named(inputs, self.reading)

    def expand(self, start: Any) -> beam.PCollection:
        if self.given is None and not isinstance(start, beam.PCollection):
            raise UsageError("ReadDocuments needs inputs, or a PCollection of locations.")
        # Only what cannot be read in place is copied: a pipe, or a server's file without ranges.
        shared = start.pipeline.options.view_as(GoogleCloudOptions).temp_location
        copies = storage.join(shared or tempfile.gettempdir(), f"tokenflow-{self.job.id}")
        plan = _Plan(self.reading, self.job.folder or copies)
        if not (self.job.folder or shared):  # for a pipeline that fails, and for ranges
            atexit.register(_remove_own, copies, os.getpid())
        if self.given is None:
            tasks = start | Deal(plan.of_locations, self.job)
        else:
            inputs = ship(self.given, self.job)
            tasks = start | beam.Impulse() | Deal(plan.of_inputs, self.job, inputs)
        if any(reading.dedup for reading in self._readings()):
            job = replace(self.job, folder=plan.copies)
            listed = self.given if isinstance(self.given, Listed) else Listed({})
            tasks |= MarkCopies(job, listed.earlier, listed.size)
        if self.unpack:
            documents = tasks | "Read" >> beam.FlatMap(self.unpack, self.job)
            if not self.job.folder and _may_copy(self.given):
                ended = documents | "Await the end" >> beam.combiners.Count.Globally()
                _ = ended | "Remove copies" >> beam.Map(_remove_copies, copies)
            return documents
        tasks.element_type = FileRanges
        return tasks

    def _readings(self) -> list[Reading]:
        named = self.given.corpora.values() if isinstance(self.given, Listed) else self.given
        return [source.reading for source in named] if named else [self.reading]


def _may_copy(given: Any) -> bool:
    return isinstance(given, list) and any(
        places.is_url(path)
        or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()))
        for source in given
        for path in source.inputs
    )


def _remove_copies(_: int, folder: str) -> None:
    storage.remove(folder)


def _remove_own(folder: str, process: int) -> None:
    if process == os.getpid():  # and not a forked child's exit
        storage.remove(folder)


def _named(inputs: Any, reading: Reading) -> list[Source]:
    if not (named := named_in(inputs, reading)):
        raise UsageError("There are no sources to read.")
    if any(source.weight for source in named):
        raise UsageError("Reading mixes nothing. Give weights to CountChunks or WriteShards.")
    if any(source.limits for source in named):
        raise UsageError("Reading counts no tokens. Give WriteShards the source_limits.")
    return [replace(s, inputs=list(map(_location, as_list(s.inputs)))) for s in named]


def _location(item: Any) -> str:
    if not isinstance(item, str | os.PathLike):
        raise UsageError(
            f"ReadDocuments takes locations, not {type(item).__name__}. "
            "Give documents in memory to beam.Create."
        )
    return storage.absolute(item)


@dataclass(frozen=True)
class _Plan:
    """A worker lists a user's files, so that the job graph holds none of their names."""

    reading: Reading
    copies: str

    def of_locations(self, locations: Any, job: Job) -> Iterator[Any]:
        return self._of_sources([Source(None, locations, self.reading)])

    def of_inputs(self, _: bytes, job: Job, shipped: Shipped[Any]) -> Iterator[Any]:
        inputs = shipped.get()
        return _tasks(inputs, "") if isinstance(inputs, Listed) else self._of_sources(inputs)

    def _of_sources(self, named: Sequence[Source]) -> Iterator[Any]:
        corpora = {s.name: sources.find(s.inputs, s.reading, self.copies) for s in named}
        if counts := [found for corpus in corpora.values() for found in corpus.counts]:
            raise UsageError(f"{counts[0]} holds counts, not documents.")
        plan = [(s.name, s.inputs, history.essentials(s.reading)) for s in named]
        return _tasks(Listed(corpora), fingerprint(plan))


def _tasks(listed: Listed, plan: str) -> Iterator[Any]:
    corpora = listed.corpora
    # A source without files gets an empty task, and so still has an account in the end.
    tasks = [
        (task, corpus.reading, name)
        for name, corpus in listed.in_order()
        for task in sources.plan(corpus.files, listed.task_bytes) or [()]
    ]
    for name, corpus in corpora.items():
        yield from (SavedCounts(block, name) for block in corpus.counts)
    seen: Counter[Task] = Counter()
    for number, (task, reading, name) in enumerate(tasks):
        yield FileRanges(task, reading, name, (plan, number), len(tasks), seen[task])
        seen[task] += 1


def _judged(ranges: FileRanges, job: Job, columns: Sequence[str] = ()) -> Iterator[Documents]:
    receipt = Receipt()
    yield from ranges.read(receipt, job, columns, together=True)
    sources.account(receipt.ledger, ranges.reading)


def _batches(ranges: Any, job: Job) -> Iterator[Ragged]:
    if ranges.reading.chat:
        raise UsageError("Batches hold plain text. Read chats without batches=True.")
    return ranges.texts(job)


def _texts(
    ranges: Any, job: Job
) -> Iterator[Any]:  # a union would make Beam refuse a str's methods
    return (_decoded(text, ranges) for batch in ranges.texts(job) for text in batch.to_bytes())


def _labelled(ranges: Any, job: Job) -> Iterator[Any]:
    reading = ranges.reading
    for batch in _judged(ranges, job, reading.labels):
        found = batch.ids(reading.id_column)
        ids = [None] * len(batch.texts) if found is None else found.to_pylist()
        columns = {name: batch.columns[name].to_pylist() for name in reading.keep_column}
        for row, text in enumerate(batch.texts.to_bytes()):
            kept = {name: values[row] for name, values in columns.items()}
            yield Document(_decoded(text, ranges), ids[row], ranges.source, kept)


def _decoded(text: bytes, ranges: FileRanges) -> Any:
    if ranges.reading.chat:
        return rows.as_mapping(text)
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text
