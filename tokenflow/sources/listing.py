"""From a location to its files, without opening them."""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Any

from tokenflow import storage
from tokenflow.errors import DataError, suggest
from tokenflow.sources import formats, places, web
from tokenflow.sources.part import File
from tokenflow.sources.retrying import retrying
from tokenflow.storage import pinned

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_NOT_OPENED = {"__pycache__", "__MACOSX", "_temporary", "_delta_log", "lost+found"}


class NothingThereError(DataError):
    pass


@dataclass(frozen=True)
class Tree:
    """What a folder holds, or what a glob matches in it."""

    root: str
    prefix: str  # the root as the user spelled it
    files: dict[str, File | None]  # by their paths within it; None for what is hidden or special
    kind_chosen: bool  # whether a glob says how the names end
    is_glob: bool


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _NOT_OPENED


def one_file(location: str) -> File:
    if not (file := file_at(location)):
        raise missing(location)
    return file


def file_at(location: str) -> File | None:
    """The file at a location, unless there is a folder or nothing. A pipe's size is -1."""
    path = location if places.is_url(location) else storage.absolute(location)
    if places.is_url(path):
        name = places.name_of(path)
        return _file(path, name, *retrying(lambda: web.describe(path), name) or (-1, ""))
    return retrying(
        lambda: (_remote if storage.is_remote(path) else _local)(path, location), location
    )


def remote_files(paths: list[str]) -> list[File]:
    """One listing of each folder spares a request for each file."""
    known = {}
    for folder in {path.rpartition("/")[0] for path in paths}:
        for info in storage.filesystem(folder).ls(folder, detail=True):
            path = storage.join(folder, info["name"].rpartition("/")[2])
            known[path] = _described(path, path, info)
    return [known.get(path) or one_file(path) for path in paths]


def tree_at(location: str) -> Tree:
    folder = location.rstrip("/")
    pattern: list[str] = []
    while not storage.is_folder(storage.absolute(folder or ("/" if location[:1] == "/" else "."))):
        if not _WILDCARD.search(folder):
            raise missing(location)
        folder, _, last = folder.rpartition("/")
        pattern.insert(0, last)
    prefix = f"{folder}/" if folder or location[:1] == "/" else ""
    root = storage.absolute(prefix or ".")
    prefix = places.name_of(prefix)
    walk = _walk_remote if storage.is_remote(root) else _walk_local
    root = retrying(lambda: _at_commit(root), location)
    files = retrying(lambda: dict(walk(root, prefix, _Glob(pattern))), location)
    if pattern and not files:
        raise missing(location)
    kind_chosen = bool(pattern) and not pattern[-1].endswith("*")
    return Tree(root, prefix, files, kind_chosen, bool(pattern))


def missing(location: str) -> DataError:
    if re.search(r"[*?]", location):
        return NothingThereError(f"No file matches {location}.")
    folder, _, name = location.rpartition("/")
    hint = " To use text, pass Text(...)." if " " in location and "/" not in location else ""
    if not storage.is_remote(location) and storage.is_folder(storage.absolute(folder or ".")):
        hint = suggest(name, storage.names_in(storage.absolute(folder or "."))[:5000]) or hint
    return NothingThereError(f"There is no file or folder {places.name_of(location)[:200]}.{hint}")


def _file(path: str, name: str, size: int, stamp: str) -> File:
    extension, compressed = formats.extension(name)
    format = formats.BY_EXTENSION.get(extension, formats.DEFAULT)
    return File(path, name, format, size, stamp, compressed)


def _local(path: str, name: str) -> File | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of a million files is slow)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise DataError(f"There is no file {name[:40]!r}... To use text, pass Text(...).") from None
    if stat.S_ISDIR(status.st_mode):
        return None
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1
    return _file(path, name, size, str(status.st_mtime_ns))


def _remote(path: str, name: str) -> File | None:
    filesystem = storage.filesystem(path)
    filesystem.invalidate_cache()
    try:
        return _described(path := _at_commit(path), name, filesystem.info(path))
    except FileNotFoundError:
        return None


