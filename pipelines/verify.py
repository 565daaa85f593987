"""Checking shards against their manifest, and against their inputs."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import plural
from tokenflow.errors import DataError, UsageError
from tokenflow.pipelines.encode import Files, origins, plan
from tokenflow.pipelines.runner import Runner, running_job
from tokenflow.ragged import Array
from tokenflow.settings import Reading, Running, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards import checks, history, mixing
from tokenflow.shards.framing import hashes
from tokenflow.shards.manifest import NAME, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.shards.reader import Shards, check_content
from tokenflow.sources.part import File, Ledger, Task
from tokenflow.transforms.encode import Encoder
from tokenflow.transforms.job import Job
from tokenflow.transforms.tokenizers import ship


@takes(Running)
def verify(
    folder: storage.Location, inputs: Any = None, **settings: Unpack[keywords.Running]
) -> Manifest:
    """Check every checksum, count and id; with `inputs`, also encode them again and compare.

    Raises DataError at the first fault.
    """
    running, folder = Running.parse(settings), storage.absolute(folder)
    manifest = Manifest.load(folder)
    if manifest.job and inputs is not None:
        raise UsageError(f"WriteShards wrote {folder}, and knew no files. Leave out the inputs.")
    for stored in manifest.extras:
        check_content(folder, stored)
    splits = [Shards(folder, manifest, split, None) for split in ("train", "val")]
    tokenizer = splits[0].tokenizer
    with running_job(running, None) as runner:
        files = None if inputs is None else _match(manifest, inputs, runner, folder)
        tasks = [(side, n) for side, shards in enumerate(splits) for n in range(len(shards.shards))]
        check = functools.partial(_check, splits, files is not None)
        size = sum(shard.data.size for shard in manifest.shards)
        sums = runner.map(check, tasks, "Checking", size)
        if files is not None:
            encoder = Encoder(
                ship(tokenizer, runner.job), manifest.ids, manifest.settings.val_fraction
            )
            _compare(runner, encoder, manifest, files, sum(sums, np.zeros(checks.SLOTS, np.uint64)))
    return manifest


def _check(splits: list[Shards], summing: bool, task: tuple[int, int], job: Job) -> Array | None:
    shards, number = splits[task[0]], task[1]
    checks.check_shard(shards, number)
    sums = checks.sum_shard(shards, number) if summing else None
    job.advance(shards.shards[number].data.size)
    shards.release()
    return sums


def _match(manifest: Manifest, inputs: Any, runner: Runner, folder: str) -> list[File]:
    """A file for each of the manifest's inputs: by path, or if they have moved, by position."""
    reading = Reading.parse(manifest.sources[0].reading)
    inputs = [source.inputs for source in mixing.named_in(inputs, Reading())]
    given = sources.find(inputs, reading, runner.job.scratch, folder).files
    runner.check_reach(given)
    by_place = {history.as_input(file, None).identity[1]: file for file in given}
    wanted = [entry.identity[1] for entry in manifest.inputs]
    if set(wanted) == set(by_place):
        return [by_place[place] for place in wanted]
    if len(given) != len(wanted):
        raise UsageError(
            f"The shards were made from {plural(len(wanted), 'file')}, and the inputs hold "
            f"{len(given):,}. Give the same files; {NAME} lists them."
        )
    return given


@dataclass(frozen=True)
class _Summed:
    """Of each Part of a Task."""

    records: list[int]
    sums: list[int]  # as if the Part began its file
    steps: list[int]  # what that gains for each row before the Part


def _compare(
    runner: Runner, encoder: Encoder, manifest: Manifest, given: list[File], found: Array
) -> None:
    files: Files = {}
    numbers = []  # of the files in the manifest, in the order in which they are read here
    for account in manifest.sources:
        allowed = {"max_bad_records": len(account.bad_records)}
        reading = Reading.parse(account.reading | allowed, NAME)
        own = [n for n, entry in enumerate(manifest.inputs) if entry.source == account.name]
        files[Source(account.name, None, reading)] = [given[number] for number in own]
        numbers += own
    passes = {account.name: account.passes for account in manifest.sources}
    planned = plan(files)
    tasks = [(task, source.reading, passes[source.name]) for source, task in planned]
    size = sum(file.size for file in given)
    results = runner.map(functools.partial(_sum_task, encoder), tasks, "Encoding again", size)

    expected = [0] * checks.SLOTS
    places = origins([task for _, task in planned], [result.records for result in results])
    for result, parts in zip(results, places, strict=True):
        for (file, row), total, step in zip(parts, result.sums, result.steps, strict=True):
            expected[numbers[file] % checks.SLOTS] += total + row * step
    for slot, total in enumerate(expected):
        if total % 2**64 != int(found[slot]):
            names = [file.name for file in given[slot :: checks.SLOTS]] or ["the inputs"]
            which = " or ".join(names[:3]) + (" or another" if names[3:] else "")
            raise DataError(
                f"Encoding {which} again does not give the ids in the shards. "
                "Either it has changed, or the shards were not made from it."
            )
    if (records := sum(sum(result.records) for result in results)) != manifest.records:
        raise DataError(f"The inputs hold {records:,} records; {NAME} counts {manifest.records:,}.")


def _sum_task(encoder: Encoder, work: tuple[Task, Reading, float], job: Job) -> _Summed:
    task, reading, passes = work
    records, batches = [], []
    for number, part in enumerate(task):
        ledger = Ledger()
        for split, framed, rows, _ in encoder.batches(part, reading, ledger, job):
            batches.append((number, split, hashes(framed), rows, framed.lengths))
        records.append(ledger.records)

    # A mix takes whole copies of a Task's training documents, and then those in its first tokens.
    tokens = sum(int(lengths.sum()) for _, split, *_, lengths in batches if split == "train")
    copies, head = mixing.share(passes, tokens) if tokens else (0, 0)
    sums, steps = [0] * len(task), [0] * len(task)
    for number, split, terms, rows, lengths in batches:
        if split == "train":
            terms = terms * (copies + (lengths.cumsum() <= head)).astype(np.uint64)
            head -= int(lengths.sum())
        sums[number] += int((terms * checks.factors(rows, split)).sum())
        steps[number] += int(terms.sum()) * checks.ROW_STEP
    return _Summed(records, sums, steps)
