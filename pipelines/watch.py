"""Following a folder or bucket: each round appends the files that have come to rest.

The manifest is the only record of what was taken, and it changes in one step, so a file is
encoded exactly once however often the process is stopped.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from tokenflow import storage
from tokenflow.console import log, plural
from tokenflow.shards import history, publish
from tokenflow.shards.manifest import Manifest
from tokenflow.sources import Corpora
from tokenflow.sources.part import File

# What downloaders and copiers call a file until it is whole.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".incomplete", "._copying_")


def watch(
    output: str,
    base: Manifest | None,
    settle_seconds: float,
    find: Callable[[], Corpora],
    append: Callable[[Corpora, Manifest | None], Manifest],
) -> Manifest:
    """Run until Ctrl-C, then mark the output complete. After an error it is not."""
    if base:
        publish.mark(output, base, complete=False)
    log.info("Watching for new files. Press Ctrl-C to finish.")
    found: Corpora = {}
    new: Corpora = {}
    warned: set[str] = set()
    try:
        while True:
            # A File holds its size and stamp, so one seen in the last round too has rested since.
            seen = set(_files(new))
            new, changed = history.news(found := find(), base)
            remarks = {remark for corpus in found.values() for remark in corpus.remarks}
            remarks |= {
                f"{n} changed after it was encoded, and is not read again." for n in changed
            }
            for remark in sorted(remarks - warned):
                log.warning(remark)
            warned |= remarks
            ready, looked = _finished(new, seen), time.monotonic()
            if count := len(_files(ready)):
                base = append(ready, base)
                log.info(f"Added {plural(count, 'file')}: {plural(base.tokens, 'token')} in all.")
            time.sleep(max(looked + settle_seconds - time.monotonic(), 0))
    except KeyboardInterrupt:
        if not base:
            raise
    last = Manifest.load(output)
    if waiting := [file.name for file in _files(history.news(found, last)[0]) if file.size]:
        log.warning(
            f"Left {plural(len(waiting), 'file')} not yet encoded, such as {waiting[0]}. "
            "Run again with --append or --watch to add what is left."
        )
    return publish.mark(output, last, complete=True)


def _files(corpora: Corpora) -> list[File]:
    return [file for corpus in corpora.values() for file in corpus.files]


def _finished(new: Corpora, seen: set[File]) -> Corpora:
    rested = {f for f in _files(new) if f.size and not f.name.lower().endswith(_UNFINISHED)} & seen
    if local := [file for file in rested if not storage.is_remote(file.path)]:
        busy = _open_for_writing()
        rested -= {file for file in local if str(Path(file.path).resolve()) in busy}
    return {name: replace(c, files=[f for f in c.files if f in rested]) for name, c in new.items()}


def _open_for_writing() -> set[str]:
    """As far as this user may know. A writer can pause for longer than any settling time."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {f.path for f in process.open_files() if getattr(f, "mode", "w") != "r"}
    return paths
