"""From counts or text to tokenizers: the stop list, the algorithm, then the special tokens."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tokenflow.algorithms.base import Context
from tokenflow.algorithms.table import resolve
from tokenflow.console import log
from tokenflow.counts import ChunkCounts
from tokenflow.ragged import Ragged
from tokenflow.settings import TrainSettings
from tokenflow.tokenizer import Tokenizer, from_spec
from tokenflow.training import languages
from tokenflow.training.checks import checked, needs, refuse_counts
from tokenflow.training.extend import extend
from tokenflow.training.passages import passages_of
from tokenflow.training.stop_list import take_stop_list, with_shared_stop_list
from tokenflow.vocabulary.spec import TokenizerSpec

_NO_JOB = Context()


def train_tokenizers(
    data: ChunkCounts | Mapping[str, ChunkCounts] | Iterable[Ragged] | None,
    settings: TrainSettings,
    context: Context = _NO_JOB,
) -> list[Tokenizer]:
    """One for each size, in the order given.

    `data` is what `needs(settings)` asks for: None, counts that the cutoff has been applied to,
    such counts by source, or batches of the sampled documents as they were read.
    """
    settings = checked(settings)
    stop_list: list[bytes] = []
    material: Any = None
    if isinstance(data, Mapping) or needs(settings).by_source:
        material = data if isinstance(data, Mapping) else {"": data}
        languages.check(material, settings)
        if advice := languages.advice(material, settings):
            log.warning(advice)
    elif isinstance(data, ChunkCounts):
        refuse_counts(settings)
        if settings.extend is not None:
            return extend(data, settings, context)
        stop_list, material = take_stop_list(data, settings.stop_list_size)
    elif splitting := needs(settings).splitting:
        material = passages_of(data or (), splitting, settings.all_special_tokens, context)
    shared = settings.stop_list_shared_ids
    reserved = len(settings.all_special_tokens) + (0 if shared else len(stop_list))
    sizes = [size - reserved for size in settings.vocab_size]
    context.begin("Training", sum(size - 256 for size in sizes), " tokens")
    specs = resolve(settings.algorithm).train(material, sizes, settings, context)
    if shared:
        specs = [
            replace(spec, vocabulary=with_shared_stop_list(spec.vocabulary, stop_list, size))
            for spec, size in zip(specs, sizes, strict=True)
        ]
    elif stop_list:
        specs = [replace(s, vocabulary=s.vocabulary.with_stop_list(stop_list)) for s in specs]
    return [from_spec(_finished(spec, settings)) for spec in specs]


def _finished(spec: TokenizerSpec, settings: TrainSettings) -> TokenizerSpec:
    """With the encoder, the special tokens and the markers that the settings name."""
    missing = [text for text in settings.all_special_tokens if text not in spec.special_tokens]
    return replace(
        spec.with_special_tokens(missing),
        encoder=settings.encoder or spec.encoder,
        bos_token=settings.bos_token or spec.bos_token,
        eos_token=settings.eos_token or spec.eos_token,
    )
