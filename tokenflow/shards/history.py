"""How a run relates to the output that is already there."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.settings import Reading
from tokenflow.settings.sharding import Sharding
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.manifest import Input, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.sources import Corpora, formats, places
from tokenflow.sources.part import File
from tokenflow.storage import buckets, work
from tokenflow.storage.grouped import Grouped

HASHES = ".hashes"
_ONE_OF_SEVERAL = re.compile(r"(.*)-\d{5}-of-(\d{5})(?:-[0-9a-f]{16})?(\.[^/]*)", re.DOTALL)


def as_inputs(files: Iterable[tuple[File, str | None]]) -> list[Input]:
    """Files, each with its source, as a manifest lists them."""
    real_folder = functools.cache(os.path.realpath)  # a folder may hold a million of them
    return [_as_input(file, source, real_folder) for file, source in files]


def _files_of(corpora: Corpora) -> list[tuple[File, str | None]]:
    return [(file, name) for name, corpus in corpora.items() for file in corpus.files]


def _as_input(file: File, source: str | None, real_folder: Callable[[str], str]) -> Input:
    path: str | None = file.path
    if file.origin or f"/{work.NAME}/" in file.path:
        path = file.origin  # staged from memory, or downloaded
    elif not storage.is_remote(file.path):
        folder, _, name = file.path.rpartition("/")
        path = f"{real_folder(folder or '/').rstrip('/')}/{name}"
        if os.path.islink(path):  # noqa: PTH114 (a Path for each is slow)
            path = os.path.realpath(path)
    return Input(
        name=file.name,
        path=path,
        size=file.size,
        stamp=file.stamp,
        source=source,
        sides=file.sides and file.sides.stamp,
        read_as=formats.to_record(file),
    )


def essentials(reading: Reading) -> dict[str, Any]:
    """The settings that decide which documents are read. One limit may change between runs."""
    return _recorded(reading.model_dump(exclude={"max_bad_records"}, exclude_defaults=True))


def _recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As a manifest gives them back: with lists, and without the secrets of URLs."""
    lists = {name: list(value) for name, value in settings.items() if isinstance(value, tuple)}
    sides = {name: lists[name] for name in ("join", "exclude_ids") if name in lists}
    return {**settings, **lists} | {n: [*map(places.name_of, own)] for n, own in sides.items()}


def hashes_in(output: str, manifest: Manifest | None) -> list[Grouped]:
    """Of the documents that --dedup has seen."""
    kept = [f for f in (manifest.extras if manifest else ()) if f.path.endswith(HASHES)]
    return [Grouped(storage.join(output, f.path), f.size, f.checksum) for f in kept]


def can_grow(sharding: Sharding, weighted: bool) -> bool:
    return not (weighted or sharding.shuffle is not None or FORMATS[sharding.format].is_one_file)


def other_settings(
    old: Manifest, tokenizer: str, sharding: Sharding, sources: Sequence[Source]
) -> Iterator[str]:
    """How `old` was made differently, in words that follow "holds shards made with"."""
    if old.job:
        yield "WriteShards"
    if old.tokenizer != tokenizer:
        yield "another tokenizer"
    had_chats = any(source.reading.get("chat") for source in old.sources)
    if had_chats != any(source.reading.chat for source in sources):
        yield "--chat" if had_chats else "plain text, and no chats"
    yield from _differences(old.settings.model_dump(), sharding.model_dump())
    if [(s.name, s.weight) for s in old.sources] != [(s.name, s.weight) for s in sources]:
        yield "other sources or weights"
        return
    defaults = _recorded(Reading().model_dump())
    for then, now in zip(old.sources, sources, strict=True):
        yield from _differences(defaults | then.reading, defaults | essentials(now.reading))


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for name, value in then.items():
        if value != now.get(name):
            yield f"{name} {value!r}, not {now.get(name)!r}"


def other_inputs(old: Manifest, corpora: Corpora) -> Iterator[str]:
    """How the inputs differ from those of `old`, in words that follow "holds shards made"."""
    inputs = as_inputs(_files_of(corpora))
    found = match(old.inputs, inputs)
    for entry, number in zip(inputs, found, strict=True):
        if number is None:
            yield f"without {entry.name}"
        elif not _is_like(entry, old.inputs[number]):
            yield f"before {entry.name} changed"
        elif entry.sides != old.inputs[number].sides:
            yield f"before the side files of {entry.name} changed"
        elif entry.read_as != (then := old.inputs[number].read_as):
            yield f"with {entry.name} read as {then or 'plain text'}"
    absent = sorted({*range(len(old.inputs))} - {*found})
    yield from (f"with {old.inputs[number].name} too" for number in absent)
    if found != list(range(len(old.inputs))):
        yield "from these inputs in another order"


def match(earlier: Sequence[Input], given: Sequence[Input]) -> list[int | None]:
    """For each given file, the number of the earlier one at its place, if there is one.

    A place may stand for several files: of two commits, or with queries that look like secrets.
    So equal versions are paired first, and only what is left over counts as changed.
    """
    at_place = defaultdict(list)
    for number, entry in enumerate(earlier):
        at_place[entry.source, entry.path or entry.name].append(number)
    found: list[int | None] = [None] * len(given)
    taken: set[int] = set()
    for must_be_like, must_be_free in (True, True), (True, False), (False, True):
        for position, entry in enumerate(given):
            if found[position] is not None:
                continue
            numbers = at_place[entry.source, entry.path or entry.name]
            # Some manifests give a URL no path, and so know it by its name alone.
            unplaced = (n for n in at_place[entry.source, entry.name] if not earlier[n].path)
            for number in chain(numbers, unplaced):
                is_free, is_like = number not in taken, _is_like(entry, earlier[number])
                if is_free >= must_be_free and is_like >= must_be_like:
                    found[position] = number
                    taken.add(number)
                    break
    return found


