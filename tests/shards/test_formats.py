"""Each format's rules, read from the bytes."""

import csv
import gzip
import pickle
import struct
from itertools import accumulate, chain

import numpy as np
import pytest
import tokenizers

import tokenflow
from tests.shards.corpus import EOS, TOKENIZER, documents, ids_of, write_jsonl
from tokenflow import DataError, Text, UsageError
from tokenflow.interchange.exporting import write_beside
from tokenflow.pipelines.verify import verify
from tokenflow.settings.sharding import Layout
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.formats.megatron import megatron_index
from tokenflow.shards.layout import name_for_readers

EXAMPLE = Text("\x01\x02", "\x03")


def with_largest_id(largest):
    return TOKENIZER.with_special_tokens({"<last>": largest})


def test_the_setting_names_every_format():
    assert Layout.model_fields["format"].annotation.__args__ == tuple(FORMATS)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.thorough
def test_every_format_reads_back_and_verifies(encode, corpus, out, texts, format, wide):
    one_file = format == "nanogpt"
    dtype = "uint32" if wide and not one_file else "auto"
    encode(format=format, dtype=dtype, shard_tokens=None if one_file else 3000, val_fraction=0.1)
    train, val = (tokenflow.open_shards(out, split) for split in ("train", "val"))
    found = [shards.decode(ids).decode() for shards in (train, val) for ids in shards]
    assert sorted(found) == sorted(texts)
    assert [train[n].tolist() for n in range(len(train))] == documents(out)
    assert verify(out, corpus).format == format


@pytest.mark.parametrize(
    ("format", "largest", "dtype"),
    [
        ("native", 65_535, "uint16"),
        ("native", 65_536, "uint32"),
        ("nanogpt", 65_535, "uint16"),
        ("megatron", 65_535, "int32"),
        ("megatron", 65_536, "int32"),
    ],
)
def test_the_width_follows_the_largest_id(encode, out, format, largest, dtype):
    manifest = encode(Text("a"), with_largest_id(largest), format=format, eos_token="<last>")
    assert manifest.dtype == dtype
    assert documents(out) == [[97, largest]]


