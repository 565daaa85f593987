"""The same documents in every format, written by other people's writers."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import pyarrow as pa
import pyarrow.parquet as pq

SEPARATOR = "<|endoftext|>"
_WORDS = [
    "the",
    " café",
    " naïve",
    "\n",
    "\r\n",
    "\t",
    '"',
    "\\",
    ",",
    ";",
    " 東京",
    "🙂",
    "]",
    "}",
]


def documents(count=60, seed=0, longest=60):
    rng = random.Random(seed)
    return [f"{i}" + "".join(rng.choices(_WORDS, k=rng.randrange(longest))) for i in range(count)]


def records(texts):
    return [{"id": i, "text": text, "more": [1.5, {"text": None}]} for i, text in enumerate(texts)]


def table(texts):
    return pa.table({"id": range(len(texts)), "text": pa.array(texts, pa.string())})


def jsonl(texts, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records(texts)).encode()


def delimited(texts, **options):
    csv.writer(out := io.StringIO(newline=""), **options).writerows(
        [("id", "text"), *enumerate(texts)]
    )
    return out.getvalue().encode()


def parquet(data, **options):
    pq.write_table(data, out := io.BytesIO(), **{"row_group_size": 7} | options)
    return out.getvalue()


def arrow(data, new=pa.ipc.new_file, compression=None):
    out, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with new(out, data.schema, options=options) as writer:
        writer.write_table(data, max_chunksize=7)
    return out.getvalue()


def warc(kind, content, **headers):
    """One record, as Common Crawl writes it."""
    fields = {"WARC-Type": kind, "WARC-Date": "2024-02-20T21:10:55Z"}
    fields |= {f"WARC-{name.replace('_', '-')}": value for name, value in headers.items()}
    fields |= {"Content-Type": "text/plain", "Content-Length": len(content)}
    header = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"WARC/1.0\r\n{header}\r\n".encode() + content + b"\r\n\r\n"


def wet_records(texts):
    yield warc("warcinfo", b"isPartOf: CC-MAIN-2024-10\r\n")
    for i, text in enumerate(texts):
        yield warc("conversion", text.encode(), Target_URI=f"https://example.org/{i}")


def wet(texts):
    return b"".join(wet_records(texts))


TEXTUAL = {
    "a.txt": lambda texts: SEPARATOR.join(texts).encode(),
    "a.jsonl": jsonl,
    "raw.ndjson": lambda texts: jsonl(texts, ensure_ascii=False),
    "lines.json": jsonl,
    "array.json": lambda texts: json.dumps(records(texts), ensure_ascii=False).encode(),
    "indented.json": lambda texts: json.dumps(records(texts), indent=2).encode(),
    "objects.json": lambda texts: jsonl(texts, indent=2),
    "a.csv": delimited,
    "semicolons.csv": lambda texts: delimited(texts, delimiter=";"),
    "a.tsv": lambda texts: delimited(texts, delimiter="\t"),
}
FORMATS = TEXTUAL | {
    "a.parquet": lambda texts: parquet(table(texts), write_page_checksum=True),
    "file.arrow": lambda texts: arrow(table(texts)),
    "a.feather": lambda texts: arrow(table(texts), compression="lz4"),
    "stream.arrow": lambda texts: arrow(table(texts), pa.ipc.new_stream),
}
CODECS = {
    "gz": lambda data: gzip.compress(data, mtime=0),
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
