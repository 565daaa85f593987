"""A Hub dataset's card: the YAML at the top of README.md, which lists its configs and splits."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from posixpath import normpath
from typing import Any

from tokenflow.errors import DataError
from tokenflow.sources.part import File
from tokenflow.sources.retrying import RetryingFile

_MAX_BYTES = 2 << 20
_MAX_STARS = 6  # each multiplies the ways in which a name can nearly match
_CARD_KEYS = re.compile(
    r"^(configs|dataset_info|license|language|pretty_name|(?:size|task)_categories):", re.M
)


@dataclass(frozen=True)
class Config:
    name: str
    is_default: bool
    folder: str  # empty, or with a slash at its end
    splits: dict[str, list[str]]  # the globs of each; none if the files' names are to tell


def configs_in(file: File) -> list[Config] | None:
    """None if the file is no card."""
    with RetryingFile(file) as stored:
        if not re.match(rb"(\xef\xbb\xbf)?\s*---", head := stored.read(64)):
            return None
        text = (head + stored.read(_MAX_BYTES)).decode("utf-8-sig", "replace")
    top, *rest = re.split(r"\n---[ \t]*(?:\r?\n|$)", text.lstrip()[3:], maxsplit=1)
    keys = set(_CARD_KEYS.findall(top))
    if "configs" not in keys:
        return [] if keys else None

    import yaml

    from tokenflow.settings.yaml_file import check_size

    try:
        if not rest:
            raise ValueError("its YAML does not end within 2 MiB")
        loader = yaml.BaseLoader(top)  # which leaves `no`, a config for Norwegian, as text
        check_size([node := loader.get_single_node()])
        entries = loader.construct_document(node)["configs"]
        return [_config(entry) for entry in entries if isinstance(entry, dict)]
    except (yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError) as error:
        reason = " ".join(str(error).split())[:200]
        raise DataError(
            f"{file.name} does not list its configs as a dataset's card does ({reason}). "
            "Mend it, or name the files with a glob."
        ) from None


def matching(glob: str, names: Sequence[str]) -> Iterator[str]:
    """Those of the sorted `names` that a card's glob matches."""
    from fsspec.utils import glob_translate

    start = re.split(r"[*?\[]", glob)[0]
    near = takewhile(
        lambda name: name.startswith(start),
        (names[i] for i in range(bisect_left(names, start), len(names))),
    )
    # Old cards have `**.csv`, which fsspec no longer takes.
    glob = re.sub(r"(?<=[^/])\*\*$", "*/**", re.sub(r"(?<![^/])\*\*(?=[^/])", "**/*", glob))
    regex = glob_translate(re.sub(r"(?<=[^/])\*{2,}|\*{2,}(?=[^/])", "*", glob))
    return filter(re.compile(regex).match, near)


def _config(entry: dict[str, Any]) -> Config:
    given = entry.get("data_files") or []
    if isinstance(given, list) and all(isinstance(item, dict) for item in given):
        given = {item["split"]: item["path"] for item in given}
    elif not isinstance(given, dict):
        given = {"train": given}
    folder = f"{normpath(entry.get('data_dir') or '.')}/".removeprefix("./")
    splits = {
        str(split): [normpath(folder + glob) for glob in ([own] if isinstance(own, str) else own)]
        for split, own in given.items()
    }
    if any(len(re.findall(r"\*+", glob)) > _MAX_STARS for own in splits.values() for glob in own):
        raise ValueError(f"a path has more than {_MAX_STARS} stars")
    is_default = str(entry.get("default")).lower() in ("true", "yes")
    return Config(str(entry["config_name"]), is_default, folder, splits)
