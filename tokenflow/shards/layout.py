"""Settling the width and the markers, and refusing what a format cannot hold, before any work."""

import os
from collections.abc import Collection
from typing import Any

from tokenflow import storage
from tokenflow.errors import UsageError
from tokenflow.interchange import hub
from tokenflow.settings import EncodeSettings, Sharding
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.manifest import IdLayout, Kind
from tokenflow.sources import Corpora
from tokenflow.tokenizer import Tokenizer

SHARD_TOKENS = 10**8  # in a native shard, where pieces cannot serve as they are
_LONGEST_ROW = 1 << 25  # a worker holds it in memory


TEXT: tuple[Kind] = ("text",)
_OF_CHATS = ("chat_template", "train_on", "max_length", "too_long", "chat_date")
_NOUNS = {"text": "plain text", "chats": "chats with their masks", "pairs": "preference pairs"}


def choose_ids(
    tokenizer: Tokenizer, sharding: Sharding, kinds: Collection[Kind] = TEXT
) -> IdLayout:
    """For an output with these kinds of documents. Only plain text gets markers."""
    check_format(sharding)
    _check_kinds(sharding, kinds)
    before = after = pad = None
    if "text" in kinds and (sharding.bos or sharding.bos_token):
        remedy = "Name one with --bos-token."
        before = _marker(tokenizer, sharding.bos_token, tokenizer.bos_id, "start", remedy)
    if "text" in kinds and sharding.eos:
        remedy = "Name one with --eos-token, or pass --no-eos."
        after = _marker(tokenizer, sharding.eos_token, tokenizer.eos_id, "end", remedy)
    if sharding.sequence_length:
        own = tokenizer.eos_id if after is None else after
        pad = _marker(tokenizer, sharding.pad_token, own, "end", "Name a --pad-token.")
    if FORMATS[sharding.format].marks_starts:
        before, after = after if before is None else before, None
    return IdLayout(
        dtype=_dtype(tokenizer.vocab_size, sharding),
        vocab_size=tokenizer.vocab_size,
        before=before,
        after=after,
        pad=pad,
        masks="chats" in kinds or "pairs" in kinds,
        pairs="pairs" in kinds,
    )


def settled(settings: EncodeSettings, kinds: Collection[Kind]) -> EncodeSettings:
    """For a command's sources, which must have a use for each setting."""
    idle = {"chats": _OF_CHATS, "text": ("bos", "bos_token", "eos_token")}
    for name in (name for kind, names in idle.items() if kind not in kinds for name in names):
        if getattr(settings, name) != EncodeSettings.model_fields[name].default:
            why = "is for conversations. Add --chat."
            if name not in _OF_CHATS:
                why = "is for plain text. A chat has the markers that its template writes."
            raise UsageError(f"--{name.replace('_', '-')} {why}")
    return settings.for_chats() if "chats" in kinds else settings


def kinds_in(ids: IdLayout) -> set[Kind]:
    """The kinds of documents for which `choose_ids` gives these."""
    if not ids.masks:
        return {"text"}
    if ids.before is not None or ids.after is not None:
        return {"text", "chats"}
    return {"pairs" if ids.pairs else "chats"}


def name_for_readers(tokenizer: Tokenizer | storage.Location) -> str | None:
    """What `AutoTokenizer.from_pretrained` would take for it: a model's name, or a folder."""
    if not isinstance(tokenizer, str | os.PathLike):
        return None
    name = str(tokenizer).removeprefix("hf://")
    if name == str(tokenizer) and storage.exists(location := storage.absolute(tokenizer)):
        folder = location.removesuffix("/tokenizer.json")
        is_whole = storage.exists(storage.join(folder, "tokenizer.json"))
        return folder if is_whole and "|" not in folder else None  # a bar ends datatrove's field
    return name if hub.is_name(name) and name != "byte" and "@" not in name else None


