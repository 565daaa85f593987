"""Corpus in, counts out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import lcm
from typing import Any

from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import log, plural, readable_size, results
from tokenflow.counts import ChunkCounts
from tokenflow.counts import parquet as counts_file
from tokenflow.counts.chunk_counts import check_alike, joined, warn_of_cutoffs
from tokenflow.counts.histogram import CountHistogram
from tokenflow.counts.tables import CountTable
from tokenflow.errors import DataError, UsageError
from tokenflow.pipelines.runner import Runner, running_job
from tokenflow.settings import CountSettings, EncodeSettings, Splitting, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards.mixing import parse_sources
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.transforms.count import Bucket, CountShares, Passage, Share

# Large shares spill fewer repeats, and small ones keep the workers level. Beam carries a
# reference for each share and bucket, so the number of both is limited.
_LEAST_SHARE, _USUAL_SHARE, _FEW_SHARES, _MOST_SHARES = 4_000_000, 64_000_000, 16, 2048
_BYTES_PER_BUCKET, _MOST_BUCKETS = 64_000_000, 1024


@dataclass(frozen=True)
class Totals:
    """The counts of all inputs, in tables that last as long as their job's workspace."""

    tables: list[CountTable]  # uncut, by rising hash
    histogram: CountHistogram
    splitting: Splitting
    ledger: Ledger
    cutoff: int  # what the settings ask for
    inherited_cutoff: int  # what saved counts among the inputs had

    def pieces(self) -> Iterator[ChunkCounts]:
        return (table.load(self.splitting).cut(self.cutoff) for table in self.tables)

    def gather(self) -> ChunkCounts:
        return joined(self.pieces(), self.splitting, max(self.cutoff, self.inherited_cutoff))

    def save(self, path: str) -> None:
        cutoff = max(self.cutoff, self.inherited_cutoff)
        counts_file.save(path, self.pieces(), self.splitting, cutoff)

    def describe(self) -> str:
        ledger, kept = self.ledger, self.histogram.cost(self.cutoff)
        read = [plural(ledger.documents, "document"), f"{readable_size(ledger.text_bytes)} of text"]
        read += [f"{n:,} skipped as {why.replace('_', ' ')}" for why, n in ledger.skipped.items()]
        chunks = f"  Chunks: {self.histogram.cost(1):,} distinct"
        if self.cutoff > 1:
            chunks += f", {kept:,} of them seen at least {self.cutoff:,} times"
        return f"  Read: {', '.join(read)}\n{chunks}" if ledger.records else chunks


@takes(CountSettings)
def count(inputs: Any, **settings: Unpack[keywords.CountSettings]) -> ChunkCounts:
    """Count the chunks of the inputs, adding any that are counts already."""
    parsed = CountSettings.parse(settings)
    with running_job(parsed, None) as runner:
        return total(runner, find(inputs, parsed, runner.job.scratch), parsed).gather()


def count_to_file(inputs: Any, output: storage.Location, settings: CountSettings) -> None:
    """Like `count`, but it resumes, and never holds all the counts at once."""
    started, path = time.monotonic(), storage.absolute(output)
    folder, _, name = path.rpartition("/")
    counts_file.check_target(path, settings.only(Splitting))
    if storage.is_folder(path):
        raise UsageError(f"{output} is a folder. Name a .parquet or .csv file.")
    if storage.exists(path) and not counts_file.holds_counts(path):
        raise UsageError(f"{output} exists, and holds no counts. Remove it, or name another file.")
    guarded = storage.exists(path) and not settings.overwrite
    if guarded:
        log.info(f"{output} exists. Unless the counts come out the same, it takes --overwrite.")
    with running_job(settings, f"{folder}/{work.NAME}-{name}") as runner:
        totals = total(runner, find(inputs, settings, runner.job.scratch, path), settings)
        draft = runner.job.path(name)
        totals.save(draft)
        if guarded and storage.checksum(draft) != storage.checksum(path):
            raise UsageError(f"{output} holds other counts. To replace them, add --overwrite.")
        storage.move(draft, path)
    seconds = time.monotonic() - started
    results.info(f"The counts are in {output}. It took {seconds:.1f} s.\n{totals.describe()}")


