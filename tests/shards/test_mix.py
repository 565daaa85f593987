"""One mix of three unlike sources: its shares, each source by itself, and what is said of it."""

import logging
import pickle
import random
import re
from collections import Counter

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tokenflow
from tests.shards.corpus import TOKENIZER, documents, write_jsonl
from tokenflow import DataError
from tokenflow.report.run import write_report
from tokenflow.shards.packing import best_fit
from tokenflow.transforms import Document, WriteShards

SHARES = {"web": 0.5, "code": 0.2, "talk": 0.3}
SIZES = {"web": (3000, 120), "code": (3000, 400), "talk": (3000, 24)}  # documents, and the longest
ALONE = "tttt"  # a text that falls in the training split


def texts_of(name):
    """Every token but the marker and the number tells its source."""
    chance, (count, longest) = random.Random(name), SIZES[name]
    return [f"{n}" + name[0] * chance.randrange(1, longest) for n in range(count)]


def tokens_by_source(ids):
    tokens = Counter()
    for own in ids:
        tokens[next(name for name in SHARES if ord(name[0]) == own[-2])] += len(own)
    return tokens


def shares(ids):
    tokens = tokens_by_source(ids)
    return {name: count / tokens.total() for name, count in tokens.items()}


@pytest.fixture(scope="module")
def mix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return {
        name: {"inputs": write_jsonl(folder / f"{name}.jsonl", texts_of(name)), "weight": share}
        for name, share in SHARES.items()
    }


@pytest.fixture(scope="module")
def mixed(mix, tmp_path_factory):
    """One source is repeated, two cut. It takes rounds to shuffle, and rows cross shards."""
    out = tmp_path_factory.mktemp("mixed")
    settings = {"token_budget": "300k", "sequence_length": 512, "shard_tokens": "50k"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenflow.transforms.read.TASK_BYTES", 200_000)
        patch.setattr("tokenflow.shards.shuffle.BLOCK_TOKENS", 40_000)
        patch.setattr("tokenflow.shards.shuffle.MAX_PILES", 3)
        tokenflow.encode(mix, TOKENIZER, out, val_fraction=0.1, **settings)
    return out


@pytest.mark.parametrize("split", ["train", "val"])
def test_each_split_has_the_shares_and_the_manifest_tells_them(mixed, split):
    ids = documents(mixed, split)
    assert shares(ids) == pytest.approx(SHARES, rel=0.01)
    accounts = tokenflow.Manifest.load(mixed).sources
    assert {own.name: own.splits[split].tokens for own in accounts} == tokens_by_source(ids)
    assert {own.name: own.splits[split].share for own in accounts} == shares(ids)


def test_validation_repeats_nothing_and_every_record_is_accounted_for(mixed):
    val = Counter(map(tuple, documents(mixed, "val")))
    assert max(val.values()) == 1 and not val.keys() & set(map(tuple, documents(mixed)))
    for own in tokenflow.Manifest.load(mixed).sources:
        found = [ids for split in own.splits for ids in documents(mixed, split, source=own.name)]
        assert len(set(map(tuple, found))) == own.documents == len(found) - own.repeats
        left_out = sum(portion.not_in_mix for portion in own.splits.values())
        assert own.skipped.get("not_in_mix", 0) == left_out == 3000 - own.documents


def test_every_stretch_holds_the_mix(mixed):
    """Chance alone moves a share of a tenth of these tokens by about 0.03."""
    ids = documents(mixed)
    for tenth in np.array_split(np.arange(len(ids)), 10):
        assert shares(ids[number] for number in tenth) == pytest.approx(SHARES, abs=0.08)


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_source_reads_as_if_it_were_alone(mixed, split):
    whole = tokenflow.open_shards(mixed, split)
    numbers = [number for number, ids in enumerate(whole) if ids[-2] == ord("c")]
    expected = [whole[number].tolist() for number in numbers]
    code = pickle.loads(pickle.dumps(tokenflow.open_shards(mixed, split, source="code")))
    assert [ids.tolist() for ids in code] == [ids.tolist() for ids in code[:]] == expected
    assert [code.origin(n) for n in range(len(code))] == list(map(whole.origin, numbers))
    joined = np.concatenate(expected)
    assert code.tokens == len(joined)
    for number, window in enumerate(code.windows(700, 333)):
        assert np.array_equal(window, joined[333 * number :][:700])


@pytest.mark.slow
def test_verify_notices_a_change_in_a_validation_document(mix, mixed, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 200_000)
    tokenflow.verify(mixed, mix)
    texts = texts_of("talk")
    row = tokenflow.open_shards(mixed, "val", source="talk").origin(0).row
    texts[row] = texts[row].upper()
    with pytest.raises(DataError, match=r"talk\.jsonl again"):
        tokenflow.verify(mixed, mix | {"talk": write_jsonl(tmp_path / "talk.jsonl", texts)})


def test_the_summary_and_the_report_show_the_same_tables(mix, mixed, caplog, tmp_path):
    manifest = tokenflow.Manifest.load(mixed)
    with caplog.at_level(logging.INFO, "tokenflow"):
        tokenflow.encode(mix, TOKENIZER, mixed, **manifest.settings.model_dump())
    write_report(tmp_path / "report.html", mixed)
    page = re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text())
    code = manifest.sources[1]
    val = code.splits["val"]
    for text in caplog.text, page:
        words = " ".join(text.split())
        assert f"code 3,000 {code.documents:,} {3000 - code.documents:,} talk" in words
        assert f"code {val.documents} {val.tokens:,} 20.0% 20.0% {val.not_in_mix} talk" in words


@pytest.mark.slow
def test_documents_from_a_pipeline_are_mixed_in_both_splits_and_keep_their_source(out, caplog):
    elements = [Document(f"{n:03}{name[0]}", source=name) for name in SHARES for n in range(300)]
    write = WriteShards(out, TOKENIZER, weights=SHARES | {"one": 1e-3}, val_fraction=0.5)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create([*elements, Document(ALONE, source="one")]) | write
    assert "Source one has too few validation documents" in caplog.text
    assert shares(documents(out, "val")) == pytest.approx(SHARES, abs=0.005)
    web = tokenflow.open_shards(out, "val", source="web")
    assert shares(web) == {"web": 1} and web.origin(0).source == "web"


def test_packed_rows_with_masks_hold_the_mix_even_if_lengths_are_all_alike():
    lengths = np.random.default_rng(0).permutation([1500] * 2000 + [200] * 15_000)
    order, _, _ = best_fit(lengths, 2048, "seed")
    for part in np.array_split(lengths[order], 8):
        assert part[part == 200].sum() / part.sum() == pytest.approx(0.5, abs=0.06)
