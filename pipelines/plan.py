"""What `run` would make of a config, judged from some of each source. Nothing is written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from tokenflow import machine, sources, storage
from tokenflow.console import readable_size
from tokenflow.pipelines.encode import parse_job
from tokenflow.pipelines.run import sorted_out
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.pipelines.stretches import Seen, Stretch, Tally, read_all, read_some, size_of
from tokenflow.pipelines.train import find_text, learn
from tokenflow.ragged import Array
from tokenflow.report import sources as tables
from tokenflow.settings import EncodeSettings, Inputs, Reading, Running, Sharding, TrainSettings
from tokenflow.settings.config import Config
from tokenflow.shards import assemble, mixing, shuffle
from tokenflow.shards.accounts import SourceTotals, Totals, nothing_left, passes_in, settle_passes
from tokenflow.shards.layout import choose_ids
from tokenflow.shards.manifest import Account, IdLayout, Split
from tokenflow.sources import Corpus, Text
from tokenflow.sources.part import Ledger
from tokenflow.sources.probe import Stopwatch
from tokenflow.sources.sampling import sample
from tokenflow.tokenizer import Tokenizer, as_tokenizer, configured
from tokenflow.training.checks import checked, needs
from tokenflow.transforms.encode import framed
from tokenflow.transforms.job import Job
from tokenflow.transforms.read import Receipt
from tokenflow.transforms.shipped import Shipped, ship

READ_BYTES = 512_000_000  # of one source; of several, twice as much in all
LEARNED_BYTES = 32_000_000  # by the tokenizer that stands in
_INDEX_BYTES = 56  # for each document, in a shard's index and offsets
_COPY_SECONDS = 15e-9  # to shuffle, pack or cut one token


@dataclass(frozen=True)
class Plan:
    sources: Sequence[Account]  # as the manifest would have them
    cpu_seconds: float
    workers: int
    output_bytes: int
    peak_bytes: int  # with the work folder
    notes: Sequence[str]

    def __str__(self) -> str:
        time = f"{_duration(self.cpu_seconds / self.workers)} with {self.workers} of these cores"
        disk = f"{readable_size(self.output_bytes)} of shards, and up to"
        costs = f"Time: about {time}.\nDisk: {disk} {readable_size(self.peak_bytes)} while it runs."
        parts = tables.as_text(tables.of_accounts(self.sources)), costs, "\n".join(self.notes)
        return "\n\n".join(filter(None, parts))

    def as_dict(self) -> dict[str, Any]:
        left_out = {"reading", "noted", "bad_records"}
        return vars(self) | {"sources": [own.model_dump(exclude=left_out) for own in self.sources]}


def plan(config: Config, path: str) -> Plan:
    config = sorted_out(config, path)
    training = None if config.tokenizer else checked(TrainSettings.parse(config.train))
    settings, named, kinds = parse_job(config.encode_inputs, config.encode)
    limits = settings.model_dump(include={"workers", "max_memory", "processes"})
    with running_job(Running(**(limits if settings.is_local else {}), quiet=True), None) as runner:
        planner = _Planner(runner, storage.absolute(config.output) if config.output else None)
        corpora = [planner.find(source) for source in named]
        if training:
            is_same = config.train_inputs == config.encode_inputs and not training.weights
            is_same &= not needs(training).by_source
            is_same &= training.given(Inputs) == settings.given(Inputs)
            learned = corpora if is_same else planner.find_all(config.train_inputs, training)
            tokenizer = planner.stand_in(learned, training)
        else:
            tokenizer = as_tokenizer(str(config.tokenizer))
        tokenizer = configured(tokenizer, settings)
        ids = choose_ids(tokenizer, settings, kinds)
        return planner.encoding(named, corpora, tokenizer, ids, settings)


class _Planner:
    def __init__(self, runner: Runner, output: str | None) -> None:
        self.runner, self.job, self.output = runner, runner.job, output
        self.seconds = 0.0
        self.notes: list[str] = []

    def find(self, source: mixing.Source) -> Corpus:
        corpus = sources.find(source.inputs, source.reading, self.runner.folder, self.output)
        return replace(corpus, name=source.name, share=source.weight)

    def find_all(self, inputs: Any, settings: TrainSettings) -> list[Corpus]:
        return find_text(inputs, settings, self.runner.folder, self.output)

    def stand_in(self, corpora: Sequence[Corpus], settings: TrainSettings) -> Tokenizer:
        """Trained as the real one will be, on a sample."""
        data, seen = needs(settings).data, Seen()
        sizes = [0 if data == "nothing" else corpus.text_bytes() for corpus in corpora]
        room = LEARNED_BYTES // (4 if data == "text" else 1)  # phrases are slow to learn
        shares = [corpus.share or size for corpus, size in zip(corpora, sizes, strict=True)]
        shares = [1] * len(corpora) if needs(settings).by_source else shares
        samples, watch = [], Stopwatch()
        for corpus, size, share in zip(corpora, sizes, shares, strict=True):
            wanted = size if sum(sizes) <= room else room * share / sum(shares)
            texts = self._texts(corpus, _allowance(corpus, corpora), wanted / max(1, size), seen)
            staged = sources.find(Text(*texts), Reading(), self.runner.folder)
            samples.append(replace(corpus, reading=staged.reading, files=staged.files))
        if (scale := sum(sizes) / room) > 1:
            settings = settings.model_copy(update={"freq_cutoff": 1})  # it is meant for all text
            self.notes.append(
                f"The tokens are those of a tokenizer trained on {readable_size(room)}."
            )
        with watch.running():
            trained = learn(self.runner, samples, samples, settings, None)
        self.seconds += watch.seconds * sqrt(max(1, scale))  # distinct chunks grow so
        return trained.tokenizers[0]

    def _texts(self, corpus: Corpus, allowance: float, fraction: float, seen: Seen) -> list[bytes]:
        """About this fraction of a corpus's text, and never nothing of one that has some."""
        if not fraction:
            return []
        texts: list[bytes] = []
        size, watch = size_of(corpus), Stopwatch()
        of_read = fraction * max(1, size / allowance)

        def take(stretch: Stretch) -> None:
            for batch in stretch.read(Receipt(), self.job, passages=True):
                own = batch.texts if of_read >= 1 else sample(batch.texts, of_read, True)[1]
                texts.extend((own if texts or len(own) else batch.texts[:1]).to_bytes())

        with watch.running():
            if size > allowance:
                read_some(corpus, allowance, seen, take)
            else:
                for stretch in (own for task in read_all(corpus, seen) for own in task):
                    take(stretch)
        self.seconds += 2 * watch.seconds * max(1, size / allowance)  # counting costs as much again
        return texts

    def encoding(
        self,
        named: Sequence[mixing.Source],
        corpora: Sequence[Corpus],
        tokenizer: Tokenizer,
        ids: IdLayout,
        settings: EncodeSettings,
    ) -> Plan:
        sharding = settings.only(Sharding)
        alone = replace(self.job, threads=1)  # so that all the work is timed
        encoder, seen = _Encoder(ship(tokenizer, alone), ids, sharding, alone), Seen()
        totals: dict[str | None, SourceTotals] = {}
        lengths: dict[str | None, list[Array]] = {}  # of each task, if the source was read whole
        for source, corpus in zip(named, corpora, strict=True):
            allowance, watch = _allowance(corpus, corpora), Stopwatch()
            with watch.running():
                if (size := size_of(corpus)) <= allowance:
                    tally, lengths[source.name] = encoder.whole(corpus, seen)
                else:
                    tally = encoder.some(corpus, allowance, seen)
                    self.notes.append(_note(corpus, allowance / size))
            self.seconds += watch.seconds * max(1, size / allowance)
            totals[source.name] = _totals(source, tally)
        encoded = _bytes(totals, ids)
        if not encoded:
            raise nothing_left(totals.values())
        if is_mix := any(source.weight for source in named):
            _mix(totals, lengths, sharding.token_budget)
        everyone, output = totals.values(), _bytes(totals, ids)
        tokens = sum(own.tokens.total() for own in everyone)
        copies = _copies(sharding, tokens, is_mix)
        return Plan(
            [_account(own, totals) for own in everyone],
            self.seconds + copies * tokens * _COPY_SECONDS,
            self._workers(corpora, settings),
            output,
            encoded + copies * output,
            self.notes,
        )

    def _workers(self, corpora: Sequence[Corpus], settings: Running) -> int:
        """Elsewhere, a machine is taken to have as many cores as this one."""
        if settings.is_local:
            return self.runner.at_once(sum(corpus.size for corpus in corpora))
        return (settings.workers or machine.cores()) * (settings.jobs or 1)


