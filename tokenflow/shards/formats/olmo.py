"""OLMo: bare ids, despite the suffix, with a table of the documents beside them."""

import csv
import gzip
import io

from tokenflow.shards.formats.base import Contents, Format, MaskFile


def _documents(shard: Contents) -> bytes:
    packed = io.BytesIO()
    bounds, at = shard.bounds, 0
    with (
        gzip.GzipFile("", "wb", 1, packed, mtime=0) as compressed,
        io.TextIOWrapper(compressed, "utf-8", "backslashreplace", newline="") as text,
    ):
        for batch in shard.index.to_batches(1 << 16):
            rows = batch["row"].to_pylist()
            names = [shard.file_names[file] if file >= 0 else "" for file in batch["file"].tolist()]
            # The reader takes every line for a record, quoted or not.
            ids = [" ".join((name or "").splitlines()) for name in batch["id"].to_pylist()]
            starts, ends = bounds[at:][: len(rows)].tolist(), bounds[at + 1 :][: len(rows)].tolist()
            csv.writer(text).writerows(zip(starts, ends, ids, names, rows, strict=True))
            at += len(rows)
    return packed.getvalue()


FORMAT = Format(
    "{split}/part-{number:05}",
    ".npy",
    beside={".csv.gz": _documents},
    mask_file=MaskFile(".mask"),  # not .npy, or a pattern for the ids would match it
    names_inputs=True,
    holds=("text", "chats"),
)
