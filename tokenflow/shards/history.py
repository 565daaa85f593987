"""How a run relates to the output that is already there."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.settings import Reading
from tokenflow.settings.sharding import Sharding
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.manifest import Input, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.sources import Corpora, web
from tokenflow.sources.part import File
from tokenflow.storage import work


def as_input(file: File, source: str | None) -> Input:
    path: str | None = file.path
    if f"/{work.NAME}/" in file.path or (web.is_url(file.name) and not web.is_url(file.path)):
        path = None  # staged from memory, or downloaded
    elif not storage.is_remote(file.path):
        path = str(Path(file.path).resolve())
    return Input(name=file.name, path=path, size=file.size, stamp=file.stamp, source=source)


def essentials(reading: Reading) -> dict[str, Any]:
    """The settings that decide which documents are read. One limit may change between runs."""
    return reading.model_dump(exclude={"max_bad_records"}, exclude_defaults=True)


def other_settings(
    old: Manifest, tokenizer: str, sharding: Sharding, sources: Sequence[Source]
) -> Iterator[str]:
    """How `old` was made differently, in words that follow "holds shards made with"."""
    if old.job:
        yield "WriteShards"
    if old.tokenizer != tokenizer:
        yield "another tokenizer"
    yield from _differences(old.settings.model_dump(), sharding.model_dump())
    if [(s.name, s.weight) for s in old.sources] != [(s.name, s.weight) for s in sources]:
        yield "other sources or weights"
        return
    defaults = Reading().model_dump()
    for then, now in zip(old.sources, sources, strict=True):
        yield from _differences(defaults | then.reading, defaults | essentials(now.reading))


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for name, value in then.items():
        if value != now.get(name):
            yield f"{name} {value!r}, not {now.get(name)!r}"


def other_inputs(old: Manifest, corpora: Corpora) -> Iterator[str]:
    """How the inputs differ from those of `old`, in words that follow "holds shards made"."""
    inputs = [as_input(file, name) for name, corpus in corpora.items() for file in corpus.files]
    then, now = ({file.identity: file for file in files} for files in (old.inputs, inputs))
    for identity, file in now.items():
        if identity not in then:
            yield f"without {file.name}"
        elif not file.is_like(then[identity]):
            yield f"before {file.name} changed"
    yield from (f"with {file.name} too" for key, file in then.items() if key not in now)
    if [file.identity for file in old.inputs] != [file.identity for file in inputs]:
        yield "from these inputs in another order"


def news(corpora: Corpora, old: Manifest | None) -> tuple[Corpora, list[str]]:
    """Only the files that `old` lacks; and the names of those of its own that have changed.

    Queries are not kept, so an unknown URL may be a new version of any absent one of its name.
    """
    earlier = old.inputs if old else ()
    known = {file.identity: file for file in earlier}
    given = [(f, as_input(f, name)) for name, corpus in corpora.items() for f in corpus.files]
    absent = Counter(f.identity for f in earlier) - Counter(entry.identity for _, entry in given)
    doubtful = {(known[key].source, known[key].name) for key in absent}
    new, changed = {name: replace(corpus, files=[]) for name, corpus in corpora.items()}, []
    for file, entry in given:
        if entry.identity in known:
            if not entry.is_like(known[entry.identity]):
                changed.append(entry.name)
        elif web.is_url(entry.name) and (entry.source, entry.name) in doubtful:
            changed.append(entry.name)
        else:
            new[entry.source].files.append(file)
    return new, changed


def to_append(corpora: Corpora, old: Manifest, output: str) -> Corpora:
    """The files that `old` lacks. If one of its own has changed, none may be added."""
    new, changed = news(corpora, old)
    if changed:
        hint = " If its query names another file, name the old URL beside it to add it as new."
        raise TokenflowError(
            f"{changed[0]} has changed since it was encoded into {output}. Leave it out, or "
            f"encode everything again with --overwrite.{hint if web.is_url(changed[0]) else ''}"
        )
    return new


def warn_of_renamed(earlier: Sequence[Input], added: Sequence[Input]) -> None:
    """Files are known by their paths. Size and stamp may be alike by chance, so this only warns."""
    alike = {(file.source, file.size, file.stamp): file for file in earlier}
    for file in added:
        twin = alike.get((file.source, file.size, file.stamp))
        if twin and twin.path and not web.is_url(twin.path) and not storage.exists(twin.path):
            log.warning(
                f"{file.name} has the size and time of {twin.name}, which was encoded and is gone. "
                "If files were moved or renamed, their documents are now in the shards twice."
            )
            return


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
            "Encode all of it with --overwrite."
        )
