"""Small corpora, and a tokenizer whose ids are plain to see: each byte is its own id."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import tokenflow
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.tokens import BYTES

EOS, BOS, PAD = 256, 257, 258
_ADDED = AddedToken("<|endoftext|>", EOS), AddedToken("<s>", BOS), AddedToken("<pad>", PAD)
TOKENIZER = tokenflow.Tokenizer(Vocabulary(BYTES, added=_ADDED))


def ids_of(text):
    return [*text.encode(), EOS]


def some_texts(count, seed=0, longest=60):
    """All different, and of very different lengths."""
    generator = random.Random(seed)
    return [
        f"{seed}.{number} "
        + "".join(generator.choices("abc é日\n", k=generator.randrange(longest)))
        for number in range(count)
    ]


def write_jsonl(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"text": text, "id": f"{path.stem}/{n}"}) for n, text in enumerate(texts))
    path.write_text("".join(line + "\n" for line in lines))
    return path


def documents(folder, split="train", **options):
    return [ids.tolist() for ids in tokenflow.open_shards(folder, split, **options)]


def table_rows(folder, split="train"):
    if (state := folder / split / "state.json").exists():
        names = [entry["filename"] for entry in json.loads(state.read_text())["_data_files"]]
        tables = [pa.ipc.open_stream(folder / split / name).read_all() for name in names]
        return pa.concat_tables(tables).to_pylist()
    return pq.read_table(folder / split).to_pylist()


def contents(folder):
    """Every file under a folder, hidden ones too."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