@dataclass(frozen=True)
class _Encoder:
    tokenizer: Shipped[Tokenizer]
    ids: IdLayout
    sharding: Sharding
    job: Job

    def encode(self, stretch: Stretch) -> list[Array]:
        """Returns the lengths of the training documents."""
        lengths = []
        readable: Any = stretch
        for batch in framed(readable, self.tokenizer, self.ids, self.sharding, Receipt(), self.job):
            own = batch.tokens.lengths.reshape(-1, 1 + batch.pairs).sum(axis=1)
            stretch.tally["documents", batch.split] += len(own)
            stretch.tally["tokens", batch.split] += int(own.sum())
            lengths += [own] * (batch.split == "train")
        return lengths

    def whole(self, corpus: Corpus, seen: Seen) -> tuple[Tally, list[Array]]:
        tally: Tally = Counter()
        lengths = []
        for task in read_all(corpus, seen):
            found = [own for stretch in task for own in self.encode(stretch)]
            lengths += [np.concatenate(found)] if found else []
            tally = sum((stretch.marks[-1][1] for stretch in task), tally)
        return tally, lengths

    def some(self, corpus: Corpus, allowance: float, seen: Seen) -> Tally:
        """A sample holds few validation documents, so it is better to go by their fraction."""
        tally = read_some(corpus, allowance, seen, self.encode)
        for unit in "documents", "tokens":
            both = tally[unit, "train"] + tally[unit, "val"]
            tally[unit, "val"] = round(both * self.sharding.val_fraction)
            tally[unit, "train"] = both - tally[unit, "val"]
        return tally


