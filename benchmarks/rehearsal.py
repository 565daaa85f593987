"""A real job on a made-up listing. All is done but the steps that would touch text or tokens."""

import json
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tokenflow
from tokenflow import storage
from tokenflow.counts import ChunkCounts
from tokenflow.counts.tables import CountTable
from tokenflow.errors import PartDone
from tokenflow.pipelines.count import count_to_file
from tokenflow.pipelines.runners.local import SHARES
from tokenflow.settings import CountSettings
from tokenflow.shards.assemble import Assembled
from tokenflow.shards.manifest import FileRecord
from tokenflow.shards.pieces import Piece
from tokenflow.shards.shuffle import Dealt
from tokenflow.sources.listing import Tree
from tokenflow.sources.part import File, Ledger
from tokenflow.storage import checked, work
from tokenflow.transforms import job
from tokenflow.transforms.read import Receipt
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.tokens import BYTES

_ROOT, _SUM = "/made-up/corpus", "0" * 32
_BYTES_PER_TOKEN, _TOKENS_PER_DOCUMENT = 4, 1000
_TOKENIZER = Vocabulary(BYTES, added=(AddedToken("<|endoftext|>", 256),))


class _RehearsedError(Exception):
    """It stops the job before files would be moved, and so keeps the work folder."""


def rehearse(
    command: str, files: int, size: int, output: Path, shares: int = 0, **more: Any
) -> Any:
    """Figures of `count` or `encode`. With `shares`, it is planned as for so many machines."""
    figures: Counter[str] = Counter()
    target = output / "counts.parquet"
    folder = output / (f"{work.NAME}-{target.name}" if command == "count" else work.NAME)
    if shares:
        storage.write(str(folder / SHARES), str(shares).encode())
    settings, started = {"workers": 1, "quiet": True, **more}, time.process_time()
    with ExitStack() as patches, suppress(_RehearsedError, PartDone):
        for name, stand_in in _stand_ins(files, size, figures).items():
            patches.enter_context(patch(f"tokenflow.{name}", stand_in))
        if command == "count":
            count_to_file(_ROOT, target, CountSettings.parse(settings))
        else:
            tokenflow.encode(_ROOT, tokenflow.Tokenizer(_TOKENIZER), output, **settings)
    figures["seconds"] += time.process_time() - started
    return figures


def main(arguments: str, report: str) -> None:
    given = json.loads(arguments)
    figures = rehearse(**given | {"output": Path(given["output"])})
    Path(report).write_text(json.dumps(figures))


def _stand_ins(files: int, size: int, figures: Any) -> dict[str, Callable[..., Any]]:
    real_once, real_process, real_read = work.once, job._Step.process, checked.read_sealed

    def once(folder: str, facts: Any, kind: Any, make: Any, *more: Any) -> Any:
        def made_up(stem: str) -> Any:
            figures["steps"] += 1
            if facts[0] == "counting":
                return _counted(stem, facts[-1])
            return _encoded(stem, facts[1][0]) if facts[0] == "encoding" else make(stem)

        return real_once(folder, facts, kind, made_up, *more)

    def read_sealed(location: str) -> bytes:
        figures["records_read"] += 1
        return real_read(location)

    def process(step: Any, element: Any, *more: Any) -> Iterator[Any]:
        for result in real_process(step, element, *more):
            # Tables' references are small and many; a gathered list never leaves its worker.
            if step.function.__name__ not in ("count", "_listed"):
                started, weight = time.process_time(), len(pickle.dumps(result))
                figures["seconds"] -= time.process_time() - started
                figures["largest"] = max(figures["largest"], weight)
                figures["shipped"] += weight * (step.function.__name__ == "_take")
            yield result

    def deal(store: Any, block: Any, piles: int, seed: str, stem: str) -> Dealt:
        figures["ranges_read"] += len(block)
        tokens = sum(span.tokens for span in block)
        bounds = [tokens * pile // piles for pile in range(piles + 1)]
        documents = [_documents(stop - start) for start, stop in pairwise(bounds)]
        whole = sum(span.piece.documents * span.tokens // span.piece.tokens for span in block)
        return Dealt(_piece(stem, tokens, whole), bounds, documents)

    def assemble(assembler: Any, spans: Any, stem: str) -> Assembled:
        figures["ranges_read"] += 0 if assembler.is_ready(spans) else len(spans)
        return Assembled(_piece(stem, sum(span.tokens for span in spans)), {})

    def summed(tables: Any, splitting: Any, *_: Any) -> list[ChunkCounts]:
        figures["ranges_read"] += len(tables)
        return [ChunkCounts.from_dict({"made up": 1})]

    def commit(journal: Any, manifest: Any, *_: Any) -> None:
        figures.update(manifest=len(manifest.to_json()), shards=len(manifest.shards))
        figures.update(inputs=len(manifest.inputs), tokens=manifest.tokens)
        raise _RehearsedError

    def stop(*_: Any) -> None:
        raise _RehearsedError

    return {
        "sources.listing.tree_at": lambda location: _listing(files, size),
        "storage.work.once": once,
        "storage.work._is_intact": lambda folder, result: True,
        "storage.checked.read_sealed": read_sealed,
        "transforms.job._Step.process": process,
        "shards.shuffle.deal": deal,
        "shards.assemble.Assembler.__call__": assemble,
        "counts.tables.summed": summed,
        "counts.saved.save": stop,
        "shards.journal.commit": commit,
        # Made-up pieces do not keep their documents' number.
        "shards.publish.Manifest": lambda **own: tokenflow.Manifest.model_construct(**own),
    }


def _listing(files: int, size: int) -> Tree:
    """In folders of a thousand, from half the mean size to one and a half times."""
    found: dict[str, File | None] = {}
    for number in range(files):
        name = f"crawl-{number // 1000:04}/part-{number:07}.jsonl"
        own = size * (501 + 2 * (number * 919 % 500)) // (1000 * files)
        stamp = str(1_700_000_000 * 10**9 + number)
        found[name] = File(f"{_ROOT}/{name}", f"corpus/{name}", "jsonl", own, stamp)
    return Tree(_ROOT, "corpus/", found, False, False)


def _documents(tokens: int) -> int:
    return -(-tokens // _TOKENS_PER_DOCUMENT)


def _piece(stem: str, tokens: int, documents: int = 0) -> Piece:
    ids, index, sums = (
        FileRecord(path=stem + ending, size=2 * tokens, checksum=work.fingerprint(stem, ending))
        for ending in ("-ids.tokens", ".arrow", "-ids.sums")
    )
    return Piece(
        {"ids": ids}, index, documents or _documents(tokens), tokens, 0, sums={"ids": sums}
    )


def _encoded(stem: str, parts: Any) -> Any:
    records = [_documents(part.size // _BYTES_PER_TOKEN) for part in parts]
    size, total = sum(part.size for part in parts), sum(records)
    piece = _piece(f"{stem}-train", size // _BYTES_PER_TOKEN, total)
    return {"train": piece}, Receipt(Ledger(total, total, size), records)


def _counted(stem: str, buckets: int) -> Any:
    tables = [(n, CountTable(f"{stem}.counts", n, 1, 1, _SUM)) for n in range(buckets)]
    return tables, Ledger(1, 1, 1), 1
