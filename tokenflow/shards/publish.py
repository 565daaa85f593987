"""Giving finished shards their public names, and a manifest."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError, TokenflowError
from tokenflow.interchange import chat_style, side_files, tokenflow_json, tokenizer_json
from tokenflow.interchange.common import Inexact
from tokenflow.shards import history, journal
from tokenflow.shards.assemble import Assembled
from tokenflow.shards.formats.base import Format
from tokenflow.shards.manifest import NAME, TOKENIZER, FileRecord, Manifest, Shard, Split
from tokenflow.shards.pieces import PieceStore
from tokenflow.storage import checked, work
from tokenflow.storage.grouped import Grouped
from tokenflow.tokenizer import Tokenizer

Group = tuple[str | None, Split]  # the shards of one source's folder and one split


class Publication:
    """Gives files their public names, on top of the output that is being appended to, if any."""

    def __init__(
        self, store: PieceStore, format: Format, output: str, base: Manifest | None
    ) -> None:
        self.store, self.format, self.output, self.base = store, format, output, base
        self.shards = list(base.shards if base else ())
        self.extras = {stored.path: stored for stored in (base.extras if base else ())}
        self._moves: dict[str, FileRecord] = {}

    def add_shards(self, groups: Mapping[Group, Sequence[Assembled]]) -> None:
        numbers = Counter((shard.source, shard.split) for shard in self.shards)
        for (source, split), assembled in groups.items():
            folder = f"{source}/" if source else ""
            name = self.format.val_name if split == "val" else split
            filled = [shard for shard in assembled if shard.piece.tokens]
            for number, shard in enumerate(filled, numbers[source, split]):
                stem, piece = self.format.stem.format(split=name, number=number), shard.piece
                entry = Shard(
                    split=split,
                    source=source,
                    documents=piece.documents,
                    tokens=piece.tokens,
                    padding=piece.padding,
                    trained=piece.trained,
                    data=self._name(piece.data, f"{folder}{stem}{self.format.suffix}"),
                    index=self._name(piece.index, f"{folder}index/{split}-{number:05}.arrow"),
                    extras=tuple(
                        self._name(stored, f"{folder}{stem}{suffix}")
                        for suffix, stored in shard.beside.items()
                    ),
                )
                self.shards.append(entry)
        for source in dict.fromkeys(source for source, _ in groups):
            own = [shard for shard in self.shards if shard.source == source]
            for name, data in self.format.in_folder(self.store.ids, own).items():
                self._add_extra(f"{source}/{name}" if source else name, data)

    def add_hashes(self, runs: Sequence[Grouped]) -> None:
        for number, run in enumerate(runs, len(history.hashes_in(self.output, self.base))):
            inside = run.path.removeprefix(f"{self.store.folder}/")
            stored = FileRecord(path=inside, size=run.size, checksum=run.checksum)
            path = f"dedup/{number:05}{history.HASHES}"
            self.extras[path] = self._name(stored, path)

    def add_tokenizer(self, tokenizer: Tokenizer) -> None:
        if self.base:
            return
        files = {tokenflow_json.NAME: tokenflow_json.dumps(tokenizer)}
        if self.format.names_tokenizer:
            try:
                files |= tokenizer_json.files(replace(tokenizer, carried={}), force=False)
            except Inexact as reason:
                log.warning(f"AutoTokenizer cannot load the copy of this tokenizer: {reason}.")
        if self.store.ids.masks:  # the template decides ids too
            files[side_files.CONFIG] = chat_style.saved_config(tokenizer)
        for name, data in files.items():
            self._add_extra(f"{TOKENIZER}/{name}", data)

    def publish(self, old: Manifest | None, **fields: Any) -> Manifest:
        """Replace `old`, with a manifest that has these other fields."""
        ours = {stored.path for stored in old.files()} if old else set()
        for path in sorted(_existing(self.output, self._moves) - ours):
            self._step_around(path)
        manifest = Manifest(
            ids=self.store.ids,
            shards=tuple(self.shards),
            extras=tuple(self.extras.values()),
            **fields,
        )
        if self.base:
            history.warn_of_renamed(self.base.inputs, manifest.inputs[len(self.base.inputs) :])
        plan = journal.Journal(
            moves={path: stored.path for path, stored in self._moves.items()},
            removals=sorted(ours - {stored.path for stored in manifest.files()}),
            withdraw=bool(old and not self.base),
        )
        journal.commit(plan, manifest, self.store.folder, self.output)
        return manifest

    def _name(self, stored: FileRecord, path: str) -> FileRecord:
        self._moves[path] = stored
        return stored.model_copy(update={"path": path})

    def _add_extra(self, path: str, data: bytes) -> None:
        if path not in self.extras or self.extras[path].checksum != checked.checksum(data):
            self.extras[path] = self._name(self.store.put(f"extras/{path}", data), path)

    def _step_around(self, path: str) -> None:
        """A file that no manifest lists is the user's. It may stay if it is what we would write."""
        location = storage.join(self.output, path)
        if storage.is_folder(location) or storage.checksum(location) != self._moves[path].checksum:
            raise TokenflowError(
                f"{location} is in the way, and no manifest says that tokenflow wrote it. "
                "Move it, then run the same command to finish."
            )
        if not journal.was_begun(self.store.folder):
            del self._moves[path]
            self.extras.pop(path, None)


def published(output: str) -> Manifest | None:
    if not storage.exists(storage.join(output, NAME)):
        return None
    try:
        return Manifest.load(output)
    except DataError as error:
        raise DataError(
            f"{error}\nWithout it, there is no telling which files tokenflow wrote. "
            "Empty the folder yourself, or choose another output."
        ) from None


def mark(output: str, manifest: Manifest, complete: bool) -> Manifest:
    """Say whether the output may still grow."""
    if manifest.complete != complete:
        manifest = manifest.model_copy(update={"complete": complete})
        storage.write(draft := storage.join(output, work.NAME, "marked.json"), manifest.to_json())
        checked.deliver(draft, storage.join(output, NAME))
    return manifest


def _existing(output: str, paths: Collection[str]) -> set[str]:
    """Those of `paths` that exist, by one listing of each folder."""
    folders = {path[: path.rfind("/") + 1] for path in paths}
    listed = {f + name for f in folders for name in storage.names_in(storage.join(output, f))}
    return listed & set(paths)
