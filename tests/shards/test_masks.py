"""Masks reach every format through every stage. Plain readers, written from each spec, say so."""

import csv
import gzip
import json
import struct
from collections import Counter
from itertools import accumulate, pairwise

import numpy as np
import pytest

import tokenflow
from tests.conftest import ROOT
from tests.shards.chats import (
    labelled,
    marked,
    some_chats,
    some_pairs,
    write_chats,
    write_pairs,
)
from tests.shards.corpus import TOKENIZER, ids_of, some_texts, table_rows, write_jsonl
from tests.shards.test_damage import edit_manifest
from tokenflow import DataError, TokenflowError, UsageError
from tokenflow.report.run import write_report

CHATS, PAIRS, ROW = some_chats(120), some_pairs(80), 200
FIXTURE = ROOT / "tests/fixtures/shards-2"


@pytest.fixture
def chats(tmp_path):
    return write_chats(tmp_path / "chats.jsonl", CHATS)


def ours(folder, split="train"):
    shards = tokenflow.open_shards(folder, split)
    return [(ids.tolist(), shards.mask(number).tolist()) for number, ids in enumerate(shards)]


def cut(ids, mask, bounds):
    return [(list(ids[a:b]), list(mask[a:b])) for a, b in pairwise(bounds)]


def mask_of(ids, labels):
    assert all(label in (id, -100) for id, label in zip(ids, labels, strict=True))
    return [int(label != -100) for label in labels]


def native(folder):
    for path in sorted(folder.glob("train-*.tokens.npy")):
        stem = str(path).removesuffix("tokens.npy")
        yield from cut(*(np.load(f"{stem}{name}.npy") for name in ("tokens", "mask", "offsets")))


def olmo(folder):
    for path in sorted(folder.glob("train/*.npy")):
        ids, mask = np.fromfile(path, "<u2"), np.fromfile(path.with_suffix(".mask"), bool)
        with gzip.open(path.with_suffix(".csv.gz"), "rt") as file:
            yield from cut(ids, mask, [0, *(int(row[1]) for row in csv.reader(file))])


def megatron(folder):
    def sequences(prefix):
        index = (folder / f"{prefix}.idx").read_bytes()
        _, code, count = struct.unpack_from("<QBQ", index, 9)
        places = struct.unpack_from(f"<{count}i{count}q", index, 34)
        data, dtype = (folder / f"{prefix}.bin").read_bytes(), {4: "<i4", 8: "<u2"}[code]
        return [np.frombuffer(data, dtype, *places[n::count]).tolist() for n in range(count)]

    for path in sorted(folder.glob("train-?????.bin")):
        for ids, labels in zip(sequences(path.stem), sequences(f"{path.stem}.label"), strict=True):
            yield ids, mask_of(ids, labels)


def datasets(folder):
    for row in table_rows(folder):
        ids = row["input_ids"]
        if "seq_lengths" in row:
            assert sum(row["seq_lengths"]) == len(ids) <= ROW and "attention_mask" not in row
        else:
            assert row["attention_mask"] == [1] * len(ids)
        bounds = [0, *accumulate(row.get("seq_lengths", [len(ids)]))]
        yield from cut(ids, mask_of(ids, row["labels"]), bounds)


def bridge(folder):
    for row in table_rows(folder):
        bounds = [*row["seq_start_id"], len(row["input_ids"])]
        for ids, shifted in cut(row["input_ids"], row["loss_mask"], bounds):
            assert shifted[-1] == 0
            yield ids, [0, *shifted[:-1]]


READERS = {
    "native": native,
    "olmo": olmo,
    "megatron": megatron,
    "parquet": datasets,
    "hf": datasets,
    "megatron-bridge": bridge,
}


@pytest.mark.parametrize(
    ("format", "length"),
    [*((name, None) for name in READERS), ("parquet", ROW), ("megatron-bridge", ROW)],
)
def test_each_format_holds_the_masks(encode, chats, template, out, format, length):
    settings = {"format": format, "sequence_length": length, "shard_tokens": 3000}
    manifest = encode(chats, chat=True, chat_template=template, **settings)
    found, expected = list(READERS[format](out)), list(map(marked, CHATS))
    assert found == ours(out)
    assert sorted(found) == sorted(expected) if length else found == expected
    assert manifest.trained == sum(sum(mask) for _, mask in expected)
    assert len(manifest.shards) > 1


@pytest.mark.parametrize(
    "format", [pytest.param("native", marks=pytest.mark.slow), "megatron-bridge"]
)
def test_chats_and_text_are_split_mixed_shuffled_and_packed(
    encode, chats, template, out, tmp_path, format
):
    texts = some_texts(40, longest=400)
    plain = write_jsonl(tmp_path / "texts.jsonl", texts)
    sources = {
        "chats": {"inputs": chats, "chat": True, "weight": 3},
        "texts": {"inputs": plain, "weight": 1},
    }
    settings = {"sequence_length": ROW, "val_fraction": 0.2, "token_budget": 16_000}
    encode(sources, chat_template=template, format=format, shard_tokens=3000, **settings)
    for split in ("val", "train"):
        shards, taken = tokenflow.open_shards(out, split), Counter()
        starts = [
            first + start
            for number, first in enumerate(shards.first_tokens[:-1])
            for start in shards.index_of(number)["start"].to_pylist()
        ]
        for number, (ids, mask) in enumerate(found := ours(out, split)):
            _, row, _, source = shards.origin(number)
            taken[source, row] += 1
            if source == "chats":
                assert (ids, mask) == marked(CHATS[row])
                assert starts[number] % ROW + len(ids) <= ROW
            else:
                assert ids == ids_of(texts[row]) and all(mask)
        trained = sum(sum(mask) for _, mask in found)
        assert shards.read_mask(0, shards.tokens).sum() == trained  # so none of the padding
    assert max(taken.values()) > 1 and max(len(ids) for ids, _ in found) > ROW
    tokenflow.verify(out, [chats, plain])


