"""From a location to its files, without opening them."""

import errno
import fnmatch
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokenflow import storage
from tokenflow.errors import DataError, suggest
from tokenflow.sources import formats, web
from tokenflow.sources.part import File
from tokenflow.sources.retrying import retrying

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_STAMPS = ("ETag", "etag", "md5Hash", "blob_id", "generation", "mtime", "LastModified", "created")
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


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _NOT_OPENED


def one_file(location: str | File) -> File:
    file = location if isinstance(location, File) else file_at(location)
    if file is None:
        raise missing(str(location))
    return file


def file_at(location: str) -> File | None:
    """The file at a location, unless there is a folder or nothing. A pipe's size is -1."""
    path = location if web.is_url(location) else storage.absolute(location)
    if web.is_url(path):
        name = re.sub(r"(?<=://)[^/]*@|[?#].*", "", path)  # passwords and signatures stay private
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
    steps = [None if step == "**" else _compile(step) for step in pattern]
    walk = _walk_remote if storage.is_remote(root) else _walk_local
    files = retrying(lambda: dict(walk(root, prefix, steps)), location)
    if pattern and not files:
        raise missing(location)
    return Tree(root, prefix, files, bool(pattern) and not pattern[-1].endswith("*"))


def missing(location: str) -> DataError:
    if re.search(r"[*?]", location):
        return NothingThereError(f"No file matches {location}.")
    folder, _, name = location.rpartition("/")
    hint = " To use text, pass Text(...)." if " " in location and "/" not in location else ""
    if not storage.is_remote(location) and storage.is_folder(storage.absolute(folder or ".")):
        hint = suggest(name, storage.names_in(storage.absolute(folder or "."))[:5000]) or hint
    return NothingThereError(f"There is no file or folder {location[:200]}.{hint}")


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
        return _described(path, name, filesystem.info(path))
    except FileNotFoundError:
        return None


def _described(path: str, name: str, info: dict[str, Any]) -> File | None:
    stamp = next((str(info[key]) for key in _STAMPS if info.get(key)), "")
    return _file(path, name, info["size"], stamp) if info["type"] == "file" else None


Steps = list[re.Pattern[str] | None]  # a glob's parts between slashes; None stands for **


def _compile(step: str) -> re.Pattern[str]:
    """Wildcards pass over hidden names. A name with brackets also matches itself."""
    visible = "" if step.startswith(".") else r"(?!\.)"
    spellings = (fnmatch.translate(spelling) for spelling in (step, step.replace("[", "[[]")))
    return re.compile(f"{visible}(?:{'|'.join(spellings)})")


def _advance(steps: Steps, states: set[int], name: str) -> set[int]:
    """How many steps a path may have matched, one name further. All within a match matches."""
    after = set()
    for state in states:
        while state < len(steps) and steps[state] is None:
            if not is_hidden(name):
                after.add(state)
            state += 1
        if state == len(steps):
            after.add(state)
        elif (step := steps[state]) and step.match(name):
            after.add(state + 1)
    return after


def _walk_local(root: str, prefix: str, steps: Steps) -> Iterator[tuple[str, File | None]]:
    waiting = [("", {0}, {os.path.realpath(root)})]
    for folder, states, ancestors in waiting:
        with os.scandir(storage.join(root, folder)) as entries:
            for entry in entries:
                name = folder + entry.name
                if not (after := _advance(steps, states, entry.name)):
                    continue
                if is_hidden(entry.name) and not _names_hidden(steps, states, entry.name):
                    yield name, None
                elif entry.is_dir():
                    if (real := os.path.realpath(entry.path)) not in ancestors:  # links may loop
                        waiting.append((f"{name}/", after, ancestors | {real}))
                elif len(steps) in after:
                    if file := _local(entry.path, prefix + name):
                        yield name, file if file.size >= 0 else None
                    elif entry.is_symlink():
                        raise DataError(f"{prefix}{name} is a link to a file that does not exist.")


def _walk_remote(root: str, prefix: str, steps: Steps) -> Iterator[tuple[str, File | None]]:
    filesystem = storage.filesystem(root)
    stem = filesystem.info(root)["name"].rstrip("/")
    for path, info in filesystem.find(root, detail=True).items():
        name, states, hidden = path.removeprefix(stem).lstrip("/"), {0}, False
        for word in name.split("/"):
            hidden |= is_hidden(word) and not _names_hidden(steps, states, word)
            states = _advance(steps, states, word)
        if len(steps) in states and name and not path.endswith("/"):
            yield name, None if hidden else _described(f"{root}/{name}", prefix + name, info)


def _names_hidden(steps: Steps, states: set[int], name: str) -> bool:
    """Whether the glob itself asks for this hidden name."""
    return name.startswith(".") and any(
        step and step.match(name) for step in steps[min(states, default=0) :]
    )