def find(
    inputs: Any, settings: CountSettings, scratch: str, output: str | None = None
) -> list[sources.Corpus]:
    """A corpus for each named source, or for each input that has a weight; else just one."""
    named = [(s.inputs, s.reading) for s in parse_sources(inputs, settings.only(EncodeSettings))]
    if settings.weights and isinstance(inputs, list | tuple):
        named = [([item], settings) for item in inputs]
    if settings.weights and len(settings.weights) != len(named):
        raise UsageError(
            f"Give one weight for each input: {len(named)}, not {len(settings.weights)}."
        )
    return [sources.find(given, reading, scratch, output) for given, reading in named]


def total(runner: Runner, corpora: Sequence[sources.Corpus], settings: CountSettings) -> Totals:
    """Run the counting pipeline."""
    runner.check_reach(file for corpus in corpora for file in corpus.files)
    # Weights become integers over one denominator, so that totals are rounded only once.
    scale = lcm(*(weight.denominator for weight in settings.weights))
    weights = [int(weight * scale) for weight in settings.weights] or [1] * len(corpora)
    weighed = list(zip(corpora, weights, strict=True))
    shares, splitting, inherited = _shares_of_counts(weighed, settings)
    shares += _shares_of_text(weighed)
    if any(corpus.counts and corpus.reading.sample for corpus in corpora):
        log.warning("--sample applies to text only: counts are taken whole. See --weights.")
    size = sum(share.size for share in shares)
    buckets = min(2 + size // _BYTES_PER_BUCKET, _MOST_BUCKETS)
    counting = CountShares(splitting, buckets, scale, runner.job)
    if runner.is_local and len(shares) == 1 and isinstance(shares[0].source, ChunkCounts):
        [outputs] = runner.for_light_work().map(counting.count_alone, shares, "Counting", size)
    else:
        outputs = runner.run(lambda all: all | counting, shares, "Counting", size)

    ledger = sum((result for result in outputs if isinstance(result, Ledger)), Ledger())
    sources.account(ledger, max((c.reading for c in corpora), key=lambda r: r.max_bad_records))
    summed = sorted((r for r in outputs if isinstance(r, Bucket)), key=lambda b: b.number)
    if not summed:
        raise DataError("The inputs hold no text. Check them, and --text-column and --sample.")
    histogram = CountHistogram.sum(bucket.histogram for bucket in summed)
    tables = [table for bucket in summed for table in bucket.tables]
    cutoff = histogram.cutoff_for(settings)
    return Totals(tables, histogram, splitting, ledger, cutoff, inherited)


def _shares_of_text(corpora: list[tuple[sources.Corpus, int]]) -> list[Share]:
    stored = sum(corpus.size for corpus, _ in corpora)
    size = max(min(_USUAL_SHARE, stored // _FEW_SHARES), _LEAST_SHARE, stored // _MOST_SHARES)
    return [
        Share(Passage(task, corpus.reading), weight)
        for corpus, weight in corpora
        for task in sources.plan(corpus.files, size)
    ]


def _shares_of_counts(
    corpora: list[tuple[sources.Corpus, int]], settings: CountSettings
) -> tuple[list[Share], Splitting, int]:
    """The inputs that are counts, the settings that they bring to the job, and their cutoff."""
    shares: list[Share] = []
    splittings: dict[str, Splitting] = {}
    cutoffs = [1 for corpus, _ in corpora if corpus.files]
    for given, weight in [(given, weight) for corpus, weight in corpora for given in corpus.counts]:
        name = given if isinstance(given, str) else f"the counts numbered {len(splittings) + 1}"
        if isinstance(given, str) and counts_file.is_parquet(given):
            groups, splittings[name], cutoff = counts_file.survey(given)
            shares += [Share(group, weight) for group in groups]
            cutoffs.append(cutoff)
            continue
        if isinstance(given, str):
            counts, has_settings = counts_file.read_csv(given, settings.encoding)
        else:
            has_settings = isinstance(given, ChunkCounts)
            counts = given if has_settings else ChunkCounts.from_dict(given)
        if has_settings:
            splittings[name] = counts.splitting
        shares.append(Share(counts, weight))
        cutoffs.append(counts.cutoff)
    asked = settings.only(Splitting).model_dump(exclude_unset=True)
    splitting = Splitting.parse(next(iter(splittings.values()), Splitting()).model_dump() | asked)
    check_alike(splittings | {"the settings given": splitting})
    return shares, splitting, warn_of_cutoffs(cutoffs or [1])
