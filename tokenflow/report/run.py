"""The report that a run leaves. It encodes no text again, and its cost has a bound."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tokenflow import storage
from tokenflow.counts.histogram import CountHistogram
from tokenflow.ragged import Array
from tokenflow.report import masks, sources
from tokenflow.report.excerpts import excerpt
from tokenflow.report.figures import of_usage
from tokenflow.report.page import save_report
from tokenflow.report.tokens import title
from tokenflow.report.usage import Usage, length_bins
from tokenflow.shards import summary
from tokenflow.shards.reader import Shards, open_shards
from tokenflow.storage.arrow import to_numpy
from tokenflow.tokenizer import Tokenizer

WINDOWS, WINDOW_TOKENS = 128, 1 << 17  # the most that is read, spread evenly
INDEXES = 32  # the most shards whose documents' lengths are read
SAMPLES, MARKED_TOKENS = 5, 8192


def write_report(
    location: storage.Location, folder: storage.Location, histogram: CountHistogram | None = None
) -> None:
    """Report on the shards in `folder`."""
    shards = open_shards(folder)
    manifest = shards.manifest
    if not len(shards) and manifest.documents:
        shards = open_shards(folder, "val")
    if not len(shards):
        return
    tokenizer = shards.tokenizer
    markers = [id for id in (manifest.ids.before, manifest.ids.after) if id is not None]
    if manifest.has_masks:
        markers = []  # a chat has none besides its template's, so all tokens count
    usage = Usage(
        _frequencies(shards, tokenizer.vocab_size), length_bins(_lengths(shards) - len(markers))
    )
    size = round(sum(source.text_bytes * source.passes for source in manifest.sources))
    tokens = sum(source.tokens for source in manifest.sources) - len(markers) * manifest.documents
    ratio = size / tokens if tokens else None
    own = {"tokens": tokens, "bytes_per_token": ratio, **of_usage(tokenizer, usage, ratio)}
    figures = {"documents": manifest.documents, "bytes": size, "tokenizers": [own]}
    name, samples = title(tokenizer), dict(_samples(shards, tokenizer))
    notes = _caveat(shards), sources.of_manifest(manifest), _trained(shards)
    save_report(location, figures, {name: tokenizer}, [usage], samples, histogram, *notes)


def _frequencies(shards: Shards, vocab_size: int) -> Array:
    """Without markers and padding."""
    frequencies, ids = np.zeros(vocab_size, np.int64), shards.manifest.ids
    windows = min(WINDOWS, -(-shards.tokens // WINDOW_TOKENS))
    for start, stop in pairwise(shards.tokens * n // windows for n in range(windows + 1)):
        window = shards.read(start, min(stop, start + WINDOW_TOKENS))
        frequencies += np.bincount(window, minlength=vocab_size)
        shards.release()
    frequencies[[id for id in (ids.before, ids.after, ids.pad) if id is not None]] = 0
    return frequencies


def _lengths(shards: Shards) -> Array:
    numbers = [number for number, shard in enumerate(shards.shards) if shard.documents]
    chosen = [numbers[place] for place in _spread(len(numbers), INDEXES)]
    return np.concatenate([to_numpy(shards.index_of(number)["length"]) for number in chosen])


def _samples(shards: Shards, tokenizer: Tokenizer) -> Iterator[tuple[str, bytes]]:
    for number in _spread(len(shards), SAMPLES):
        text = tokenizer.decode_bytes(shards[number][:2000], skip_special=True, ignore_unknown=True)
        yield f"Document {number:,}", excerpt(np.frombuffer(text, np.uint8))


def _trained(shards: Shards) -> masks.Trained | None:
    if not shards.manifest.has_masks:
        return None
    samples = {}
    for number in _spread(len(shards), SAMPLES):
        cut = f", the first {MARKED_TOKENS:,} tokens" * (len(shards[number]) > MARKED_TOKENS)
        stretches = masks.stretches(shards, number, MARKED_TOKENS)
        samples[f"Document {number:,}{cut}"] = [(masks.legible(s), s.trained) for s in stretches]
    return masks.Trained(summary.trained(shards.manifest), samples)


def _spread(count: int, most: int) -> list[int]:
    return sorted({count * (2 * n + 1) // (2 * most) for n in range(most)})


def _caveat(shards: Shards) -> str:
    sentences = []
    if len(shards) < shards.manifest.documents:
        sentences.append("Frequencies and lengths are those of the training split.")
    if shards.tokens > WINDOWS * WINDOW_TOKENS:
        sentences.append(
            f"Token frequencies come from an even sample, {WINDOWS * WINDOW_TOKENS:,} of "
            f"{shards.tokens:,} tokens, so some tokens that are never produced here do occur."
        )
    if sum(bool(shard.documents) for shard in shards.shards) > INDEXES:
        sentences.append(f"Document lengths come from {INDEXES} of {len(shards.shards):,} shards.")
    if any(source.passes != 1 for source in shards.manifest.sources):
        sentences.append("The size of the mixed text is an estimate.")
    return " ".join(sentences)
