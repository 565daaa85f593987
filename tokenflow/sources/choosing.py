"""Telling a folder's data from what lies beside it."""

import json
import re

from tokenflow.errors import DataError
from tokenflow.sources import formats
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


def choose(tree: Tree, output: str | None) -> tuple[list[File], list[str]]:
    """The files to read, sorted by name, and the names of the rest."""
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
    if not tree.kind_chosen:
        files = _without_sidecars(files)
    rest = sorted(name for name in tree.files.keys() - files.keys() if work.NAME not in name)
    return [files[name] for name in sorted(files)], [tree.prefix + name for name in rest]


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _without_sidecars(files: dict[str, File]) -> dict[str, File]:
    """Files of no known format are text, unless they are the odds and ends of a dataset."""
    unknown = {name for name in files if formats.extension(name)[0] not in formats.BY_EXTENSION}
    tables = sum(file.size for file in files.values() if not formats.FORMATS[file.format].plain)
    if tables <= sum(files[name].size for name in unknown):
        return files
    return {name: file for name, file in files.items() if name not in unknown}


def _written_by_tokenflow(tree: Tree) -> tuple[str, ...]:
    """How the names of jobs' outputs begin, finished or not. The tree's own root may hold text."""
    starts = []
    for name, file in tree.files.items():
        folder, mark, _ = name.partition(work.NAME)
        if name == "tokenflow.json":
            starts += [name, "vocabulary.txt", "tokenizer.json", "tokenizer_config.json"]
        elif name.endswith("/tokenflow.json"):
            starts.append(name.removesuffix("tokenflow.json"))
            if f"/{name}".endswith("/tokenizer/tokenflow.json"):  # as `run` lays out its folder
                starts.append(name.removesuffix("tokenizer/tokenflow.json") + "report.html")
        elif mark and folder:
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