def _allowance(corpus: Corpus, corpora: Sequence[Corpus]) -> float:
    """Chats are slow to encode; and a copy shows only if its original is read too."""
    usual = READ_BYTES * max(min(1, 2 / len(corpora)), 1 / 16)
    return usual / 16 if corpus.reading.chat else usual * 4 if corpus.reading.dedup else usual


def _note(corpus: Corpus, fraction: float) -> str:
    copies = " Copies were looked for only in that, so there may be more." * corpus.reading.dedup
    name = f"source {corpus.name}" if corpus.name else "the input"
    return f"The figures for {name} come from {100 * fraction:.2g}% of it.{copies}"


def _totals(source: mixing.Source, tally: Tally) -> SourceTotals:
    documents, tokens, skipped = (
        Counter({key[1]: n for key, n in (+tally).items() if key[:1] == (kind,)})
        for kind in ("documents", "tokens", "skipped")
    )
    records = documents.total() + skipped.total()
    ledger = Ledger(records, documents.total(), tally["text_bytes"], skipped)
    return SourceTotals(source, ledger, documents, tokens)


def _mix(totals: Totals, lengths: dict[str | None, list[Array]], budget: int | None) -> None:
    settle_passes(totals, budget)
    fractions = passes_in(totals, "val")
    for name, own in totals.items():
        passes: dict[Split, float] = {"train": own.passes, "val": fractions.get(name, 0)}
        for split in list(own.documents):
            found = own.documents[split], own.tokens[split]
            own.take(split, *(round(passes[split] * number) for number in found))
        if name in lengths:
            own.take(
                "train",
                *map(sum, zip(*(_taken(t, own.passes) for t in lengths[name]), strict=True)),
            )


def _taken(lengths: Array, passes: float) -> tuple[int, int]:
    """The documents and the tokens that a mix takes of one task."""
    copies, head = mixing.share(passes, tokens := int(lengths.sum()))
    first = lengths[lengths.cumsum() <= head]
    return copies * len(lengths) + len(first), copies * tokens + int(first.sum())


def _account(own: SourceTotals, totals: Totals) -> Account:
    everyone = totals.values()
    return own.account(everyone, None).model_copy(update={"splits": own.portions(everyone)})


def _bytes(totals: Totals, ids: IdLayout) -> int:
    return sum(
        own.tokens.total() * (ids.width + ids.masks)
        + (own.documents.total() + own.gained.total()) * _INDEX_BYTES
        for own in totals.values()
    )


def _copies(sharding: Sharding, tokens: int, is_mix: bool) -> int:
    """How often the tokens are written again after they are encoded."""
    rounds = shuffle.rounds_for(tokens) if is_mix or sharding.shuffle is not None else 0
    return rounds + (sharding.packing == "best-fit") + (not assemble.copies_nothing(sharding))


def _duration(seconds: float) -> str:
    for unit, scale in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.0f} {unit}"
    return f"{max(2, seconds):.0f} seconds"
