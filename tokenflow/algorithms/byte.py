"""One token for each byte. There is nothing to learn, so it needs no corpus."""

from collections.abc import Sequence
from dataclasses import replace

from tokenflow.algorithms.base import Context, Needs
from tokenflow.console import log
from tokenflow.errors import UsageError
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.settings.training import END_OF_TEXT
from tokenflow.vocabulary.spec import START_OF_TEXT, TokenizerSpec, byte_spec

OPTIONS = ("bos_id", "eos_id")
ENCODER = "merges"
_MOST_UNUSED = 1000


def needs(settings: TrainSettings) -> Needs:
    return Needs("nothing", memory=(0, 0))


def train(
    nothing: None, sizes: Sequence[int], settings: TrainSettings, context: Context
) -> list[TokenizerSpec]:
    def marker(which: str, usual: str) -> str | None:
        wanted = settings.special_tokens or f"{which}_id" in settings.model_fields_set
        return getattr(settings, f"{which}_token") or (usual if wanted else None)

    bos, eos = marker("bos", START_OF_TEXT), marker("eos", END_OF_TEXT)
    spec = byte_spec(bos, eos, settings.bos_id, settings.eos_id)
    total = spec.vocab_size + len(set(settings.all_special_tokens) - {bos, eos})
    if settings.vocab_size not in ((), (total,)):
        raise UsageError(f"This byte tokenizer has {total} ids. Leave out vocab_size.")
    if (unused := spec.vocab_size - 256 - len({bos, eos} - {None})) > _MOST_UNUSED:
        log.warning(
            f"With these markers' ids, {unused:,} of the {total:,} ids stand for nothing. "
            "A model has an embedding for each. Lower --bos-id or --eos-id."
        )
    return [replace(spec, splitting=settings.only(Splitting))]
