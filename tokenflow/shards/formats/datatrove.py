"""datatrove and nanotron: bare ids, where each document ends, and the tokenizer's name."""

from tokenflow.shards.formats.base import Contents, Format


def _metadata(shard: Contents) -> bytes:
    power = min((len(str(shard.tokens)) - 1) // 3, 4)
    readable = f"{shard.tokens / 1000**power:#.3g}".rstrip(".")
    unit = ("", "k", "M", "G", "T")[power]
    text = f"{shard.tokenizer_name}|{shard.ids.width}\n{shard.tokens}\n{readable} {unit}T"
    return text.encode(errors="surrogateescape")


FORMAT = Format(
    "{split}/{number:05}",  # its reader takes every shard under a folder, so each split has its own
    ".ds",
    beside={
        ".ds.index": lambda shard: shard.bounds[1:].astype("<u8").tobytes(),
        ".ds.metadata": _metadata,
    },
    names_tokenizer=True,
)