def _marker(tokenizer: Tokenizer, name: str | None, own: int | None, kind: str, remedy: str) -> int:
    if name is not None:
        return tokenizer.token_id(name)
    if own is None:
        raise UsageError(f"The tokenizer has no {kind} marker. {remedy}")
    return own


def _dtype(vocab_size: int, sharding: Sharding) -> Any:
    format = FORMATS[sharding.format]
    too_large = f"The tokenizer's largest id, {vocab_size - 1:,}, does not fit in uint16"
    if sharding.dtype == "uint16" and vocab_size > 2**16:
        raise UsageError(f"{too_large}. Leave out --dtype.")
    if sharding.dtype == "uint16" or (
        sharding.dtype == "auto" and vocab_size <= format.narrow_limit
    ):
        return "uint16"
    if format.wide_dtype:
        return format.wide_dtype
    if sharding.dtype == "uint32":
        raise UsageError(f"{sharding.format} reads only uint16. Leave out --dtype.")
    raise UsageError(f"{too_large}, and {sharding.format} reads no other. Use another --format.")


def check_together(kinds: Collection[Kind]) -> None:
    if "pairs" in kinds and len(kinds) > 1:
        raise UsageError(
            "Preference pairs cannot share an output with other rows. Keep them apart."
        )


def _check_kinds(sharding: Sharding, kinds: Collection[Kind]) -> None:
    for kind in sorted(set(kinds) - set(FORMATS[sharding.format].holds)):
        able = ", ".join(name for name, format in FORMATS.items() if kind in format.holds)
        raise UsageError(f"{sharding.format} cannot hold {_NOUNS[kind]}. Use one of: {able}.")
    check_together(kinds)
    if "pairs" in kinds and sharding.sequence_length:
        raise UsageError("Preference pairs are not packed. Leave out --sequence-length.")
    if "chats" in kinds and sharding.sequence_length and sharding.packing != "best-fit":
        raise UsageError("Laying chats end to end would cut them. Use --packing best-fit.")


def check_format(sharding: Sharding) -> None:
    name, format = sharding.format, FORMATS[sharding.format]
    if sharding.sequence_length and not format.reads_rows:
        raise UsageError(f"{name} cuts its own sequences. Leave out --sequence-length.")
    if (sharding.sequence_length or 0) > _LONGEST_ROW:
        raise UsageError(f"A row holds at most {_LONGEST_ROW:,} tokens. Lower --sequence-length.")
    if sharding.shard_tokens and format.is_one_file:
        raise UsageError(f"{name} reads one file for each split. Leave out --shard-tokens.")
    size, least = shard_sizes(sharding)
    if size and size + least - 1 > format.max_shard_tokens:
        raise UsageError(
            f"A shard for {name} holds at most {format.max_shard_tokens:,} tokens, "
            "a short last one that joins it included. Lower --shard-tokens."
        )


def largest_shard(tokenizer: Tokenizer, sharding: Sharding, corpora: Corpora) -> int:
    """About how many bytes it will have, at most."""
    tokens = shard_sizes(sharding)[0] or 10**9  # a piece, of the largest tasks
    if FORMATS[sharding.format].is_one_file:
        text = sum(corpus.text_bytes() for corpus in corpora.values())
        bytes_per_token = 2 if tokenizer.vocab_size > 4096 else 1
        tokens = sharding.token_budget or text // bytes_per_token
    return tokens * (2 if _dtype(tokenizer.vocab_size, sharding) == "uint16" else 4)


def shard_sizes(sharding: Sharding) -> tuple[int | None, int]:
    """The tokens in a shard (None for a shard to each piece), and the fewest in the last one."""
    format = FORMATS[sharding.format]
    size = sharding.shard_tokens or format.shard_tokens
    if size is None and (sharding.sequence_length or sharding.min_shard_tokens):
        size = SHARD_TOKENS
    if size is None:
        return None, 1
    least = sharding.min_shard_tokens or min(format.min_shard_tokens, size)
    row = sharding.sequence_length or 1
    return max(max(size, least) // row, 1) * row, least
