"""One token for each byte. There is nothing to learn, so it needs no corpus."""

from dataclasses import replace
from typing import Any

from tokenflow.errors import UsageError
from tokenflow.settings.splitting import Splitting
from tokenflow.settings.training import END_OF_TEXT, Training
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

ENCODER = "merges"
START_OF_TEXT = "<|startoftext|>"


def tokenizer(**options: Any) -> Tokenizer:
    """The byte tokenizer. The options are `train`'s: bos_id, eos_id, special_tokens and so on."""
    return from_settings(Training.parse(options | {"algorithm": "byte"}))


def from_settings(settings: Training) -> Tokenizer:
    def marker(which: str, usual: str) -> str | None:
        wanted = settings.special_tokens or f"{which}_id" in settings.model_fields_set
        return getattr(settings, f"{which}_token") or (usual if wanted else None)

    bos, eos = marker("bos", START_OF_TEXT), marker("eos", END_OF_TEXT)
    markers = {text: id for text, id in [(bos, settings.bos_id), (eos, settings.eos_id)] if text}
    others = [text for text in settings.all_special_tokens if text not in markers]
    splitting = settings.only(Splitting)
    plain = Tokenizer(Vocabulary(BYTES), splitting, "byte", settings.encoder or ENCODER)
    result = plain.with_special_tokens(markers).with_special_tokens(others)
    if settings.vocab_size not in ((), (result.vocab_size,)):
        raise UsageError(f"This byte tokenizer has {result.vocab_size} ids. Leave out vocab_size.")
    return replace(result, bos_token=bos, eos_token=eos)
