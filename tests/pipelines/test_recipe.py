"""configs/four-sources.yaml, on sources with all that its rules remove. DuckDB is the oracle."""

import gzip
import json
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import tokenflow
from tests.conftest import ROOT
from tests.shards.corpus import contents
from tokenflow.settings.config import Config

RECIPE = "configs/four-sources.yaml"
SMALLER = {"vocab_size": 700, "val_fraction": 0.1}
MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SHARES = {"web": 0.5, "papers": 0.25, "notes": 0.15, "chats": 0.1}
LETTERS = {"web": "abcdef", "papers": "ghijkl", "notes": "дежзик", "chats": "uvwxyz"}

FATES = """
with records as (
    select 1 as place, 'web' as source, filename, file_row_number as row, text,
        case when text is null then 'null'
            when (score >= 3 and language in ('en', 'de')) is null then 'filtered_on_null'
            when not (score >= 3 and language in ('en', 'de')) then 'filtered'
            when id in (from read_csv('data/contaminated.txt', header = false)) then 'excluded'
        end as fate
    from read_parquet('data/web/*', filename = true, file_row_number = true)
    union all
    select 2, 'papers', '', id, text, case when not attributes.quality > 0.5 then 'filtered' end
    from 'data/papers/documents/*.jsonl.gz' join 'data/papers/attributes/*.jsonl.gz' using (id)
    union all
    select 3, 'notes', filename, generate_subscripts(texts, 1), unnest(texts), null
    from (from read_text('data/notes/*') select filename, split(content, '\n\n') as texts)
    union all
    select 4, 'chats', '', id, array_to_string(
        ['<|im_start|>' || m.role || chr(10) || m.content || '<|im_end|>' || chr(10)
            for m in messages], ''), null
    from 'data/chats/*.jsonl'
)
select source, text, coalesce(fate, case when row_number() over (
    partition by fate, text order by place, filename, row) > 1 then 'duplicate' end)
from records order by place, filename, row
"""


