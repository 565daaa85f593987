"""Corpus in, counts out."""

import time
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import log, plural, readable_size, results
from tokenflow.counts import ChunkCounts, saved
from tokenflow.counts.chunk_counts import check_alike, warn_of_cutoffs
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import CountBucket
from tokenflow.errors import DataError, UsageError
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.settings import CountSettings, EncodeSettings, Reading, Splitting, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards.mixing import Source, parse_sources
from tokenflow.sources import Corpus
from tokenflow.sources.part import Ledger, Part
from tokenflow.sources.planning import weight
from tokenflow.storage import checked, work
from tokenflow.transforms.count import CountChunks
from tokenflow.transforms.deal import Gather
from tokenflow.transforms.read import Listed, ReadDocuments

# Large tasks write fewer repeats, and small ones keep the workers level. Summing makes a
# request for each task and bucket, so the number of both is limited.
_LEAST_TASK, _USUAL_TASK, _FEW_TASKS, _MOST_TASKS = 4_000_000, 64_000_000, 16, 2048
_BYTES_PER_BUCKET, _MOST_BUCKETS = 64_000_000, 256
# The driver handles a record for each of those too, so more buckets come only with larger tasks.
_USUAL_BUCKETS, _BYTES_PER_LATER_BUCKET = 32, 4_000_000_000


@takes(CountSettings)
def count(inputs: Any, **settings: Unpack[keywords.CountSettings]) -> ChunkCounts:
    """Count the chunks of the inputs, adding any that are counts already."""
    parsed = CountSettings.parse(settings)
    with running_job(parsed, None) as runner:
        counting = Counting(runner, find(inputs, parsed, runner.folder), parsed)
        total = counting.run()
        counts = total.load(total.histogram.cutoff_for(parsed))
    return replace(counts, cutoff=max(counts.cutoff, counting.inherited_cutoff))


def count_to_file(inputs: Any, output: storage.Location, settings: CountSettings) -> None:
    """Like `count`, but it resumes, and never holds all the counts at once."""
    started, path = time.monotonic(), storage.absolute(output)
    folder, _, name = path.rpartition("/")
    saved.check_target(path, settings.only(Splitting))
    if storage.is_folder(path):
        raise UsageError(f"{output} is a folder. Name a .parquet or .csv file.")
    if storage.exists(path) and not saved.holds_counts(path):
        raise UsageError(f"{output} exists, and holds no counts. Remove it, or name another file.")
    guarded = storage.exists(path) and not settings.overwrite
    if guarded:
        log.info(f"{output} exists. Unless the counts come out the same, it takes --overwrite.")
    with running_job(settings, f"{folder}/{work.NAME}-{name}") as runner:
        if guarded:
            runner.pass_over(output)
        counting = Counting(runner, find(inputs, settings, runner.folder, path), settings)
        total, draft = counting.run(), runner.job.path(name)
        cutoff = total.histogram.cutoff_for(settings)
        stated = max(cutoff, counting.inherited_cutoff)
        saved.save(draft, total.pieces(cutoff), total.splitting, stated)
        if guarded and storage.checksum(draft) != storage.checksum(path):
            raise UsageError(f"{output} holds other counts. To replace them, add --overwrite.")
        runner.job.check_held()
        checked.deliver(draft, path)
    results.info(f"The counts are in {output}. It took {time.monotonic() - started:.1f} s.")
    report(total.ledger, total.histogram, cutoff)


def find(
    inputs: Any, settings: CountSettings, work_folder: str, output: str | None = None
) -> list[Corpus]:
    """A corpus for each named source, or for each input that has a weight; else just one."""
    named = parse_sources(inputs, settings.only(EncodeSettings))
    if settings.weights and isinstance(inputs, list | tuple):
        named = [Source(None, [item], settings.only(Reading)) for item in inputs]
    if settings.weights and len(settings.weights) != len(named):
        raise UsageError(
            f"Give one weight for each input: {len(named)}, not {len(settings.weights)}."
        )
    found = ((s, sources.find(s.inputs, s.reading, work_folder, output)) for s in named)
    return [replace(corpus, name=source.name, share=source.weight) for source, corpus in found]


def by_name(corpora: Sequence[Corpus]) -> dict[str, Corpus]:
    """One without a name goes by its number."""
    return {corpus.name or str(number): corpus for number, corpus in enumerate(corpora)}


