"""Telling a folder's data from what lies beside it."""

import json
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tokenflow.errors import DataError
from tokenflow.sources import formats, layouts
from tokenflow.sources.listing import Tree
from tokenflow.sources.part import File
from tokenflow.sources.retrying import RetryingFile
from tokenflow.storage import work

_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying|citation|(md5|sha\d+)sums?)(\.(md|txt|rst|cff|html))?"
    r"|_(success|metadata|common_metadata|started_\d+|committed_\d+)"
    r"|(dataset_(infos?|dict)|manifest)\.json|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)
_MANIFEST = re.compile(rb'\{\s*"version": \d+,\s*"format": "\w+",\s*"dtype"')
_NEVER_TEXT = re.compile(
    "crc|md5|sha1|sha256|lock|tmp|part|crdownload|incomplete|pyc|so|o|a|dll|dylib|exe|class|jar|whl"
    "|npy|npz|bin|idx|pkl|pt|safetensors|db|sqlite|png|jpe?g|gif|ico|webp|pdf|mp[34]|wav"
    "|docx?|xlsx?|pptx?|zip|tar|tgz|7z|rar|lz4"
)


class Choice(NamedTuple):
    files: list[File]  # sorted by name
    passed_over: list[str]
    remarks: list[str]


def choose(
    tree: Tree,
    output: str | None,
    asked: Mapping[str, str] | None,
    recorded: Collection[tuple[str, int]],
) -> Choice:
    """The files to read: of the config and split that are `asked` for, or with None of all."""
    files, others, remarks = _candidates(tree, output), set[str](), list[str]()
    if recorded and not asked and (whole := _if_all_recorded(tree, files, recorded)):
        files = whole
    else:
        files, others, remarks = layouts.documents_in(tree, files, asked)
    rest = sorted(n for n in tree.files.keys() - files.keys() - others if work.NAME not in n)
    return Choice([files[name] for name in sorted(files)], [tree.prefix + n for n in rest], remarks)


def _if_all_recorded(
    tree: Tree, files: dict[str, File], recorded: Collection[tuple[str, int]]
) -> dict[str, File]:
    """Old manifests list a folder's files whatever its layout. The folder may have moved since."""
    files = {name: formats.as_recorded(file) for name, file in files.items()}
    files = files if tree.kind_chosen else layouts.without_sidecars(files)
    depths = {name.count("/") + 1 for name in files}
    ends = {("/".join(name.split("/")[-n:]), size) for name, size in recorded for n in depths}
    return files if all((name, file.size) in ends for name, file in files.items()) else {}


def _candidates(tree: Tree, output: str | None) -> dict[str, File]:
    ours, saved = _written_by_tokenflow(tree), _saved_datasets(tree)
    if output and _is_within(tree.root, output):  # the output may be the folder of the text
        output = None
    files = {}
    for name, file in tree.files.items():
        folder, _, base = name.rpartition("/")
        if file is None or name.startswith(ours) or (output and _is_within(file.path, output)):
            continue
        if folder in saved:  # `datasets` keeps the results of later steps beside its shards
            is_data = base in saved[folder]
        else:
            is_data = not _ABOUT_THE_DATA.fullmatch(base) and (
                tree.kind_chosen or not _NEVER_TEXT.fullmatch(formats.extension(base)[0])
            )
        if is_data:
            files[name] = file
    return files


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _written_by_tokenflow(tree: Tree) -> tuple[str, ...]:
    """How the names of jobs' outputs begin, finished or not. The tree's own root may hold text."""
    starts = []
    for name, file in tree.files.items():
        folder, mark, rest = name.partition(work.NAME)
        if name == "tokenflow.json":
            starts += [name, "vocabulary.txt", "tokenizer.json", "tokenizer_config.json"]
        elif name.endswith("/tokenflow.json"):
            starts.append(name.removesuffix("tokenflow.json"))
            if f"/{name}".endswith("/tokenizer/tokenflow.json"):  # as `run` lays out its folder
                starts.append(name.removesuffix("tokenizer/tokenflow.json") + "report.html")
        elif mark and folder and rest[:1] in ("", "/"):  # any other is the work on one file
            starts.append(folder)
        elif file and name.endswith("/manifest.json"):
            with RetryingFile(file) as stored:
                if _MANIFEST.match(stored.read(200)):
                    starts.append(name.removesuffix("manifest.json"))
    return tuple(starts)


def _saved_datasets(tree: Tree) -> dict[str, set[str]]:
    """The shards of each folder that `save_to_disk` wrote."""
    saved = {}
    for name, file in tree.files.items():
        stem = name.removesuffix("state.json")
        if file and stem != name and f"{stem}dataset_info.json" in tree.files:
            with RetryingFile(file) as stored:
                try:
                    shards = {str(s["filename"]) for s in json.loads(stored.read())["_data_files"]}
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise DataError(f"{file.name} is damaged: it lists no shards.") from None
            if lost := [shard for shard in shards if stem + shard not in tree.files]:
                raise DataError(f"{file.name} lists {min(lost)}, which is missing.")
            saved[stem.rstrip("/")] = shards
    return saved
