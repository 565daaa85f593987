"""Write the files that the manual's examples read, in the working folder."""

import json
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def chat(number, answer):
    return [
        {"role": "user", "content": f"What is twice {number}?"},
        {"role": "assistant", "content": f"It is {answer}."},
    ]


modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
texts = [module.read_text(encoding="utf-8") for module in modules]
rows = [{"text": text, "id": f"doc-{n}", "language": "en"} for n, text in enumerate(texts)]

Path("corpus").mkdir(exist_ok=True)
for n in range(3):
    pq.write_table(pa.Table.from_pylist(rows[n::3]), f"corpus/part-{n}.parquet")
Path("notes.txt").write_text(texts[0], encoding="utf-8")
write_lines("articles.jsonl", ({"text": text[:500]} for text in texts))
write_lines("chats.jsonl", ({"messages": chat(n, 2 * n)} for n in range(200)))
write_lines("pairs.jsonl", ({"chosen": chat(n, 2 * n), "rejected": chat(n, -1)} for n in range(50)))
