"""Learning more merges for an existing tokenizer, whose ids and merges all stay."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tokenflow.algorithms.base import Context
from tokenflow.algorithms.bpe import next_batch
from tokenflow.algorithms.merging import Merging
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import check_alike
from tokenflow.errors import UsageError
from tokenflow.interchange.ranks import NoPattern
from tokenflow.settings import TrainSettings
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.alphabet import spell


def prepared(settings: TrainSettings) -> TrainSettings:
    """With `extend` loaded and checked, and its splitting in force."""
    if (base := settings.extend) is None:
        return settings
    if not isinstance(base, Tokenizer):
        base = _load(base)
    if base.encoder != "merges":
        raise UsageError(f"Only byte-level BPE can be extended, and {settings.extend} is not.")
    splitting = base.splitting.model_dump()
    given = settings.model_dump(include=settings.model_fields_set & set(splitting))
    if name := next((name for name in given if given[name] != splitting[name]), None):
        raise UsageError(
            f"The tokenizer to extend has the {name} {splitting[name]!r}. Leave out --{name}."
        )
    # The default end marker is for new tokenizers: this one has its own.
    special = settings.special_tokens if "special_tokens" in settings.model_fields_set else ()
    base = base.with_tokens(settings.add_tokens)
    settled = {"extend": base, "add_tokens": (), "special_tokens": special}
    settings = settings.model_copy(update=splitting | settled)
    if min(settings.vocab_size) < (least := base.vocab_size + len(_new_special(settings))):
        raise UsageError(
            f"vocab_size {min(settings.vocab_size)} is too small: it is the total, and the "
            f"tokenizer to extend needs {least} ids before any is learned."
        )
    return settings


def extend(counts: ChunkCounts, settings: TrainSettings, context: Context) -> list[Tokenizer]:
    """One for each size. The settings must have been prepared."""
    base, special = settings.extend, _new_special(settings)
    check_alike({"the tokenizer to extend": base.splitting, "the counts": counts.splitting})
    markers = settings.model_dump(include={"bos_token", "eos_token"}, exclude_none=True)
    context.begin(
        "Training", sum(size - base.vocab_size for size in settings.vocab_size), " tokens"
    )
    tokenizers = []
    for size in settings.vocab_size:
        vocabulary = _learn(base, counts, size - len(special), settings, context)
        tokenizer = replace(base, vocabulary=vocabulary, encoder=settings.encoder or base.encoder)
        tokenizers.append(replace(tokenizer.with_special_tokens(special), **markers))
    return tokenizers


def _load(location: object) -> Tokenizer:
    try:
        return Tokenizer.load(location)
    except NoPattern:
        # Here --special-token means a new token, so it cannot also describe the old ones.
        raise UsageError(
            f"{location} is a rank file, which names no split pattern or special tokens. Extend "
            "what `tokenflow export --to hf` makes of it with --pattern and --special-token."
        ) from None


def _new_special(settings: TrainSettings) -> list[str]:
    return [t for t in settings.all_special_tokens if t not in settings.extend.special_tokens]


def _learn(
    base: Tokenizer, counts: ChunkCounts, size: int, settings: TrainSettings, context: Context
) -> Vocabulary:
    """New merges rank after all the old, so they start from what the old make of each chunk."""
    old = base.vocabulary
    unsplit = Tokenizer(old, Splitting(pattern="none"))
    words = unsplit.encode_batch(counts.chunks, noted=Counter())
    merging = Merging(words, counts.counts, old.spellings.lengths, settings.max_token_length)
    del words
    tokens = [*old.tokens, *[b""] * (old.size - len(old.tokens))]
    cut_out = {token.id for token in old.added if not token.special}
    names = {*(token.text for token in old.added), *settings.all_special_tokens}
    taken = {*tokens, *(name.encode() for name in names)}

    def is_new(left: int, right: int) -> bool:
        """Whether encoding could reach the pair's token, and every format tell it from the rest."""
        token = tokens[left] + tokens[right]
        return not (cut_out & {left, right} or token in taken or spell(token) in names)

    merges = old.merges.tolist()
    for left, right, merged in continued(merging, size, is_new, settings, context):
        merges.append([left, right, merged])
        tokens.append(tokens[left] + tokens[right])
    return replace(old, tokens=tuple(tokens), merges=np.array(merges))


def continued(
    merging: Merging,
    size: int,
    is_new: Callable[[int, int], bool],
    settings: TrainSettings,
    context: Context,
) -> Iterator[list[int]]:
    """The left, right and merged ids of each next merge that `is_new` allows, up to `size` ids."""
    while merging.tokens < size and len(batch := next_batch(merging, size, settings)):
        batch = batch[[is_new(*pair) for pair in merging.sides(batch).tolist()]]
        yield from merging.merge(batch).tolist()
        context.advance(len(batch))