@pytest.mark.parametrize(
    ("largest", "settings", "message"),
    [
        (65_536, {"format": "nanogpt"}, "65,536, does not fit"),
        (250_001, {"dtype": "uint16"}, "250,001, does not fit"),
        (300, {"format": "nanogpt", "dtype": "uint32"}, "only uint16"),
        (300, {"format": "nanogpt", "shard_tokens": 5}, "one file"),
        (300, {"format": "megatron", "sequence_length": 8}, "its own sequences"),
        (300, {"format": "llmc", "shard_tokens": 2**31}, "at most"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_reading(encode, largest, settings, message):
    with pytest.raises(UsageError, match=message):
        encode("no such input", with_largest_id(largest), **settings)


def test_nanogpt(encode, out, texts):
    encode(format="nanogpt")
    assert np.memmap(out / "train.bin", np.uint16, "r").tolist() == list(chain(*map(ids_of, texts)))
    assert pickle.loads((out / "meta.pkl").read_bytes()) == {"vocab_size": 259}


@pytest.mark.parametrize("val_fraction", [0, 1e-9])
def test_nanogpt_gets_a_warning_and_never_an_empty_val_bin(encode, out, caplog, val_fraction):
    encode(EXAMPLE, format="nanogpt", val_fraction=val_fraction)
    assert "--val-fraction" in caplog.text
    assert not (out / "val.bin").exists()


@pytest.mark.parametrize(
    ("dtype", "magic", "version"), [("uint16", 20240520, 1), ("uint32", 20240801, 7)]
)
def test_llmc_cuts_exactly_and_folds_a_short_tail(encode, out, dtype, magic, version):
    texts = ["a" * 299, "b" * 399, "c" * 300]
    encode(Text(*texts), format="llmc", dtype=dtype, shard_tokens=500, min_shard_tokens=65)
    stream = []
    for path, count in zip(sorted(out.glob("*_train_*.bin")), (500, 501), strict=True):
        assert np.fromfile(path, "<i4", 256).tolist() == [magic, version, count] + [0] * 253
        assert path.stat().st_size == 1024 + count * np.dtype(dtype).itemsize
        stream += np.fromfile(path, dtype, offset=1024).tolist()
    assert stream == [id for text in texts for id in (EOS, *text.encode())]


def test_llmc_warns_of_a_shard_too_short_for_one_step(encode, caplog):
    encode(EXAMPLE, format="llmc")
    assert "holds only 5 tokens" in caplog.text


def test_megatron(encode, out):
    encode(EXAMPLE, format="megatron")
    assert np.fromfile(out / "train-00000.bin", "<u2").tolist() == [1, 2, EOS, 3, EOS]
    fields = struct.pack("<QBQQ2i2q3q", 1, 8, 2, 3, 3, 2, 0, 6, 0, 1, 2)
    assert (out / "train-00000.idx").read_bytes() == b"MMIDIDX\0\0" + fields


def test_megatron_offsets_go_beyond_32_bits():
    index = megatron_index(np.full(5, 2**30, np.int32), 4)
    assert struct.unpack_from("<5i5q", index, 34) == (*[2**30] * 5, *range(0, 5 * 2**32, 2**32))
    with pytest.raises(DataError, match="too long"):
        megatron_index(np.array([2**31]), 2)


def test_datatrove(encode, out):
    encode(EXAMPLE, format="datatrove")
    assert np.fromfile(out / "train/00000.ds", "<u2").tolist() == [1, 2, EOS, 3, EOS]
    assert np.fromfile(out / "train/00000.ds.index", "<u8").tolist() == [3, 5]
    assert (out / "train/00000.ds.metadata").read_text() == f"{out}/tokenizer|2\n5\n5.00 T"
    assert tokenizers.Tokenizer.from_file(f"{out}/tokenizer/tokenizer.json").encode("a").ids == [97]


def test_datatrove_takes_a_name_that_holds_on_other_machines(encode, out):
    encode(EXAMPLE, format="datatrove", tokenizer_name="owner/model")
    assert (out / "train/00000.ds.metadata").read_text() == "owner/model|2\n5\n5.00 T"
    for format, name in ("native", "owner/model"), ("datatrove", "a|b"), ("datatrove", "a\nb"):
        with pytest.raises(UsageError, match="--tokenizer-name"):
            encode(EXAMPLE, format=format, tokenizer_name=name)


def test_datatrove_names_a_tokenizer_folder_and_never_a_json_file(cli, corpus, tmp_path, out):
    write_beside(TOKENIZER, str(tmp_path))
    cli("encode", corpus, "-t", tmp_path / "tokenizer.json", "-o", out, "--format", "datatrove")
    assert (out / "train/00000.ds.metadata").read_text().startswith(f"{tmp_path}|2\n")


def test_olmo(encode, corpus, out, texts):
    encode(corpus / "a.jsonl", format="olmo", id_column="id")
    ids = list(map(ids_of, texts[:10]))
    assert np.fromfile(out / "train/part-00000.npy", "<u2").tolist() == list(chain(*ids))
    ends = [0, *accumulate(map(len, ids))]
    with gzip.open(out / "train/part-00000.csv.gz", "rt", newline="") as file:
        assert list(csv.reader(file)) == [
            [str(ends[n]), str(ends[n + 1]), f"a/{n}", str(corpus / "a.jsonl"), str(n)]
            for n in range(10)
        ]


@pytest.mark.parametrize("format", ["native", "megatron", "datatrove", "olmo", "parquet"])
def test_whole_documents_leave_no_empty_shard(encode, format):
    manifest = encode(Text("a" * 39, "b" * 39), format=format, shard_tokens=10)
    assert [shard.tokens for shard in manifest.shards] == [40, 40]


def test_shards_are_within_a_document_of_the_size_asked_for(encode, out, texts):
    manifest = encode(shard_tokens=1500)
    longest = max(len(ids_of(text)) for text in texts)
    assert all(abs(shard.tokens - 1500) < longest for shard in manifest.shards[:-1])
    assert documents(out) == list(map(ids_of, texts))


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("gpt2", "gpt2"),
        ("hf://owner/name", "owner/name"),
        ("owner/name@v2", None),
        ("byte", None),
        ("a|b", None),
    ],
)
def test_datatrove_names_only_what_transformers_can_load(given, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TOKENIZER.export("a|b")
    assert name_for_readers(given) == name


def test_decoding_part_of_a_document_loses_no_token(encode, out, tmp_path):
    encode(write_jsonl(tmp_path / "one.jsonl", ["abc"]), bos_token="<s>")
    shards = tokenflow.open_shards(out)
    pieces = [shards.decode(shards.read(*bounds)) for bounds in [(0, 5), (1, 4), (0, 2), (3, 3)]]
    assert pieces == [b"abc", b"abc", b"a", b""]
    with pytest.raises(DataError, match="is a file"):
        tokenflow.open_shards(out / "manifest.json")
