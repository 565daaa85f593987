"""Making a trained vocabulary smaller, without its corpus."""

from dataclasses import replace

from tokenflow.errors import UsageError
from tokenflow.vocabulary.tokens import BYTES, Vocabulary

# These number their tokens by what they save, or in the order learned.
_RANKED = ("distilled", "superword", "bpe")


def shrunk(vocabulary: Vocabulary, algorithm: str, size: int) -> Vocabulary:
    """Drop the last learned tokens, and move the added ones down to follow those that stay."""
    if algorithm not in _RANKED or vocabulary.tokens[:256] != BYTES:
        raise UsageError(
            f"Only what tokenflow trained as {', '.join(_RANKED)} can shrink. Train a smaller one."
        )
    learned, added = len(vocabulary.tokens), sorted(token.id for token in vocabulary.added)
    moved = [id for id in added if id >= learned]
    last_fixed = max([255, *vocabulary.stop_list, *(id for id in added if id < learned)])
    least, most = last_fixed + 1 + len(moved), learned + len(moved)
    if not least <= size <= most:
        raise UsageError(f"This tokenizer can shrink to between {least:,} and {most:,} tokens.")
    kept = size - len(moved)
    ids = dict(zip(moved, range(kept, size), strict=True))
    return replace(
        vocabulary,
        tokens=vocabulary.tokens[:kept],
        merges=vocabulary.merges[vocabulary.merges[:, 2] < kept],
        whole=tuple(id for id in vocabulary.whole if id < kept),
        added=tuple(replace(token, id=ids.get(token.id, token.id)) for token in vocabulary.added),
    )