@pytest.mark.parametrize(
    ("format", "name"),
    [("parquet", "ids"), pytest.param("hf", "input_ids", marks=pytest.mark.slow)],
)
def test_a_pair_is_one_row_through_every_stage(encode, template, out, tmp_path, format, name):
    pairs = write_pairs(tmp_path / "pairs.jsonl", PAIRS)
    mix = {name: {"inputs": pairs, "chat": True, "weight": len(name)} for name in ("a", "bb")}
    settings = {"token_budget": 20_000, "shard_tokens": 3000, "val_fraction": 0.2}
    encode(mix, chat_template=template, format=format, **settings)
    val = ours(out, "val")
    whole = [tuple(marked(chat, last=True) for chat in pair) for pair in PAIRS]
    assert val and all(pair in whole for pair in zip(val[::2], val[1::2], strict=True))
    shards, rows = tokenflow.open_shards(out), table_rows(out)
    expected = [PAIRS[shards.origin(2 * number).row] for number in range(len(rows))]
    assert len(rows) > len(PAIRS)
    for place, side in enumerate(("chosen", "rejected")):
        found = [(row[f"{side}_{name}"], row[f"{side}_labels"]) for row in rows]
        assert found == [labelled(pair[place], last=True) for pair in expected]
    assert format != "hf" or rows[0]["images"] == rows[-1]["audios"] == []  # for LlamaFactory
    assert ours(out) == [marked(chat, last=True) for pair in expected for chat in pair]
    tokenflow.verify(out, mix)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "llmc"}, "cannot hold chats.*native, megatron, olmo, parquet"),
        ({"sequence_length": ROW, "packing": "concatenate"}, "would cut them"),
    ],
)
def test_what_would_lose_a_mask_is_refused_before_reading(encode, template, settings, message):
    with pytest.raises(UsageError, match=message):
        encode("no such input", chat=True, chat_template=template, **settings)


def test_chats_are_not_added_to_plain_text(encode, corpus, chats, template):
    encode(corpus / "a.jsonl")
    with pytest.raises(TokenflowError, match="made with plain text, and no chats"):
        encode(chats, chat=True, chat_template=template, append=True)


def test_verify_checks_masks(encode, chats, template, out):
    encode(chats, chat=True, chat_template=template)
    mask = np.load(out / "train-00000.mask.npy", mmap_mode="r+")

    def change(place, value):
        mask[place] = value
        mask.flush()
        edit_manifest(out, lambda content: None)

    change(0, 1)
    with pytest.raises(DataError, match="trained tokens"):
        tokenflow.verify(out)
    change(np.flatnonzero(mask)[1], 0)
    with pytest.raises(DataError, match=r"chats\.jsonl"):
        tokenflow.verify(out, chats)


def test_what_is_trained_is_shown(cli, saved, template, out, tmp_path):
    chat = [{"role": "user", "content": "⟦\x1b<b>"}, {"role": "assistant", "content": "é\n<i>"}]
    chats = write_chats(tmp_path / "one.jsonl", [chat])
    done = cli("encode", chats, "-t", saved, "-o", out, "--chat", "--chat-template", template)
    assert "Trained: 7 of 23 tokens" in done.stdout and "--show-mask" in done.stdout
    shown = "<s>u:\\u27e6\\x1b<b><|endoftext|>\n<s>a:⟦é\n<i><|endoftext|>⟧\n\n"
    assert cli("decode", out, "--document", 0, "--show-mask").stdout == shown
    assert json.loads(cli("decode", out, "--show-mask", "--json").stdout)["mask"] == [
        {"text": "<s>u:⟦\x1b<b><|endoftext|>\n<s>a:", "tokens": 15, "trained": False},
        {"text": "é\n<i><|endoftext|>", "tokens": 7, "trained": True},
        {"text": "\n", "tokens": 1, "trained": False},
    ]
    write_report(tmp_path / "report.html", out)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<mark>é\n&lt;i&gt;&lt;|endoftext|&gt;</mark>" in page and "7 of 23 tokens" in page


def test_plain_text_has_no_mask_to_show(cli):
    done = cli("decode", FIXTURE.with_name("shards-1"), "--show-mask")
    assert done.returncode == 2 and "has no masks" in done.stderr


@pytest.mark.parametrize("format", ["native", "parquet", "hf"])
def test_version_2_still_opens(format):
    folder = FIXTURE / format
    assert json.loads((folder / "manifest.json").read_bytes())["version"] == 2
    stored = [chat for pair in PAIRS[:3] for chat in pair] if format == "hf" else CHATS[:3]
    assert sorted(ours(folder)) == sorted(marked(chat, last=format == "hf") for chat in stored)
    assert tokenflow.open_shards(folder).tokenizer.fingerprint == TOKENIZER.fingerprint
