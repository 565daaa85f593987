"""What a job would read, make and cost, judged from a sample. Nothing is written."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tokenflow import sources, storage
from tokenflow.algorithms.base import MERGING_MEMORY
from tokenflow.console import plural, printable, readable_size
from tokenflow.counts import ChunkCounts, saved
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.counts.histogram import CountHistogram
from tokenflow.errors import DataError
from tokenflow.pipelines.count import find
from tokenflow.ragged import Ragged
from tokenflow.settings import CountSettings, EncodeSettings, Splitting, TrainSettings
from tokenflow.settings.sharding import Limits
from tokenflow.shards import mixing
from tokenflow.shards.layout import choose_ids
from tokenflow.sources.probe import Growth, Probe, Stopwatch
from tokenflow.tokenizer import Tokenizer, as_tokenizer, configured
from tokenflow.training.checks import checked, needs
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.job import LIBRARY_MEMORY

_FILES_LISTED = 10
_NOT_APPLIED = "not in these figures; see `tokenflow plan`"
_INDEX_BYTES = 16  # about what a shard's offsets and index take for a document


class Estimate:
    """Rows of a name and a value. Each method adds those of one stage of the job."""

    def __init__(self, output: str | None) -> None:
        self.output = None if output is None else storage.absolute(output)  # never an input
        self.rows: list[tuple[str, str]] = []

    def __str__(self) -> str:
        return "\n".join(f"{name:17}{printable(value)}" for name, value in self.rows)

    def count(self, inputs: Any, settings: CountSettings) -> Tokenizer | None:
        """For training, it returns a tokenizer that stands in for the one to be trained."""
        if isinstance(settings, TrainSettings):
            checked(settings)
        with self._reading(inputs, settings) as (sample, corpora):
            paths = [path for corpus in corpora for path in corpus.counts]
            known = [_costs_of_saved(path, settings.freq_cutoff) for path in paths]
        splitting, (first, second) = settings.only(Splitting), sample.halves()
        builder, counting = CountsBuilder(), Stopwatch()
        _count(builder, first, splitting)
        half = builder.to_counts(splitting)
        with counting.running():
            _count(builder, second, splitting)
        whole = builder.to_counts(splitting)
        share = len(first.flat) / max(1, len(sample.texts.flat))
        growth = Growth.fit(len(half), len(whole), share, sample.scale)
        cutoff = settings.freq_cutoff
        kept = growth.left_by(cutoff) if sample.scale != 1 else len(whole.cut(cutoff))
        length = len(whole.chunks.flat) / max(1, len(whole))
        chunks = kept + sum(number for number, _ in known)
        size = kept * length + sum(size for _, size in known)
        if settings.max_chunks and chunks > settings.max_chunks:
            chunks, size = settings.max_chunks, size * settings.max_chunks / chunks
        self.rows.append(("Distinct chunks", f"{_about(chunks)} after the cutoff"))
        memory = LIBRARY_MEMORY + MERGING_MEMORY[0] * chunks + MERGING_MEMORY[1] * size
        self.rows.append(("Training memory", f"{readable_size(memory)} on one machine, for bpe"))
        self._add_time("Counting", sample, counting.seconds, second)
        if not isinstance(settings, TrainSettings) or not len(whole):
            return None
        return self._train(whole if sample.scale == 1 or not len(half) else half, settings, size)

    def encode(self, inputs: Any, given: Tokenizer | str, settings: EncodeSettings) -> None:
        tokenizer = configured(as_tokenizer(given), settings)
        settings = settings.for_chats() if settings.chat else settings
        ids = choose_ids(tokenizer, settings, ["chats" if settings.chat else "text"])
        with self._reading(inputs, settings.only(CountSettings)) as (sample, _):
            first, second = sample.halves()
        encoding = Stopwatch()
        tokens = len(tokenizer.encode_batch(first, noted=Counter()).flat)
        with encoding.running():
            unseen = len(tokenizer.encode_batch(second, noted=Counter()).flat)
        if sample.scale == 1:
            tokens += unseen
        else:  # a stand-in has learned the first half
            tokens = round(unseen * sample.text_bytes / len(second.flat))
        documents = len(sample.texts) * sample.scale
        tokens += round(documents * sum(marker is not None for marker in (ids.before, ids.after)))
        note = ""
        named = mixing.parse_sources(inputs, settings)
        if settings.given(Limits) or any(source.limits for source in named):
            self.rows.append(("Token limits", _NOT_APPLIED))
        if any(source.weight for source in named):
            tokens = settings.token_budget or tokens
            note = "" if settings.token_budget else " at most, once mixed"
        if settings.chat:
            note += ", and more for the chat template"
        size = readable_size(tokens * ids.width + documents * _INDEX_BYTES)
        self.rows += [("Tokens", _about(tokens) + note), ("Output size", f"{size}, as {ids.dtype}")]
        self._add_time("Encoding", sample, encoding.seconds, second)

    @contextmanager
    def _reading(
        self, inputs: Any, settings: CountSettings
    ) -> Iterator[tuple[Probe, Sequence[sources.Corpus]]]:
        with tempfile.TemporaryDirectory(prefix="tokenflow-") as work_folder:
            corpora = find(inputs, settings, work_folder, self.output)
            sample = Probe.of(corpora)
            files = [file for corpus in corpora for file in corpus.files]
            counts = [str(path) for corpus in corpora for path in corpus.counts]
            if not (len(sample.texts) or counts):
                raise DataError(sources.NO_TEXT)
            names = [f"{file.name} ({readable_size(file.size)})" for file in files]
            names += [f"{path} (counts)" for path in counts]
            if len(names) > _FILES_LISTED:
                names[_FILES_LISTED - 2 : -1] = [f"... {len(names) - _FILES_LISTED + 1:,} more"]
            size = readable_size(sum(file.size for file in files))
            rows = [("Files", f"{plural(len(files), 'file')} of text, {size}")]
            rows += [("", name) for name in names]
            if rows != self.rows[: len(rows)]:
                documents = _about(len(sample.texts) * sample.scale)
                text = f"{readable_size(sample.text_bytes)} in {documents} documents"
                judged = f"{readable_size(len(sample.texts.flat))} of it"
                self.rows += [*rows, ("Text", text), ("Estimated from", judged)]
                if any(corpus.reading.dedup for corpus in corpora):
                    self.rows.append(("Dedup", _NOT_APPLIED))
            yield sample, corpora

    def _train(self, counts: ChunkCounts, settings: TrainSettings, chunk_bytes: float) -> Tokenizer:
        if needs(settings).data == "nothing":
            return train_tokenizers(None, settings)[0]
        own = {"special_tokens", "bos_token", "eos_token", "max_token_length"}
        plain = TrainSettings.parse(
            {"vocab_size": max(settings.vocab_size)}
            | {name: getattr(settings, name) for name in own}
        )
        training = Stopwatch()
        train_tokenizers(counts.take(range(min(100, len(counts)))), plain)  # to load the kernels
        with training.running():
            [tokenizer] = train_tokenizers(counts, plain)
        seconds = training.seconds * chunk_bytes / len(counts.chunks.flat)
        self.rows.append(("Training", f"{_cpu_time(seconds)}, for bpe"))
        return tokenizer

    def _add_time(self, stage: str, sample: Probe, seconds: float, timed: Ragged) -> None:
        if len(timed):
            seconds *= sample.text_bytes / len(timed.flat)
            self.rows.append((stage, _cpu_time(sample.read_seconds + seconds)))


def _count(builder: CountsBuilder, texts: Ragged, splitting: Splitting) -> None:
    for chunks, counts in weighted_chunks([texts], splitting):
        builder.add(chunks, counts)


def _costs_of_saved(path: str, cutoff: int) -> tuple[float, float]:
    """The chunks that a cutoff leaves in a file of counts, and their bytes."""
    if not (blocks := saved.contents(path).blocks) or not blocks[0].size:
        return 0, 0
    # The rows are in the order of their hashes, so the first are as good a sample as any.
    histogram = CountHistogram.of(CountsBuilder.of([blocks[0].read()]).to_counts(Splitting()))
    scale = sum(block.size for block in blocks) / blocks[0].size
    return scale * histogram.chunks_kept(cutoff), scale * histogram.bytes_kept(cutoff)


def _about(number: float) -> str:
    for name, scale in (("trillion", 1e12), ("billion", 1e9), ("million", 1e6)):
        if number >= scale:
            return f"{number / scale:.1f} {name}"
    return f"{round(number):,}"


def _cpu_time(seconds: float) -> str:
    return f"{seconds / 3600:,.2f} CPU-hours" if seconds >= 360 else f"{seconds:.1f} CPU-seconds"
