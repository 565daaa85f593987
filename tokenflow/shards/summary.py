"""What to tell the user about a finished output."""

import shlex
from collections import Counter
from collections.abc import Iterator

from tokenflow.console import log, plural, readable_size
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.layout import shard_sizes
from tokenflow.shards.manifest import Manifest


def describe(manifest: Manifest, folder: str, seconds: float) -> str:
    size = sum(shard.data.size for shard in manifest.shards)
    shards = plural(len(manifest.shards), f"{manifest.format} shard")
    lines = [
        f"{plural(manifest.documents, 'document')} and {plural(manifest.tokens, 'token')} are in "
        f"{folder}: {shards}, {readable_size(size)} of {manifest.dtype}. It took {seconds:.1f} s."
    ]
    if not is_named(manifest):
        lines += _of_one_source(manifest)
    if manifest.ids.pairs:
        pairs = plural(manifest.documents // 2, "preference pair")
        lines.append(f"  Pairs: {pairs}, each a chosen document and then a rejected one")
    if padding := sum(shard.padding for shard in manifest.shards):
        lines.append(f"  Padding: {plural(padding, 'token')}, {padding / manifest.tokens:.2%}")
    if manifest.trained:
        split = "" if any(shard.split == "train" for shard in manifest.shards) else " --split val"
        command = f"tokenflow decode {shlex.quote(folder)}{split} --document 0 --show-mask"
        lines.append(f"  Trained: {trained(manifest)}. To see which: {command}")
    return "\n".join(lines)


def trained(manifest: Manifest) -> str:
    tokens, count = sum(source.tokens for source in manifest.sources), manifest.trained or 0
    return f"{count:,} of {plural(tokens, 'token')}, {count / tokens:.1%}"


def is_named(manifest: Manifest) -> bool:
    """Whether its sources have names, and so are better told of in tables."""
    return any(source.name for source in manifest.sources)


def _of_one_source(manifest: Manifest) -> Iterator[str]:
    [source], ids = manifest.sources, manifest.ids
    facts = [plural(source.records, "record"), f"{readable_size(source.text_bytes)} of text"]
    markers = (ids.before is not None) + (ids.after is not None)
    if tokens := source.tokens - markers * source.documents:
        facts.append(f"{source.text_bytes / tokens:.2f} bytes per token")
    facts += [f"{n:,} skipped as {why.replace('_', ' ')}" for why, n in source.skipped.items()]
    yield f"  Read: {', '.join(facts)}"
    if val := [shard for shard in manifest.shards if shard.split == "val"]:
        documents, tokens = sum(s.documents for s in val), sum(s.tokens for s in val)
        yield f"  Validation: {plural(documents, 'document')}, {plural(tokens, 'token')}"


def warn(manifest: Manifest) -> None:
    """Of an output that is whole, but that a trainer may not accept."""
    settings, splits = manifest.settings, Counter(shard.split for shard in manifest.shards)
    if not splits["train"]:
        log.warning("No document fell in the training split. Lower --val-fraction.")
    if settings.val_fraction and not splits["val"]:
        log.warning("No document fell in the validation split. Raise --val-fraction.")
    elif not splits["val"] and (warning := FORMATS[settings.format].without_val):
        log.warning(f"{warning} Set --val-fraction.")
    if 2 * sum(shard.padding for shard in manifest.shards) > manifest.tokens:
        log.warning("Most of the tokens are padding. Lower --sequence-length.")
    _, least = shard_sizes(settings)
    if short := [shard for shard in manifest.shards if shard.tokens < least]:
        log.warning(
            f"{short[0].data.path} holds only {plural(short[0].tokens, 'token')}, "
            f"fewer than {least:,}. A loader that takes a whole step from it may refuse it."
        )