def files_for(old: Manifest, files: Sequence[File]) -> list[File] | None:
    """These files in the order of the inputs of `old`, unless they are not at the same places."""
    earlier = [entry.model_copy(update={"source": None}) for entry in old.inputs]
    found = match(earlier, as_inputs((file, None) for file in files))
    # Two sources may share a file, which then need be given only once.
    known = {earlier[n]: file for n, file in zip(found, files, strict=True) if n is not None}
    has_sides = any(entry.sides for entry in earlier)  # which may lie among the inputs
    is_whole = (has_sides or None not in found) and all(entry in known for entry in earlier)
    return [known[entry] for entry in earlier] if is_whole else None


def _is_like(one: Input, other: Input) -> bool:
    return (one.size, one.stamp) == (other.size, other.stamp)


def news(corpora: Corpora, old: Manifest | None) -> tuple[Corpora, list[str]]:
    """Only the files that `old` lacks; and the names of those of its own that have changed."""
    earlier = old.inputs if old else ()
    files = [file for corpus in corpora.values() for file in corpus.files]
    given = as_inputs(_files_of(corpora))
    new, changed = {name: replace(corpus, files=[]) for name, corpus in corpora.items()}, []
    found = match(earlier, given)
    absent = {*range(len(earlier))} - {*found}
    cuts = {cut[0]: cut[1] for number in absent if (cut := _cut_of(earlier[number]))}
    for file, entry, number in zip(files, given, found, strict=True):
        if number is None and (cut := _cut_of(entry)) and cuts.get(cut[0], cut[1]) != cut[1]:
            changed.append(entry.name)  # `datasets` has written the whole split again
        elif number is None:
            new[entry.source].files.append(file)
        elif not _is_like(entry, earlier[number]):
            changed.append(entry.name)
    return new, changed


def _cut_of(entry: Input) -> tuple[tuple[str | None, ...], str] | None:
    """For a name like train-00000-of-00002.parquet: the whole, and the number of its files."""
    found = _ONE_OF_SEVERAL.fullmatch(entry.name)
    return ((entry.source, found[1], found[3]), found[2]) if found else None


def would_append(old: Manifest, corpora: Corpora, sources: Sequence[Source]) -> bool:
    """Whether the same command with --append would add files."""
    new, changed = news(corpora, old)
    has_news = any(corpus.files for corpus in new.values())
    try:
        check_appendable(old.settings, sources, "--append")
    except UsageError:
        return False
    return has_news and not changed


def to_append(corpora: Corpora, old: Manifest, output: str) -> Corpora:
    """The files that `old` lacks. If one of its own has changed, none may be added."""
    new, changed = news(corpora, old)
    if stale := [d for d in other_inputs(old, corpora) if d.startswith("before the side files")]:
        log.warning(f"The shards were made {stale[0]}. Only new files get the changes.")
    if changed:
        hint = " If its query names another file, name the old URL beside it to add it as new."
        raise TokenflowError(
            f"{changed[0]} has changed since it was encoded into {output}. Leave it out, or "
            "encode everything again with --overwrite in place of --append."
            + hint
            * places.is_url(changed[0])
        )
    return new


def warn_of_renamed(earlier: Sequence[Input], added: Sequence[Input]) -> None:
    """Files are known by their paths. Size and stamp may be alike by chance, so this only warns."""
    alike = {(file.source, file.size, file.stamp): file for file in earlier}
    for file in added:
        twin = alike.get((file.source, file.size, file.stamp))
        if not twin or not twin.path:
            continue
        if places.is_url(file.name) and file.name == twin.name:
            log.warning(
                f"{file.name} was encoded before with another query, at this size and version. "
                "If both queries name one file, its documents are now in the shards twice."
            )
            return
        if _is_gone(twin.path):
            log.warning(
                f"{file.name} has the size and time of {twin.name}, which was encoded and is gone. "
                "If files were moved or renamed, their documents are now in the shards twice."
            )
            return


def _is_gone(place: str) -> bool:
    """Elsewhere than on disks and in buckets, a place lacks the secret or commit to ask with."""
    can_ask = buckets.service(place) or not storage.is_remote(place)
    return bool(can_ask) and not storage.exists(place)


def check_appendable(sharding: Sharding, sources: Sequence[Source], flag: str) -> None:
    if FORMATS[sharding.format].is_one_file:
        raise UsageError(
            f"{flag} cannot add to {sharding.format}'s one file. Use another --format."
        )
    if any(isinstance(source.reading.sample, int) for source in sources):
        raise UsageError(f"With {flag} the corpus grows, so give --sample as a fraction.")
    if sharding.shuffle is not None or sources[0].weight:
        raise UsageError(
            f"{flag} cannot add to a shuffle or a mix, which spans the whole corpus. "
            f"Encode all of it with --overwrite in place of {flag}."
        )
