import base64
import gzip
import json
import re
from collections import Counter

import pytest

import tokenflow
from tokenflow.report import run
from tokenflow.tokenizer import Tokenizer


def counts_in(page):
    packed = re.search(r'type="application/gzip">(.*?)<', page)[1]
    [vocabulary] = json.loads(gzip.decompress(base64.b64decode(packed)))
    return +Counter(dict(enumerate(vocabulary["counts"])))


@pytest.mark.parametrize(
    "settings", [{}, {"bos": True, "bos_token": "<|endoftext|>", "sequence_length": 64}]
)
def test_run_leaves_a_report_of_what_it_wrote(cli, corpus, rows, tmp_path, settings):
    config = {"inputs": str(corpus), "vocab_size": 600, "shard_tokens": 2048, **settings}
    (tmp_path / "run.yaml").write_text(json.dumps(config))
    assert cli("run", tmp_path / "run.yaml", "-o", tmp_path / "out").returncode == 0
    page = (tmp_path / "out/report.html").read_text()
    tokenizer = Tokenizer.load(tmp_path / "out/tokenizer")
    documents = [tokenizer.encode(row["text"]) for row in rows]
    counts = Counter(id for ids in documents for id in ids)
    size = sum(len(row["text"].encode()) for row in rows)
    assert counts_in(page) == counts
    assert f"<td>{counts.total():,}</td>" in page
    assert f"<td>{size / counts.total():.3f}</td>" in page
    for context in (32, 128, 512):
        share = sum(len(ids) <= context for ids in documents) / len(rows)
        assert f'"{share:.1%} fit in {context} tokens"' in page
    assert "Cutoff 2 keeps" in page
    assert "even sample" not in page


def test_a_large_output_is_sampled_and_the_page_says_so(corpus, trained, tmp_path, monkeypatch):
    for name, value in {"WINDOWS": 10, "WINDOW_TOKENS": 100, "INDEXES": 2}.items():
        monkeypatch.setattr(run, name, value)
    tokenflow.encode(corpus, trained, tmp_path / "shards", eos=False, shard_tokens=1000, quiet=True)
    run.write_report(tmp_path / "report.html", tmp_path / "shards")
    page = (tmp_path / "report.html").read_text()
    ids = [
        id for document in tokenflow.open_shards(tmp_path / "shards") for id in document.tolist()
    ]
    starts = [len(ids) * n // 10 for n in range(10)]
    assert counts_in(page) == Counter(id for at in starts for id in ids[at : at + 100])
    assert f"an even sample, 1,000 of {len(ids):,} tokens" in page
    assert "Document lengths come from 2 of" in page
