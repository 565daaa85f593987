"""Pipeline two: a corpus and a tokenizer in; shards and a manifest out."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import log, results
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.pipelines import repack
from tokenflow.pipelines.runner import Runner, running_job
from tokenflow.pipelines.steps import Step, Steps
from tokenflow.pipelines.watch import watch
from tokenflow.settings import EncodeSettings, Sharding, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards import history, manifest, mixing, publish, summary
from tokenflow.shards.accounts import SourceTotals
from tokenflow.shards.assemble import Assembler
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.layout import choose_ids, name_for_readers
from tokenflow.shards.manifest import IdLayout, Input, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.shards.pieces import Piece, PieceStore, Span
from tokenflow.shards.publish import Group, Publication
from tokenflow.shards.reader import check_size
from tokenflow.sources.part import File, Task
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer, as_tokenizer, configured
from tokenflow.transforms.encode import Encoded, Encoder
from tokenflow.transforms.tokenizers import ship

# A Task's pieces may become shards, so its size depends on the corpus and never on the workers.
TASK_BYTES = 32_000_000
MAX_TASKS = 10_000

Files = dict[Source, list[File]]


@takes(EncodeSettings)
def encode(
    inputs: Any,
    tokenizer: Tokenizer | storage.Location,
    output: storage.Location,
    **settings: Unpack[keywords.EncodeSettings],
) -> Manifest:
    """Encode `inputs` into shards in the folder `output`.

    The settings are the flags of `tokenflow encode`. A dict of inputs names its sources.
    """
    started = time.monotonic()
    parsed = EncodeSettings.parse(settings)
    named = mixing.parse_sources(inputs, parsed)
    if parsed.append or parsed.watch:
        history.check_appendable(parsed, named, "--watch" if parsed.watch else "--append")
    folder = storage.absolute(output)
    if not storage.is_remote(folder) and Path(folder).is_file():
        raise UsageError(f"{output} is a file. The output is a folder.")
    loaded = configured(as_tokenizer(tokenizer), parsed)
    ids = choose_ids(loaded, parsed)
    name = name_for_readers(tokenizer) or storage.join(folder, manifest.TOKENIZER)
    with running_job(parsed, storage.join(folder, work.NAME)) as runner:
        publish.finish(runner.job.scratch, folder)
        job = EncodeJob(runner, parsed, loaded, name, ids, folder)
        result = watch(job, named) if parsed.watch else job.run(job.find(named))
    if not parsed.quiet:
        results.info(summary.describe(result, str(output), time.monotonic() - started))
    return result


class EncodeJob:
    """A job that holds its output folder."""

    def __init__(
        self,
        runner: Runner,
        settings: EncodeSettings,
        tokenizer: Tokenizer,
        tokenizer_name: str,
        ids: IdLayout,
        output: str,
    ) -> None:
        self.settings, self.sharding, self.output = settings, settings.only(Sharding), output
        self.tokenizer, self.tokenizer_name = tokenizer, tokenizer_name
        self.store = PieceStore(runner.job.scratch, ids)
        self.steps = Steps(runner, self.store)
        self.old = publish.published(output)

    def find(self, named: Sequence[Source]) -> Files:
        files, arriving = {}, self.settings.watch
        for source in named:
            corpus = sources.find(
                source.inputs, source.reading, self.store.folder, self.output, arriving
            )
            if corpus.counts:
                name = corpus.counts[0] if isinstance(corpus.counts[0], str) else "An input"
                raise UsageError(f"{name} holds counts, not text. Only `train` takes counts.")
            self.steps.runner.check_reach(corpus.files)
            files[replace(source, reading=corpus.reading)] = corpus.files
        return files

    def run(self, files: Files) -> Manifest:
        if not self.old or self.settings.overwrite:
            return self.write(files, None)
        self.check_settings(self.old, list(files))
        if self.settings.append:
            files, changed = self.news(files, self.old)
            if changed:
                raise TokenflowError(
                    f"{changed[0].name} has changed since it was encoded into {self.output}. "
                    "Leave it out, or encode everything again with --overwrite."
                )
            if any(files.values()):
                return self.write(files, self.old)
        elif difference := next(history.other_inputs(self.old, _inputs(files)), None):
            raise TokenflowError(
                f"{self.output} holds shards made {difference}. "
                "Pass --overwrite to replace them, or --append to add new files."
            )
        storage.each(partial(check_size, self.output), self.old.files())
        log.info("The output is up to date.")
        return publish.mark(self.output, self.old, complete=True)

    def check_settings(self, old: Manifest, named: Sequence[Source]) -> None:
        for other in history.other_settings(old, self.tokenizer.fingerprint, self.sharding, named):
            raise TokenflowError(
                f"{self.output} holds shards made with {other}. "
                "Pass --overwrite to replace them, or choose another output."
            )

    def news(self, files: Files, old: Manifest | None) -> tuple[Files, list[Input]]:
        """The files that `old` lacks; and those that it has, but that have changed since."""
        known = {file.identity: file for file in (old.inputs if old else ())}
        new: Files = {source: [] for source in files}
        changed = []
        for source, own in files.items():
            for file in own:
                entry = history.as_input(file, source.name)
                if entry.identity not in known:
                    new[source].append(file)
                elif not entry.is_like(known[entry.identity]):
                    changed.append(entry)
        return new, changed

    def write(self, files: Files, base: Manifest | None) -> Manifest:
        """Encode these files, and publish them after the shards of `base`."""
        earlier = base.inputs if base else ()
        inputs = (*earlier, *_inputs(files))
        totals = {source: SourceTotals(source) for source in files}
        pieces = self._encode(files, len(earlier), totals)
        for own in totals.values():
            own.judge()
        if not pieces and not base and not self.settings.watch:
            raise DataError("The inputs hold no documents: every record is empty or was skipped.")

        streams, seed = self._streams(pieces, totals), self.sharding.shuffle
        if seed is None and any(source.weight for source in files):
            seed = 0
        names = [file.name for file in inputs]
        assembler = Assembler(self.store, self.sharding, self.tokenizer_name, names)
        publication = Publication(self.store, FORMATS[self.sharding.format], self.output, base)
        publication.add_shards(repack.into_shards(self.steps, streams, assembler, seed))
        publication.add_tokenizer(self.tokenizer)
        self.old = publication.publish(
            self.old,
            complete=not self.settings.watch,
            tokenizer=self.tokenizer.fingerprint,
            settings=self.sharding,
            sources=tuple(own.account(base) for own in totals.values()),
            inputs=inputs,
        )
        if not self.settings.watch:
            summary.warn(self.old)
        return self.old

    def _encode(
        self, files: Files, first_file: int, totals: dict[Source, SourceTotals]
    ) -> list[tuple[Source, manifest.Split, Piece]]:
        tasks = plan(files)
        seen: Counter[Any] = Counter()  # a file that is given twice needs pieces of its own twice
        steps = []
        for source, task in tasks:
            seen[task] += 1
            facts = (task, seen[task], history.essentials(source.reading))
            steps.append(Step((task, source.reading), sum(part.size for part in task), facts))
        shared = (self.tokenizer.fingerprint, self.sharding.val_fraction)
        shipped = ship(self.tokenizer, self.steps.runner.job)
        write = partial(
            Encoder(shipped, self.store.ids, self.sharding.val_fraction).write, self.store
        )
        encoded = self.steps.run("Encoding", write, Encoded, steps, shared, "B")

        places = origins([task for _, task in tasks], [r.records for r in encoded], first_file)
        pieces = []
        for (source, _), result, own in zip(tasks, encoded, places, strict=True):
            totals[source].add(result.ledger, sum(p.tokens for p in result.pieces.values()))
            pieces += [(source, s, replace(p, origins=own)) for s, p in result.pieces.items()]
        return pieces

    def _streams(
        self,
        pieces: Sequence[tuple[Source, manifest.Split, Piece]],
        totals: dict[Source, SourceTotals],
    ) -> dict[Group, list[Span]]:
        streams: dict[Group, list[Span]] = defaultdict(list)
        weighted = []
        for source, split, piece in pieces:
            if source.weight and split == "train":
                weighted.append((source, piece))
            else:
                streams[None if source.weight else source.name, split].append(piece.whole())
        if any(source.weight for source in totals):
            budget = self.sharding.token_budget
            streams[None, "train"] = repack.mix(self.steps, weighted, totals, budget)
        return dict(sorted(streams.items(), key=lambda entry: entry[0][1]))


def plan(files: Files) -> list[tuple[Source, Task]]:
    size = sum(file.size for own in files.values() for file in own)
    task_bytes = max(TASK_BYTES, size // MAX_TASKS)
    return [(source, task) for source in files for task in sources.plan(files[source], task_bytes)]


def origins(
    tasks: Sequence[Task], records: Sequence[Sequence[int]], first_file: int = 0
) -> Iterator[tuple[tuple[int, int], ...]]:
    """For each Task, the number of each Part's file and the row at which the Part begins."""
    file, row = first_file - 1, 0
    for task, counts in zip(tasks, records, strict=True):
        own = []
        for part, count in zip(task, counts, strict=True):
            if part.start == 0:
                file, row = file + 1, 0
            own.append((file, row))
            row += count
        yield tuple(own)


def _inputs(files: Files) -> list[Input]:
    return [history.as_input(file, source.name) for source in files for file in files[source]]
