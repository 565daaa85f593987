"""Checking shards against their manifest, and against their inputs."""

from itertools import groupby
from typing import Any

import numpy as np
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import plural
from tokenflow.errors import DataError, UsageError
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.ragged import Array
from tokenflow.settings import Reading, Running, keywords
from tokenflow.settings.reading import Choosing
from tokenflow.settings.signatures import takes
from tokenflow.shards import checks, history, mixing
from tokenflow.shards.manifest import NAME, Manifest, check_content
from tokenflow.shards.reader import Shards
from tokenflow.sources.formats import as_recorded
from tokenflow.sources.part import File
from tokenflow.transforms.read import Listed, ReadDocuments
from tokenflow.transforms.verify import CheckShards, SumFiles


@takes(Running)
def verify(
    folder: storage.Location, inputs: Any = None, **settings: Unpack[keywords.Running]
) -> Manifest:
    """Check every checksum, count and id; with `inputs`, also encode them again and compare.

    Raises DataError at the first fault.
    """
    running, folder = Running.parse(settings), storage.absolute(folder)
    manifest = Manifest.load(folder)
    if manifest.job and not manifest.inputs and inputs is not None:
        raise UsageError(f"WriteShards wrote {folder}, and knew no files. Leave out the inputs.")
    for stored in manifest.extras:
        check_content(folder, stored)
    splits = [Shards(folder, manifest, split, None) for split in ("train", "val")]
    _ = splits[0].tokenizer  # loading it checks it
    with running_job(running, None) as runner:
        files = None if inputs is None else _match(manifest, inputs, runner, folder)
        sums = np.zeros(checks.SLOTS, np.uint64)
        if manifest.shards:
            check = CheckShards(splits, files is not None, runner.job)
            size = sum(shard.data.size for shard in manifest.shards)
            sums = runner.run(lambda pipeline: pipeline | check, "Checking", size)
        if files is not None:
            _compare(runner, splits[1], files, sums)
    return manifest


def _match(manifest: Manifest, inputs: Any, runner: Runner, folder: str) -> list[File]:
    """A file for each of the manifest's inputs: by path, or if they have moved, by position."""
    first = manifest.sources[0].reading
    of_one_source = {*Choosing.model_fields, "keep_column"}
    reading = Reading.parse({n: v for n, v in first.items() if n not in of_one_source})
    inputs = [source.inputs for source in mixing.named_in(inputs, Reading())]
    recorded = [(entry.name, entry.size) for entry in manifest.inputs]
    given = sources.find(inputs, reading, runner.folder, folder, recorded=recorded).files
    if files := history.files_for(manifest, given):
        return files
    wanted = manifest.inputs
    if len(given) != len(wanted):
        raise UsageError(
            f"The shards were made from {plural(len(wanted), 'file')}, and the inputs hold "
            f"{len(given):,}. Give the same files; {NAME} lists them."
        )
    return given


def _compare(runner: Runner, shards: Shards, given: list[File], found: Array) -> None:
    manifest, corpora = shards.manifest, {}
    files: dict[int, File] = {}  # by their number in the manifest
    for account in manifest.sources:
        allowed = {"max_bad_records": len(account.bad_records)}
        reading = Reading.parse(account.reading | allowed, NAME)
        own = [n for n, entry in enumerate(manifest.inputs) if entry.source == account.name]
        as_then = [as_recorded(given[n], manifest.inputs[n].read_as) for n in own]
        corpus = sources.with_sides(sources.Corpus(reading, as_then), runner.folder)
        files |= zip(own, corpus.files, strict=True)
        corpora[account.name] = corpus
    runner.check_reach(corpora.values())
    # Which copy of a text stays depends on the order, and each --append went through all sources.
    later = [
        {name: sources.Corpus(corpora[name].reading, [files[number] for number, _ in own])}
        for name, own in groupby(enumerate(manifest.inputs), lambda entry: entry[1].source)
    ]
    unread = {name: sources.Corpus(corpus.reading) for name, corpus in corpora.items()}
    read = ReadDocuments(Listed(unread, later=later), ranges=True, work=runner.job)
    graph = read | SumFiles(shards, runner.job)
    size = sum(file.size for file in given)
    sums, records = runner.run(lambda pipeline: pipeline | graph, "Encoding again", size)

    expected = [0] * checks.SLOTS
    for number, total in enumerate(sums):
        expected[number % checks.SLOTS] += total
    for slot, total in enumerate(expected):
        if total % 2**64 != int(found[slot]):
            names = [file.name for file in given[slot :: checks.SLOTS]] or ["the inputs"]
            which = " or ".join(names[:3]) + (" or another" if names[3:] else "")
            raise DataError(
                f"Encoding {which} again does not give the ids in the shards. "
                "Either it or a side file has changed, or the shards were not made from it."
            )
    if records != manifest.records:
        raise DataError(f"The inputs hold {records:,} records; {NAME} counts {manifest.records:,}.")
