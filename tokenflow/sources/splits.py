"""The datasets in a folder, and the splits of each that are meant for training."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode

from tokenflow.console import some
from tokenflow.errors import DataError, UsageError
from tokenflow.sources import cards, formats
from tokenflow.sources.listing import Tree
from tokenflow.sources.part import File
from tokenflow.sources.retrying import RetryingFile

Files = dict[str, File]  # by their paths within a Tree
Splits = dict[str, list[str]]

_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_IN_NAME = {
    split: re.compile(rf"(?<![^-._ 0-9/])({words})(?=[-._ 0-9/])")
    for split, words in _WORDS.items()
}
_PUSHED = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_IN_CACHE = re.compile(r"(.*/)([^/]+)/\d+\.\d+\.\d+/[0-9a-f]{16,}/")  # dataset, config


@dataclass
class Dataset:
    root: str  # within the Tree; empty, or with a slash at its end
    configs: dict[str, Splits] = field(default_factory=dict)
    default: str = "default"
    is_saved: bool = False  # by `save_to_disk`, whose reader takes every split
    is_doubtful: bool = False  # its files' names may suggest splits by chance


def asked_in(location: str) -> tuple[str, dict[str, str]]:
    """A location without its `?config=NAME&split=NAME`, and those names."""
    if not (found := re.fullmatch(r"(.+)\?((?:config|split)=[^?]*)", location)):
        return location, {}
    asked = dict(parse_qsl(found[2].replace("+", "%2B"), keep_blank_values=True))
    if asked.keys() - {"config", "split"}:
        raise UsageError(f"{location}: after the ?, write config=NAME, split=NAME, or both with &.")
    return found[1], asked


def chosen(dataset: Dataset, asked: Mapping[str, str], prefix: str) -> tuple[list[str], str | None]:
    """The files to read, and what to say about the choice.

    Where `load_dataset` would ask which config or split is meant, all are, but for held-out splits.
    """
    place = (prefix + dataset.root).rstrip("/") or "."
    every = {name: splits for name, splits in dataset.configs.items() if splits}
    configs = _asked(every, "config", asked, place) or (
        [dataset.default] if dataset.default in every else list(every)
    )
    files: Splits = defaultdict(list)
    for config in configs:
        for split, own in every[config].items():
            files[split] += own
    splits = _asked(files, "split", asked, place) or (
        list(files) if dataset.is_saved else _for_training(files)
    )
    names = [name for split in splits for name in files[split]]
    if dataset.is_saved:
        remark = f"Reading every split of {place}: {some(splits)}. For one, name {place}/SPLIT."
        return names, remark if splits[1:] else None

    choices = {"split": (splits, list(files)), "config": (configs, list(every))}
    choices = {kind: pair for kind, pair in choices.items() if kind not in asked and pair[1][1:]}
    if not choices:
        is_expected = splits == ["train"] or "split" in asked
        return names, None if is_expected else f"{place} has only the split {splits[0]}."
    left = {kind: [n for n in had if n not in read] for kind, (read, had) in choices.items()}
    remark = f"Reading {_listed('split', splits)} of {place}"
    if configs[1:]:
        remark += f" in {_listed('config', configs)}, which may overlap"
    if passed := [_listed(kind, own) for kind, own in left.items() if own]:
        remark += f", and passing over {' and '.join(passed)}"
    queries = ({**asked, kind: (left[kind] or read)[0]} for kind, (read, _) in choices.items())
    examples = " or ".join(f"'{place}?{urlencode(query, quote_via=quote)}'" for query in queries)
    return names, f"{remark}. Ask for one as in {examples}."


def _listed(kind: str, names: list[str]) -> str:
    return f"the {kind}{'s' * (len(names) > 1)} {some(names)}"


def _asked(
    options: Mapping[str, object], kind: str, asked: Mapping[str, str], place: str
) -> list[str]:
    if not (name := asked.get(kind)):
        return []
    if name not in options:
        raise DataError(
            f"{place} has no files of a {kind} {name!r}; it has {some(options, 20)}. "
            f"Add ?{kind}=NAME, or name files with a glob."
        )
    return [name]


def _for_training(splits: Splits) -> list[str]:
    if "train" in splits:
        return ["train"]
    held_out = _IN_NAME["validation"], _IN_NAME["test"]
    kept = [s for s in splits if not any(word.search(f"{s.lower()}/") for word in held_out)]
    return kept or list(splits)


def doubt(dataset: Dataset, prefix: str) -> str:
    place = (prefix + dataset.root).rstrip("/") or "."
    splits = dataset.configs["default"]
    held_out = [prefix + name for s, own in splits.items() if s != "train" for name in own]
    return (
        f"Reading all of {place}, though some names suggest held-out splits: {some(held_out)}. "
        f"For only the files named for training, give '{place}?split=train'."
    )


def declared(tree: Tree, files: Files) -> Iterator[Dataset]:
    """Those with a file that lists their splits."""
    roots = {name.rpartition("/")[0] + "/" for name in tree.files if "/" in name} | {""}
    caches: dict[str, Dataset] = {}
    names = sorted(files)
    for root in sorted(roots):
        if root == "" and tree.is_glob:
            continue
        card, info = (tree.files.get(root + name) for name in ("README.md", "dataset_info.json"))
        if f"{root}dataset_dict.json" in tree.files:
            splits = defaultdict(list)
            for name in cards.matching(f"{_literal(root)}*/*", names):
                splits[name.split("/")[-2]].append(name)
            yield Dataset(root, {"default": splits}, is_saved=True)
        elif card and (configs := cards.configs_in(card)):
            yield _carded(root, configs, files, names)
        elif info and f"{root}state.json" not in tree.files:
            arrows = list(cards.matching(f"{_literal(root)}*.arrow", names))
            if splits_ := arrows and _cached(info, arrows):
                _add_cached(caches, tree, root, splits_)
    yield from caches.values()


def _literal(root: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", root)


def _carded(root: str, configs: list[cards.Config], files: Files, names: list[str]) -> Dataset:
    dataset = Dataset(root, default=next((c.name for c in configs if c.is_default), "default"))
    for config in configs:
        splits = {
            split: [name for glob in globs for name in cards.matching(_literal(root) + glob, names)]
            for split, globs in config.splits.items()
        }
        if not splits:
            folder = root + config.folder
            inside = list(cards.matching(f"{_literal(folder)}**", names))
            splits = _by_name(folder, _of_one_format(inside, files))
        dataset.configs[config.name] = {
            split: kept for split, own in splits.items() if (kept := _of_one_format(own, files))
        }
    return dataset


def _of_one_format(names: list[str], files: Files) -> list[str]:
    """The commonest, since a dataset may be there in two."""
    known = {
        name: files[name].format
        for name in names
        if formats.is_named(files[name]) and not f"/{name}".endswith("/config.json")
    }
    totals, liked = Counter(known.values()), ["delimited", "jsonl", "arrow", "parquet"]
    ranks = {kind: (n, liked.index(kind) if kind in liked else 0) for kind, n in totals.items()}
    best = max(ranks, key=ranks.__getitem__, default=None)
    return [name for name in known if known[name] == best] if known else names


def _cached(info: File, arrows: list[str]) -> Splits:
    with RetryingFile(info) as stored:
        try:
            listed = list(json.loads(stored.read(16 << 20))["splits"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return {}
    endings = {s: re.compile(rf"-{re.escape(str(s))}(-\d+-of-\d+)?\.arrow$") for s in listed}
    return {s: own for s, ending in endings.items() if (own := list(filter(ending.search, arrows)))}


def _add_cached(caches: dict[str, Dataset], tree: Tree, root: str, splits: Splits) -> None:
    """The cache has a folder for each version of each config of a dataset."""
    top, config = root, "default"
    if found := _IN_CACHE.fullmatch(f"{tree.root}/{root}"):
        top, config = found[1][len(tree.root) + 1 :], found[2]
    configs = caches.setdefault(top, Dataset(top)).configs
    if config in configs:
        raise DataError(
            f"{tree.prefix}{top} holds several versions of one dataset. "
            f"Name one, such as {tree.prefix}{root}."
        )
    configs[config] = splits


def named(tree: Tree, files: Files) -> Iterator[Dataset]:
    """Those whose splits only the names of their files tell, as `train.jsonl` and `test/` do."""
    roots = {n.removesuffix("README.md") for n in tree.files if f"/{n}".endswith("/README.md")}
    for name in files:
        if starts := [found.start() for word in _IN_NAME.values() if (found := word.search(name))]:
            root = name[: name.rfind("/", 0, min(starts)) + 1]
            roots.add(root.removesuffix("data/") if _PUSHED.search(name) else root)
    names = sorted(files)
    for root in sorted(roots):
        inside = list(cards.matching(f"{_literal(root)}**", names))
        known = [name for name in inside if formats.is_named(files[name])]
        card = tree.files.get(f"{root}README.md")
        if inside and known == inside and card and cards.configs_in(card) is not None:
            data = _of_one_format(inside, files)
            splits = _by_name(root, data)
            is_chance = "train" not in splits and not _are_most(splits, data, files)
            yield Dataset(root, {"default": {"train": data} if is_chance else splits})
            continue
        splits = _by_name(root, known or inside)
        placed = {name for own in splits.values() for name in own}
        # The split's name may lie deeper, in a dataset that is one of several here.
        is_here = any(_begins_a_split(name[len(root) :]) for name in placed)
        # Among many essays, two may be called training-notes.txt and test-pilot.txt.
        is_data = len(placed) == len(inside) or any(files[n].format != "text" for n in placed)
        if "train" in splits and len(splits) > 1 and is_here and is_data:
            # Source code has tests too.
            is_sure = known == inside and _are_most(splits, inside, files)
            yield Dataset(root, {"default": splits}, is_doubtful=not is_sure)


def _are_most(splits: Splits, names: list[str], files: Files) -> bool:
    """By number or by size."""
    placed = {name for own in splits.values() for name in own}
    size, total = (sum(files[name].size for name in own) for own in (placed, names))
    return 2 * len(placed) >= len(names) or 2 * size >= total


def _begins_a_split(name: str) -> bool:
    first = "".join(name.partition("/")[:2])
    return bool(_PUSHED.fullmatch(name)) or any(word.search(first) for word in _IN_NAME.values())


def _by_name(root: str, names: list[str]) -> Splits:
    """As `datasets` does: by the names that `push_to_hub` gives, else by folders, else by files."""
    inner = {name[len(root) :]: name for name in names}
    pushed = defaultdict(list)
    for path, name in inner.items():
        if found := _PUSHED.fullmatch(path):
            pushed[found[1]].append(name)
    if pushed:
        return pushed
    folders = [path[: path.rfind("/") + 1] for path in inner]
    in_folders, in_names = (
        {
            split: own
            for split, word in _IN_NAME.items()
            if (own := [n for path, n in zip(paths, names, strict=True) if word.search(path)])
        }
        for paths in (folders, list(inner))
    )
    if list(in_folders) == ["train"]:  # the Pile has val.jsonl.zst beside train/
        train = set(in_folders["train"])
        beside = {split: [n for n in own if n not in train] for split, own in in_names.items()}
        return {split: own for split, own in beside.items() if own} | in_folders
    return in_folders or in_names or {"train": names}
