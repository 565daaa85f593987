"""A benchmark corpus: the same documents as text, JSON Lines and Parquet."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SEPARATOR = "<|endoftext|>"
FORMS = ("txt", "jsonl", "parquet")
FILE_BYTES = 64_000_000


@dataclass(frozen=True)
class Corpus:
    folder: Path

    def files(self, form: str = "txt") -> list[Path]:
        return sorted((self.folder / form).iterdir())

    def repeated(self, scratch: Path, times: int) -> list[Path]:
        """Links to the text's files, so many to each."""
        (folder := scratch / f"{times}-times").mkdir(exist_ok=True)
        for copy in range(times):
            for file in self.files():
                if not (link := folder / f"{copy}-{file.name}").exists():
                    link.symlink_to(file.resolve())
        return sorted(folder.iterdir())

    def share(self, files: int) -> float:
        """How much of the text the first few files hold."""
        sizes = [file.stat().st_size for file in self.files()]
        return sum(sizes[:files]) / sum(sizes)

    @staticmethod
    def write(
        folder: Path, rows: Iterable[dict[str, str]], forms: Sequence[str] = FORMS
    ) -> "Corpus":
        for form in forms:
            (folder / form).mkdir(parents=True, exist_ok=True)
        part: list[dict[str, str]] = []
        size = number = 0
        for row in rows:
            part.append(row)
            size += len(row["text"].encode())
            if size >= FILE_BYTES:
                _write_part(folder, number, part, forms)
                part, size, number = [], 0, number + 1
        if part:
            _write_part(folder, number, part, forms)
        return Corpus(folder)


class Prose(NamedTuple):
    """The two files of the prose set."""

    train: Path
    heldout: Path

    @staticmethod
    def within(folder: str | Path) -> "Prose":
        return Prose(Path(folder, "prose.train.txt"), Path(folder, "prose.heldout.txt"))


def documents(file: str | Path) -> list[str]:
    return Path(file).read_bytes().decode().split(SEPARATOR)


def write_jsonl(path: Path, rows: Iterable[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8") as out:
        out.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _write_part(
    folder: Path, number: int, rows: list[dict[str, str]], forms: Sequence[str]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for form in forms:
        path = folder / form / f"part-{number:02d}.{form}"
        if form == "txt":
            path.write_bytes(SEPARATOR.join(row["text"] for row in rows).encode())
        elif form == "jsonl":
            write_jsonl(path, rows)
        else:
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1000)
