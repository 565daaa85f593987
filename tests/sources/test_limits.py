"""Each limit in docs/inputs.md, tried under caps on memory and time; and long documents."""

import gzip
import json
import subprocess
import sys

import pytest

import tokenflow
from tests.conftest import ROOT
from tests.shards.corpus import TOKENIZER, contents
from tests.sources.samples import CODECS, FORMATS, documents, warc, wet

MEMORY = 600_000_000  # of which the libraries take half
LONG = 160_000_000
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")


def aliases(depth):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, depth))
    return "a0: &a0 [x]\n" + "".join(lines)


def card(yaml):
    return {"README.md": f"---\n{yaml}\n---\n", "a.txt": "a"}


def endless(start):
    """Unpacks to 100 MB, without a line's end."""
    return gzip.compress(start) + gzip.compress(b"a" * 10**6) * 100


SMALL_RECORDS = ["--max-record-size", "10MB"]
# What is refused: the files, flags and message. A name that ends in .yaml is a config to run.
REFUSED = {
    "text": (lambda: {"a.txt.gz": endless(b"")}, SMALL_RECORDS, "--max-record-size"),
    "json": (lambda: {"a.jsonl.gz": endless(b'{"text": "')}, SMALL_RECORDS, "--max-record-size"),
    "csv": (lambda: {"a.csv.gz": endless(b'text\n"')}, SMALL_RECORDS, "--max-record-size"),
    "wet": (
        lambda: {"a.wet": warc("conversion", b"").replace(b"Length: 0", b"Length: 9" + b"9" * 15)},
        [],
        "--max-record-size",
    ),
    "wet header": (lambda: {"a.wet.gz": endless(b"WARC/1.0\r\n")}, [], "longer than 1 MiB"),
    "nesting": (lambda: {"a.jsonl": '{"a": ' + "[" * 10**7 + "\n"}, [], "200"),
    "fields": (lambda: {"a.csv": "text\n" + "," * 10**7 + "\n"}, [], "fields"),
    "header": (lambda: {"a.csv": "text" + "," * 10**7 + "\n"}, [], "fields"),
    "titles": (lambda: {"a.csv": "title\n" * 10**6 + "id,text\n"}, [], "no column"),
    "bomb": (lambda: {"a.txt.zst": CODECS["zst"](bytes(10**8)) * 1000}, [], "1,000 times"),
    "long card": (lambda: card("configs:\n" + "- a\n" * 10**6), [], "2 MiB"),
    "deep card": (lambda: card("configs: " + "[" * 10**5), [], "does not list its configs"),
    "card's aliases": (lambda: card(aliases(12) + "configs: *a11"), [], "1,000,000 values"),
    "card's stars": (
        lambda: card(f"configs: [{{config_name: a, data_files: '{'a*' * 30}'}}]"),
        [],
        "6 stars",
    ),
    "long config": (lambda: {"a.yaml": "#" * (17 << 20)}, [], "16 MiB"),
    "deep config": (lambda: {"a.yaml": "a: " + "[" * 10**5}, [], "deep"),
    "config's aliases": (lambda: {"a.yaml": aliases(12)}, [], "1,000,000 values"),
    "repeats": (lambda: {"a.txt": "a"}, ["--pattern", "(?:(?:a{1000}){1000}){1000}"], "repeats"),
    "backtracking": (
        lambda: {"a.txt": ("a" * 24 + "!\n") * 10**5},
        ["--separator", r"\n", "--pattern", r"(a|aa)+\b$", "--workers", "1"],
        "for each MB",
    ),
    "condition": (
        lambda: {"a.jsonl": '{"text": "a"}'},
        ["--where", "(" * 10**4 + "text = 'a'" + ")" * 10**4],
        "50",
    ),
}


def capped(commands):
    words = json.dumps({name: list(map(str, own)) for name, own in commands.items()})
    command = [sys.executable, "-m", "tests.sources.capped"]
    return json.loads(subprocess.check_output(command, input=words.encode(), cwd=ROOT))


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    commands = {}
    for case, (files, flags, _) in REFUSED.items():
        folder = tmp_path_factory.mktemp("limit")
        commands[case] = ["count", folder, "-o", f"{folder}.parquet", *flags]
        for name, data in files().items():
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
            if name.endswith(".yaml"):
                commands[case] = ["run", folder / name]
    return capped(commands)


@linux
@pytest.mark.slow
@pytest.mark.parametrize("case", REFUSED)
def test_input_past_a_limit_is_refused(refusals, case):
    status, said, peak = refusals[case]
    assert status in (1, 2) and REFUSED[case][2] in said and "Traceback" not in said
    assert peak < MEMORY


@linux
@pytest.mark.slow
def test_memory_does_not_grow_with_a_document(tmp_path):
    text = "It is a long story, told 12 times. " * (LONG // 35)
    (tmp_path / "a.csv").write_text(f'text\n"{text}"\n')
    (tmp_path / "a.jsonl").write_text(f'{{"text": "{text}"}}\n')
    TOKENIZER.save(tmp_path / "tok")
    encode = ["encode", "-t", tmp_path / "tok", "-o", tmp_path / "out", "--overwrite"]
    commands = {
        "count": ["count", tmp_path / "a.jsonl", "-o", tmp_path / "counts.parquet"],
        "encode": [*encode, tmp_path / "a.csv", "--shuffle", "1"],
    }
    for status, said, peak in capped(commands).values():
        assert status == 0 and peak < MEMORY, said
    assert tokenflow.open_shards(tmp_path / "out").tokens == len(text) + 1


@pytest.mark.parametrize(
    "settings", [{}, {"pattern": r"\w+|\W", "normalize": "nfd", "capcode": True}]
)
def test_a_document_in_a_file_gets_the_ids_that_it_gets_in_memory(
    save, tmp_path, monkeypatch, settings
):
    texts = ["Short.", "".join(documents(900)), "Again."]
    save("in/a.txt", texts[1]), save("in/b.jsonl", FORMATS["a.jsonl"](texts))
    save("in/c.wet", wet(texts)), save("in/d.csv", FORMATS["a.csv"](texts))
    monkeypatch.setattr("tokenflow.sources.formats.delimited.BATCH_BYTES", 5000)
    tokenizer = tokenflow.train(tokenflow.Text(texts[1]), vocab_size=280, **settings)
    options = {"eos": False, "shuffle": 0, "workers": 1}
    tokenflow.encode(tmp_path / "in", tokenizer, tmp_path / "memory", **options)
    monkeypatch.setattr("tokenflow.spill.MOST_IN_MEMORY", 20_000)
    monkeypatch.setattr("tokenflow.spill._FEW", 100)
    monkeypatch.setattr("tokenflow.shards.pieces._LONGEST", 5000)
    tokenflow.encode(tmp_path / "in", tokenizer, tmp_path / "files", **options)
    assert contents(tmp_path / "files") == contents(tmp_path / "memory")
