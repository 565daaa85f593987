"""Parallel steps that write pieces, and that a second run does not repeat."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.pipelines.runner import Runner
from tokenflow.shards.manifest import FileRecord
from tokenflow.shards.pieces import PieceStore
from tokenflow.shards.reader import check_size
from tokenflow.storage.versions import __version__
from tokenflow.storage.work import fingerprint
from tokenflow.transforms.job import Job


class Result(Protocol):
    def files(self) -> Iterable[FileRecord]: ...


R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Step:
    argument: Any
    size: int  # how far it moves the progress bar
    facts: Any  # all that its result depends on, beyond what its whole stage shares


@dataclass(frozen=True)
class Steps:
    runner: Runner
    store: PieceStore

    def run(
        self,
        label: str,
        function: Callable[[Any, str, Job], R],
        result: type[R],
        steps: Sequence[Step],
        facts: Any = None,
        unit: str = " tokens",
    ) -> list[R]:
        """`function(argument, stem, job)` for each step. It names its files after `stem`."""
        shared = fingerprint(__version__, label, self.store.ids, facts)
        tasks = [(s.argument, s.size, f"pieces/{fingerprint(shared, s.facts)}") for s in steps]
        once = functools.partial(_once, function, result, self.store)
        return self.runner.map(once, tasks, label, sum(step.size for step in steps), unit)


def _once(
    function: Callable[[Any, str, Job], R],
    kind: Any,
    store: PieceStore,
    task: tuple[Any, int, str],
    job: Job,
) -> R:
    argument, size, stem = task
    marker = store.locate(f"{stem}.json")
    # Whatever is wrong with an earlier result, doing the work again mends it.
    with suppress(FileNotFoundError, ValueError, DataError):
        result = _adapter(kind).validate_python(json.loads(storage.read(marker)))
        for stored in result.files():
            check_size(store.folder, stored)
        job.advance(size)
        return result
    result = function(argument, stem, job)
    storage.write(marker, json.dumps(_adapter(kind).dump_python(result)).encode())
    return result


_adapter = functools.cache(TypeAdapter)