def _at_commit(path: str) -> str:
    """A branch on the Hub may move between listing and reading."""
    address = places.on_hub(path)
    if not address or re.fullmatch("[0-9a-f]{40}", address.revision):
        return path
    from huggingface_hub import HfApi

    found = storage.filesystem(path).resolve_path(address._replace(path="").at(address.revision))
    info = HfApi().repo_info(found.repo_id, revision=found.revision, repo_type=found.repo_type)
    return address.at(str(info.sha))


def _described(path: str, name: str, info: dict[str, Any]) -> File | None:
    if info["type"] != "file":
        return None
    file = _file(path, places.name_of(name), info["size"], pinned.stamp_of(info))
    return replace(file, compressed=True) if pinned.encoding_of(info) else file


class _Glob:
    """A glob's steps between slashes. It is asked about paths; a folder's ends in a slash."""

    def __init__(self, steps: list[str]) -> None:
        self.matches: Callable[[str], bool] = lambda path: True
        self.leads_to: Callable[[str], bool] = lambda path: False  # a match, or a folder above one
        self.takes_all = set(steps) <= {"**"}
        self._beginnings = []
        if not self.takes_all:
            self.matches = _matcher([steps])
            self.leads_to = _matcher([steps[: count + 1] for count in range(len(steps))])
            self._beginnings = [_matcher([steps[: count + 1]]) for count in range(len(steps))]

    def progress(self, folder: str) -> tuple[bool, ...]:
        """Equal for two folders in which the same names would match."""
        return tuple(matches(folder) for matches in self._beginnings)

    def hides(self, path: str) -> bool:
        """Whether a path's last name is hidden. A glob can ask for one that begins with a dot."""
        name = path.rstrip("/").rpartition("/")[2]
        return is_hidden(name) and not (name.startswith(".") and self.leads_to(path))


def _matcher(globs: list[list[str]]) -> Callable[[str], bool]:
    from wcmatch import glob  # slow to import

    # A name with brackets also matches itself, and a backslash is a character like any other.
    spellings = (product(*({step, step.replace("[", "[[]")} for step in steps)) for steps in globs)
    patterns = ["/".join(steps).replace("\\", "\\\\") for each in spellings for steps in each]
    return glob.compile(patterns, flags=glob.GLOBSTAR, limit=0).match


def _walk_local(root: str, prefix: str, glob: _Glob) -> Iterator[tuple[str, File | None]]:
    """Links may lead to one folder by many ways, or in a circle. The shortest way counts."""
    waiting = [("", glob.takes_all, os.path.realpath(root))]
    visited, listed = {(waiting[0][2], glob.takes_all, glob.progress(""))}, set()
    for folder, all_match, place in waiting:  # all that is in a matching folder matches
        with os.scandir(storage.join(root, folder)) as entries:
            for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
                name = folder + entry.name
                if not (all_match or glob.leads_to(f"{name}/")):
                    continue
                path = f"{name}/" if entry.is_dir() else name
                matches = all_match or glob.matches(path)
                if glob.hides(path):
                    if matches:
                        yield name, None
                elif entry.is_dir():
                    real = os.path.realpath(entry.path)
                    if (visit := (real, matches, glob.progress(path))) not in visited:
                        visited.add(visit)
                        waiting.append((path, matches, real))
                    elif matches:
                        yield name, None
                elif matches and (place, entry.name) not in listed:
                    listed.add((place, entry.name))
                    if file := _local(entry.path, prefix + name):
                        yield name, file if file.size >= 0 else None
                    elif entry.is_symlink():
                        raise DataError(f"{prefix}{name} is a link to a file that does not exist.")


def _walk_remote(root: str, prefix: str, glob: _Glob) -> Iterator[tuple[str, File | None]]:
    filesystem = storage.filesystem(root)
    stem = filesystem.info(root)["name"].rstrip("/")
    for path, info in filesystem.find(root, detail=True).items():
        name = path.removeprefix(stem).lstrip("/")
        way = [*accumulate(f"{folder}/" for folder in name.split("/")[:-1]), name]
        if name and not path.endswith("/") and any(map(glob.matches, way)):
            hidden = any(map(glob.hides, way))
            yield name, None if hidden else _described(f"{root}/{name}", prefix + name, info)