def shares_of(corpora: Sequence[Corpus]) -> dict[str, float]:
    return {str(corpus.name): corpus.share for corpus in corpora if corpus.share}


class Counting:
    """`ReadDocuments | CountChunks`, fitted to the size of the inputs and the counts among them."""

    def __init__(
        self,
        runner: Runner,
        corpora: Sequence[Corpus],
        settings: CountSettings,
        apart: bool = False,
    ) -> None:
        runner.check_reach(corpora)
        if any(corpus.counts and corpus.reading.sample for corpus in corpora):
            log.warning("--sample applies to text only: counts are taken whole. See --weights.")
        opened, splitting, self.inherited_cutoff = _with_counts_opened(corpora, settings)
        text = sum(corpus.size for corpus in corpora)
        self.size = text + sum(block.size for corpus in opened for block in corpus.counts)
        named = by_name(opened)
        cost = sum(weight(Part(f, 0, f.size)) for corpus in corpora for f in corpus.files)
        task_bytes = max(
            min(_USUAL_TASK, text // _FEW_TASKS), _LEAST_TASK, ceil(cost / _MOST_TASKS)
        )
        self.runner = runner
        self.read = ReadDocuments(Listed(named, task_bytes), ranges=True, work=runner.job)
        self.count = CountChunks(
            buckets=_buckets(self.size),
            shares=shares_of(corpora),
            weights=dict(zip(named, settings.weights, strict=False)),
            apart=list(named) if apart else (),
            work=runner.job,
            **splitting.model_dump(),
        )

    def then(self, last: Any) -> Any:
        """Run the pipeline, with one more transform at its end."""
        return self.runner.run(lambda p: p | self.read | self.count | last, "Counting", self.size)

    def run(self) -> CountBucket:
        """The counts of all inputs, in tables that last as long as the work folder."""
        total = CountBucket.joined(self.then(Gather(self.runner.job)))
        if not len(total.histogram.rows):
            raise DataError(sources.NO_TEXT)
        return total


def _buckets(size: int) -> int:
    later = _USUAL_BUCKETS + size // _BYTES_PER_LATER_BUCKET
    return min(2 + size // _BYTES_PER_BUCKET, later, _MOST_BUCKETS)


def _with_counts_opened(
    corpora: Sequence[Corpus], settings: CountSettings
) -> tuple[list[Corpus], Splitting, int]:
    """The corpora with their counts as blocks; the job's splitting; and those counts' cutoff."""
    opened = []
    splittings: dict[str, Splitting] = {}
    cutoffs = [1 for corpus in corpora if corpus.files]
    for corpus in corpora:
        blocks: list[Any] = []
        for given in corpus.counts:
            name = given if isinstance(given, str) else f"the counts numbered {len(splittings) + 1}"
            found = _contents(given, settings.encoding)
            if found.splitting:
                splittings[name] = found.splitting
            blocks += found.blocks
            cutoffs.append(found.cutoff)
        opened.append(replace(corpus, counts=blocks))
    first = next(iter(splittings.values()), Splitting())
    splitting = Splitting.parse(first.model_dump() | settings.given(Splitting))
    check_alike(splittings | {"the settings given": splitting})
    return opened, splitting, warn_of_cutoffs(cutoffs or [1])


def _contents(given: Any, encoding: str | None) -> saved.Contents:
    if isinstance(given, str):
        return saved.contents(given, encoding)
    counts = given if isinstance(given, ChunkCounts) else ChunkCounts.from_dict(given)
    splitting = counts.splitting if counts is given else None
    return saved.Contents([saved.Block(counts.chunks, counts.counts)], splitting, counts.cutoff)


def report(ledger: Ledger, histogram: CountHistogram | None, cutoff: int) -> None:
    if ledger.records:
        read = [plural(ledger.documents, "document"), f"{readable_size(ledger.text_bytes)} of text"]
        read += [f"{n:,} skipped as {why.replace('_', ' ')}" for why, n in ledger.skipped.items()]
        results.info(f"  Read: {', '.join(read)}")
    if histogram:
        kept = f", {histogram.chunks_kept(cutoff):,} of them seen at least {cutoff:,} times"
        results.info(f"  Chunks: {histogram.chunks_kept(1):,} distinct{kept * (cutoff > 1)}")
