"""Following a folder or bucket: each round appends the files that have come to rest.

The manifest is the only record of what was taken, and it changes in one step, so a file is
encoded exactly once however often the process is stopped.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from tokenflow import storage
from tokenflow.console import log, plural
from tokenflow.shards import publish
from tokenflow.shards.manifest import Manifest
from tokenflow.shards.mixing import Source
from tokenflow.sources.part import File

if TYPE_CHECKING:
    from tokenflow.pipelines.encode import EncodeJob, Files

# What downloaders and copiers call a file until it is whole.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".incomplete", "._copying_")


def watch(job: EncodeJob, named: Sequence[Source]) -> Manifest:
    """Run until Ctrl-C, then mark the output complete. After an error it is not."""
    base = None if job.settings.overwrite else job.old
    if base:
        job.check_settings(base, named)
        publish.mark(job.output, base, complete=False)
    log.info("Watching for new files. Press Ctrl-C to finish.")
    new: Files = {}
    seen: set[File] = set()
    warned: set[str] = set()
    try:
        while True:
            new, changed = job.news(job.find(named), base)
            for name in sorted({file.name for file in changed} - warned):
                log.warning(f"{name} changed after it was encoded, and is not read again.")
                warned.add(name)
            # A File holds its size and stamp, so one seen in the last round too has rested since.
            ready = _finished(new, seen)
            seen = {file for files in new.values() for file in files}
            looked = time.monotonic()
            if count := sum(map(len, ready.values())):
                base = job.write(ready, base)
                storage.remove(job.store.locate("pieces"))
                log.info(f"Added {plural(count, 'file')}: {plural(base.tokens, 'token')} in all.")
            time.sleep(max(looked + job.settings.settle_seconds - time.monotonic(), 0))
    except KeyboardInterrupt:
        if not base:
            raise
    finally:
        publish.finish(job.store.folder, job.output)
    last = Manifest.load(job.output)
    left, _ = job.news(new, last)
    if waiting := [file.name for files in left.values() for file in files if file.size]:
        log.warning(
            f"Left {plural(len(waiting), 'file')} not yet encoded, such as {waiting[0]}. "
            "Run again with --append or --watch to add what is left."
        )
    return publish.mark(job.output, last, complete=True)


def _finished(new: Files, seen: set[File]) -> Files:
    def has_rested(file: File) -> bool:
        return file in seen and file.size > 0 and not file.name.lower().endswith(_UNFINISHED)

    rested = {source: list(filter(has_rested, files)) for source, files in new.items()}
    local = {f.path for files in rested.values() for f in files if not storage.is_remote(f.path)}
    busy = _open_for_writing() if local else set()
    return {
        source: [f for f in files if f.path not in local or str(Path(f.path).resolve()) not in busy]
        for source, files in rested.items()
    }


def _open_for_writing() -> set[str]:
    """As far as this user may know. A writer can pause for longer than any settling time."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {f.path for f in process.open_files() if getattr(f, "mode", "w") != "r"}
    return paths
