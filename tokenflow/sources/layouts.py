"""What the makers of corpora keep in a folder beside the documents, or instead of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tokenflow.console import plural, some
from tokenflow.errors import DataError, UsageError
from tokenflow.sources import formats, recognizing, splits
from tokenflow.sources.listing import Tree
from tokenflow.sources.retrying import RetryingFile
from tokenflow.sources.splits import Dataset, Files

_SUM = r"(checksums?|b2sums?|(md5|sha-?\d+|blake\d\w?|xxh\d*)(sums?)?)"
_SIDE_FILE = re.compile(
    rf"(.*[._-])?{_SUM}(\.(txt|json|lst|asc))?|.*\.(b2|sig|sfv|torrent|aria2|paths(\.gz)?)"
    r"|(readme|licen[cs]e)[._-][\w.-]{1,12}\.(md|txt)|licen[cs]e-[\w-]+|wget-log(\.\d+)?",
    re.IGNORECASE,
)
_LEFT_BY_MAP = re.compile(r"cache-[0-9a-f]{16}\w*\.arrow|tmp[a-z0-9_]{8}")
_BESIDE_WET = re.compile(r".*\.(warc|wat|cdxj?)(\.gz)?|cdx-\d+\.gz", re.IGNORECASE)
_SNAPSHOT = re.compile(r"(.*/)snapshots/([0-9a-f]{40})/")


def documents_in(
    tree: Tree, files: Files, asked: Mapping[str, str] | None
) -> tuple[Files, set[str], list[str]]:
    """The files that their makers' readers take; those of other splits; and remarks on those."""
    dropped = {*_side_files(tree, files), *_attributes(files), *_other_snapshots(tree, files)}
    free = {name: file for name, file in files.items() if name not in dropped}
    taken: Files = {}
    others: set[str] = set()
    remarks: list[str | None] = []

    def take(datasets: Iterator[Dataset]) -> None:
        if asked is None:
            return
        for dataset in datasets:
            listed = {n for own in dataset.configs.values() for ns in own.values() for n in ns}
            if not listed or not listed <= free.keys():  # it is not here, or is inside another
                continue
            if dataset.is_doubtful and not asked:
                remarks.append(splits.doubt(dataset, tree.prefix))
                continue
            names, remark = splits.chosen(dataset, asked, tree.prefix)
            taken.update((name, files[name]) for name in names)
            others.update(listed)
            remarks.append(remark)
            for name in [name for name in free if name.startswith(dataset.root)]:
                del free[name]

    take(splits.declared(tree, dict(free)))
    recognizing.refuse_pointers(file for file in free.values() if file.compressed)
    if not tree.kind_chosen:
        free = {n: f for n, f in without_sidecars(free | taken).items() if n in free}
    if not tree.is_glob:
        take(splits.named(tree, dict(free)))
    if asked and not remarks:
        raise UsageError(
            f"{tree.prefix} has no configs or splits. Leave out the ? and what follows."
        )
    said = [remark for remark in remarks if remark]
    if said[3:]:
        said[3:] = [f"The same goes for {plural(len(said) - 3, 'more dataset')} in {tree.prefix}."]
    return taken if asked else taken | free, others - taken.keys(), said


def without_sidecars(files: Files) -> Files:
    """Files of no known format are text, unless they are the odds and ends of a dataset."""
    tables = sum(file.size for file in files.values() if not formats.FORMATS[file.format].plain)
    if not tables:
        return files
    unknown = {name for name, file in files.items() if not formats.is_named(file)}
    if tables <= sum(files[name].size for name in unknown):
        return files
    return {name: file for name, file in files.items() if name not in unknown}


def _side_files(tree: Tree, files: Files) -> Iterator[str]:
    has_wet = any(file.format == "wet" and ".wet" in name.lower() for name, file in files.items())
    with_arrow = {name.rpartition("/")[0] for name in files if _is_shard(name)}
    plain = [name for name, file in files.items() if file.format == formats.DEFAULT]
    if len(plain) < len(files) and len(plain) <= recognizing.MOST_FILES_OPENED:
        yield from (name for name in plain if recognizing.lists_checksums(files[name]))
    for name in files:
        folder, _, base = name.rpartition("/")
        if (
            _SIDE_FILE.fullmatch(base)
            or (has_wet and _BESIDE_WET.fullmatch(base))
            or (folder in with_arrow and _LEFT_BY_MAP.fullmatch(base))
            or f"{folder}/".endswith(".incomplete/")
        ):
            yield name


def _is_shard(name: str) -> bool:
    return name.endswith(".arrow") and not _LEFT_BY_MAP.fullmatch(name.rpartition("/")[2])


def _attributes(files: Files) -> Iterator[str]:
    """dolma writes what it has found out about `documents/` to `attributes/`."""

    def above(folder: str, name: str) -> str | None:
        start, found, _ = f"/{name}".partition(f"/{folder}/")
        return start if found else None

    roots = {above("documents", name) for name in files} - {None}
    return (name for name in files if roots and above("attributes", name) in roots)


def _other_snapshots(tree: Tree, files: Files) -> Iterator[str]:
    """The Hub's cache has each file in `blobs/`, and a link to it in each commit's snapshot."""
    commits = defaultdict(set)
    for name in files:
        if (found := _SNAPSHOT.match(f"{tree.root}/{name}")) and found.end() > len(tree.root) + 1:
            commits[found[1]].add(found[2])
    for cache, own in commits.items():
        root = cache[len(tree.root) + 1 :]
        if len(own) > 1 and (main := tree.files.get(f"{root}refs/main")):
            with RetryingFile(main) as stored:
                own = own & {stored.read(40).decode("latin-1")} or own
        if len(own) > 1:
            raise DataError(
                f"{tree.prefix}{root} holds several snapshots of one dataset: {some(sorted(own))}. "
                "Name the folder of one."
            )
        kept = f"{cache}snapshots/{min(own)}/"
        yield from (
            name
            for name in files
            if name.startswith(root) and not f"{tree.root}/{name}".startswith(kept)
        )
