"""Datasets on the Hugging Face Hub: `hf://datasets/OWNER/NAME[@REVISION]?config=NAME&split=NAME`."""

import re
from urllib.parse import parse_qsl

from tokenflow.errors import DataError, UsageError
from tokenflow.sources import listing
from tokenflow.sources.part import File
from tokenflow.sources.retrying import retrying


def is_dataset(location: str) -> bool:
    """A longer address names files within one."""
    return bool(re.fullmatch(r"hf://datasets/[^/?]+(/[^/?]+)?/?(\?.*)?", location))


def files_of(location: str) -> list[File]:
    """The files of one split, pinned to a commit."""
    address, _, query = location.removeprefix("hf://datasets/").partition("?")
    repository, _, revision = address.rstrip("/").partition("@")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.keys() - {"config", "split"}:
        raise UsageError(f"{location}: after the ?, write config=NAME, split=NAME, or both with &.")
    splits = retrying(lambda: _splits(repository, options.get("config"), revision), location)
    split = options.get("split") or (next(iter(splits)) if len(splits) == 1 else "train")
    if split not in splits:
        raise DataError(
            f"{repository} has no split {split!r}; it has {', '.join(splits)}. Add ?split=NAME."
        )
    return retrying(lambda: listing.remote_files(splits[split]), location)


def _splits(repository: str, config: str | None, revision: str) -> dict[str, list[str]]:
    import datasets

    try:
        builder = datasets.load_dataset_builder(repository, config, revision=revision or None)
    except (ValueError, RuntimeError, FileNotFoundError) as error:
        reason = " ".join(str(error).partition("Example of usage")[0].split())
        remedy = " Add ?config=NAME." if "config" in reason.lower() else ""
        raise DataError(f"Cannot open hf://datasets/{repository}: {reason}{remedy}") from None
    return {str(split): list(paths) for split, paths in builder.config.data_files.items()}
