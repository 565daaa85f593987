"""A corpus and a tokenizer in; shards and a manifest out."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import log, results
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.interchange.common import find_in
from tokenflow.interchange.side_files import chat_templates, read_config
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.pipelines.runners.part import or_a_part
from tokenflow.pipelines.watch import watch
from tokenflow.report import sources as tables
from tokenflow.settings import EncodeSettings, Sharding, keywords
from tokenflow.settings.signatures import takes
from tokenflow.shards import history, journal, mixing, publish, summary
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.layout import choose_ids, largest_shard, name_for_readers, settled
from tokenflow.shards.manifest import TOKENIZER, Kind, Manifest, check_size
from tokenflow.shards.mixing import Source
from tokenflow.sources import Corpora
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer, as_tokenizer, configured
from tokenflow.transforms.read import Listed, ReadDocuments
from tokenflow.transforms.write import HeldFolder, WriteShards


@takes(EncodeSettings)
@or_a_part
def encode(
    inputs: Any,
    tokenizer: Tokenizer | storage.Location,
    output: storage.Location,
    **settings: Unpack[keywords.EncodeSettings],
) -> Manifest:
    """Encode `inputs` into shards in the folder `output`.

    A dict of inputs names its sources.
    """
    started = time.monotonic()
    parsed, named, kinds = parse_job(inputs, settings)
    check_growing(parsed, named)
    folder = storage.absolute(output)
    if not storage.is_remote(folder) and Path(folder).is_file():
        raise UsageError(f"{output} is a file. The output is a folder.")
    loaded = configured(as_tokenizer(tokenizer), parsed)
    choose_ids(loaded, parsed, kinds)  # to refuse before any file is listed
    with running_job(parsed, storage.join(folder, work.NAME)) as runner:
        if not parsed.part:
            journal.finish(runner.folder, folder)
        held = HeldFolder(folder, None, not parsed.watch, name_for_readers(tokenizer))
        result = _Encoding(runner, parsed, named, loaded, held).run()
    if not parsed.quiet:
        results.info(summary.describe(result, str(output), time.monotonic() - started))
        if summary.is_named(result):
            results.info(f"\n{tables.as_text(tables.of_manifest(result))}")
    return result


def parse_job(
    inputs: Any, settings: Mapping[str, Any]
) -> tuple[EncodeSettings, list[Source], set[Kind]]:
    """The settings as they hold for these inputs; their sources; and their kinds of document."""
    parsed = EncodeSettings.parse(settings)
    named = mixing.parse_sources(inputs, parsed)
    kinds: set[Kind] = {"chats" if source.reading.chat else "text" for source in named}
    return mixing.with_own_limits(settled(parsed, kinds), named), named, kinds


def check_growing(settings: EncodeSettings, named: Sequence[Source]) -> None:
    """Refuse --append or --watch for an output that cannot be added to."""
    if settings.append or settings.watch:
        history.check_appendable(settings, named, "--watch" if settings.watch else "--append")


@dataclass(frozen=True)
class _Encoding:
    runner: Runner
    settings: EncodeSettings
    named: Sequence[Source]
    tokenizer: Tokenizer
    output: HeldFolder

    def run(self) -> Manifest:
        folder, settings = self.output.path, self.settings
        old, corpora = publish.published(folder), self.find()
        if settings.overwrite:
            old = None
        if old:
            self.check_settings(old, corpora)
        if settings.watch:
            return watch(folder, old, settings.settle_seconds, self.find, self.append_round)
        if not old:
            return self.write(corpora, None)
        if settings.append:
            corpora = history.to_append(corpora, old, folder)
            if any(corpus.files for corpus in corpora.values()):
                return self.write(corpora, old)
        elif difference := next(history.other_inputs(old, corpora), None):
            can_add = history.would_append(old, corpora, self.named)
            other = "--append to add the new files" if can_add else "choose another output"
            raise TokenflowError(
                f"{folder} holds shards made {difference}. "
                f"Pass --overwrite to replace them, or {other}."
            )
        storage.each(partial(check_size, folder), old.files())
        log.info("The output is up to date.")
        if old.settings.val_fraction and any(s.weight and not s.splits for s in old.sources):
            log.warning("An older release left validation unmixed. To mix it, pass --overwrite.")
        return old if settings.part else publish.mark(folder, old, complete=True)

    def find(self) -> Corpora:
        places = self.runner.folder, self.output.path, self.settings.watch
        corpora = {s.name: sources.find(s.inputs, s.reading, *places) for s in self.named}
        if counts := [found for corpus in corpora.values() for found in corpus.counts]:
            name = counts[0] if isinstance(counts[0], str) else "An input"
            raise UsageError(f"{name} holds counts, not text. Only `train` takes counts.")
        self.runner.check_reach(corpora.values())
        return corpora

    def check_settings(self, old: Manifest, corpora: Corpora) -> None:
        named = [replace(source, reading=corpora[source.name].reading) for source in self.named]
        now = self.tokenizer.fingerprint, self.settings.only(Sharding), named
        other = next(history.other_settings(old, *now), None)
        if not other and old.has_masks:
            then = read_config(partial(find_in, storage.join(self.output.path, TOKENIZER)))
            if chat_templates(then) != chat_templates(self.tokenizer.carried):
                other = "another chat template"
        if other:
            keep = f"To go on with theirs, pass -t {self.output.path}. " * (old.tokenizer != now[0])
            instead = " in place of --append" * self.settings.append
            raise TokenflowError(
                f"{self.output.path} holds shards made with {other}. {keep}"
                f"Pass --overwrite{instead} to replace them, or choose another output."
            )

    def write(self, corpora: Corpora, base: Manifest | None) -> Manifest:
        """Encode these files, and publish them after the shards of `base`."""
        listed = Listed(corpora, earlier=history.hashes_in(self.output.path, base))
        read = ReadDocuments(listed, ranges=True, work=self.runner.job)
        write = WriteShards(
            replace(self.output, base=base),
            self.tokenizer,
            weights={str(source.name): source.weight for source in self.named if source.weight},
            work=self.runner.job,
            **self.settings.given(Sharding),
        )
        size = sum(corpus.size for corpus in corpora.values())
        writers = 2 if FORMATS[self.settings.format].is_one_file else None  # train and val
        shard = partial(largest_shard, self.tokenizer, self.settings, corpora)
        self.runner.provide_disk(shard, writers)
        return self.runner.run(lambda pipeline: pipeline | read | write, "Encoding", size)

    def append_round(self, corpora: Corpora, base: Manifest | None) -> Manifest:
        try:
            ready = {name: sources.prepared(own, strict=not base) for name, own in corpora.items()}
            manifest = self.write(ready, base)
        finally:
            journal.finish(self.runner.folder, self.output.path)
        for used in ("steps", "runs"):  # or they would grow for as long as it watches
            storage.remove(storage.join(self.runner.folder, used))
        return manifest