def write_sources(data):
    chance = random.Random(0)
    for folder in "web", "papers/documents", "papers/attributes", "notes", "chats":
        (data / folder).mkdir(parents=True)

    def texts(source, count, longest):
        """In letters that tell their source. One in twenty comes twice."""
        words = [
            "".join(chance.choices(LETTERS[source], k=chance.randint(1, 6))) for _ in range(400)
        ]
        made = [" ".join(chance.choices(words, k=chance.randint(4, longest))) for _ in range(count)]
        return made + chance.sample(made, count // 20)

    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows).encode()

    web = [*texts("web", 4000, 60), None]
    rows = [
        {"id": f"w{n}", "text": text, "url": f"u/{n}"}
        | {
            "score": chance.choice([1, 3, 4, 5, None]),
            "language": chance.choice(["en", "de", "fr"]),
        }
        for n, text in enumerate(web)
    ]
    for part in 0, 1:
        pq.write_table(pa.Table.from_pylist(rows[part::2]), data / f"web/{part}.parquet", 500)
    (data / "contaminated.txt").write_text("".join(f"w{n}\n" for n in range(0, 4000, 37)))
    passing = [r["text"] for r in rows[1:37] if (r["score"] or 0) >= 3 and r["language"] != "fr"]
    papers = [*texts("papers", 1500, 80), *passing]
    tables = {
        "documents": [{"id": n, "text": text} for n, text in enumerate(papers)],
        "attributes": [
            {"id": n, "attributes": {"quality": chance.random()}} for n in range(len(papers))
        ],
    }
    for name, own in tables.items():
        (data / f"papers/{name}/0.jsonl.gz").write_bytes(gzip.compress(lines(own)))
    notes = "\n\n".join([*texts("notes", 1500, 30), *passing[:3]])
    (data / "notes/all.txt").write_text(notes, encoding="utf-8")
    chats = [
        [{"role": "user", "content": text[::-1]}, {"role": "assistant", "content": text}]
        for text in texts("chats", 300, 10)
    ]
    (data / "chats/0.jsonl").write_bytes(
        lines({"id": n, "messages": m} for n, m in enumerate(chats))
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("recipe")
    shutil.copytree(ROOT / "configs", home / "configs")
    write_sources(home / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        tokenflow.run(RECIPE, **SMALLER)
    return home


@pytest.fixture(autouse=True)
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)


@pytest.fixture
def manifest():
    return tokenflow.Manifest.load("out/mix/shards")


@pytest.fixture
def peer():
    return tokenizers.Tokenizer.from_file("out/mix/tokenizer/tokenizer.json")


@pytest.fixture
def fates(peer):
    """For each source, each text with why it is removed, or None."""
    fates = {name: [] for name in SHARES}
    for source, text, fate in duckdb.sql(FATES).fetchall():
        is_short = not fate and source == "web" and len(peer.encode(text).ids) < 16
        fates[source].append((text, "too_few_tokens" if is_short else fate))
    return fates


def texts_in(folder, split, source):
    shards = tokenflow.open_shards(folder, split, source=source)
    return [shards.decode(ids).decode() for ids in shards]


def test_the_manual_shows_the_recipe():
    recipe = Path(RECIPE).read_text()
    assert recipe[recipe.index("inputs:") :] in (ROOT / "docs/mixing.md").read_text(
        encoding="utf-8"
    )


def test_before_the_mix_the_documents_are_those_that_duckdb_selects(fates, tmp_path):
    sources = Config.load(RECIPE, {}).encode_inputs
    unweighted = {name: own | {"weight": None} for name, own in sources.items()}
    tokenflow.encode(unweighted, "out/mix/tokenizer", tmp_path, dedup=True)
    for name, own in fates.items():
        assert texts_in(tmp_path, "train", name) == [text for text, fate in own if not fate]


def test_every_record_is_written_or_removed_for_duckdb_s_reason(fates, manifest):
    for account in manifest.sources:
        own = fates[account.name]
        written = [t for s in ("train", "val") for t in texts_in("out/mix/shards", s, account.name)]
        assert len(written) == len(set(written)) == account.documents
        assert set(written) <= {text for text, fate in own if not fate}
        removed = Counter(fate or "not_in_mix" for _, fate in own) - Counter(
            not_in_mix=len(written)
        )
        assert (account.records, account.skipped) == (len(own), removed)
    assert len(manifest.sources[0].skipped) >= 6


@pytest.mark.parametrize("split", ["train", "val"])
def test_each_split_has_the_shares(split):
    whole = tokenflow.open_shards("out/mix/shards", split)
    tokens = Counter()
    for number, ids in enumerate(whole):
        tokens[whole.origin(number).source] += len(ids)
    assert {name: n / whole.tokens for name, n in tokens.items()} == pytest.approx(SHARES, rel=0.01)


@pytest.mark.slow
def test_the_tokenizer_s_counts_have_the_shares():
    counts = tokenflow.count(Config.load(RECIPE, {}).train_inputs, dedup=True)
    sizes = Counter()
    for chunk, count in counts.to_dict().items():
        for name, letters in LETTERS.items():
            sizes[name] += count * len(chunk.encode()) * (chunk[-1] in letters)
    found = {name: size / sizes.total() for name, size in sizes.items()}
    assert found == pytest.approx(SHARES, abs=0.005)
    again = tokenflow.train(counts, vocab_size=700, special_tokens=MARKERS, eos_token=MARKERS[0])
    assert again.fingerprint == tokenflow.Tokenizer.load("out/mix/tokenizer").fingerprint


def test_the_tokenizer_has_the_template_and_chats_have_masks(peer):
    chats = tokenflow.open_shards("out/mix/shards", source="chats")
    rows = Path("data/chats/0.jsonl").read_text().splitlines()
    messages = json.loads(rows[chats.origin(0).row])["messages"]
    chat = tokenflow.Tokenizer.load("out/mix/tokenizer").encode_chat(messages)
    assert chats[0].tolist() == chat.ids.tolist() and chats[0][0] == peer.token_to_id(
        "<|im_start|>"
    )
    trained = peer.decode(chats[0][chats.mask(0) == 1].tolist(), skip_special_tokens=False)
    assert trained.strip() == messages[1]["content"] + "<|im_end|>"
    web = tokenflow.open_shards("out/mix/shards", source="web")
    assert web.mask(0).all() and web.columns(0) == {"url": f"u/{web.origin(0).id[1:]}"}
    assert chats.columns(0) == {"url": None}


def test_the_plan_of_sources_that_it_reads_whole_is_the_outcome(cli, manifest):
    flags = [word for name, n in SMALLER.items() for word in (f"--{name.replace('_', '-')}", n)]
    planned = json.loads(cli("plan", RECIPE, "-o", "unmade", "--json", *flags).stdout)
    assert not Path("unmade").exists()
    for own, account in zip(planned["sources"], manifest.sources, strict=True):
        assert own["splits"]["train"] == account.splits["train"].model_dump()
        assert own["splits"]["val"]["tokens"] == pytest.approx(
            account.splits["val"].tokens, rel=0.01
        )
        assert own["skipped"] == pytest.approx(account.skipped, rel=0.05, abs=5)
    size = sum(
        file.size for shard in manifest.shards for file in (shard.data, shard.index, *shard.extras)
    )
    assert planned["output_bytes"] == pytest.approx(size, rel=0.05)


@pytest.mark.slow
def test_the_shards_verify_and_transformers_has_the_template():
    from transformers import AutoTokenizer

    tokenflow.verify("out/mix/shards", Config.load(RECIPE, {}).encode_inputs)
    chats = tokenflow.open_shards("out/mix/shards", source="chats")
    row = json.loads(Path("data/chats/0.jsonl").read_text().splitlines()[chats.origin(0).row])
    theirs = AutoTokenizer.from_pretrained("out/mix/tokenizer")
    assert theirs.apply_chat_template(row["messages"], return_dict=False) == chats[0].tolist()


@pytest.mark.slow
def test_the_bytes_are_the_same_with_other_workers():
    tokenflow.run(RECIPE, "again", workers=3, **SMALLER)
    assert contents("again") == contents("out/mix")


def test_appending_is_refused_before_any_training():
    with pytest.raises(tokenflow.UsageError, match="cannot add to a shuffle or a mix"):
        tokenflow.run(RECIPE, "grown", append=True, **SMALLER)
    assert not Path("grown/tokenizer").exists()


@pytest.mark.slow
def test_the_bytes_are_the_same_after_kills(tmp_path):
    flags = [f"--{name.replace('_', '-')}={n}" for name, n in SMALLER.items()]
    killer = [sys.executable, "-m", "tests.shards.killer", tmp_path, "1", "run", RECIPE, *flags]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(killer, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert f"-{signal.SIGKILL:d}" in done.stdout
    assert contents(tmp_path / "0") == contents(tmp_path / "whole")


@pytest.mark.slow
def test_the_bytes_are_the_same_in_parts(caplog):
    config = Config.load(RECIPE, SMALLER)
    jobs = [
        partial(tokenflow.train, config.train_inputs, "parts/tokenizer", **config.train),
        partial(
            tokenflow.encode,
            config.encode_inputs,
            "parts/tokenizer",
            "parts/shards",
            **config.encode,
        ),
    ]
    for job in jobs:
        caplog.clear()
        with caplog.at_level(logging.INFO, "tokenflow"):
            while "Every stage is done" not in caplog.text:
                assert job(part="1/2") is job(part="0/2") is None
        job()
        assert "is missing" not in caplog.text
    for name in "tokenizer", "shards":
        assert contents(f"parts/{name}") == contents(f"out/mix/{name}")
