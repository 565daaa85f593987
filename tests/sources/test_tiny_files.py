"""Tiny files are read many at a time, and give what each gives alone."""

import gzip
import json
import random

import pytest

import tokenflow
from tests.shards.corpus import TOKENIZER, contents
from tests.sources.samples import documents, jsonl

TEXTS = [b"", b"\n", b"a\r\nb", b"\xff\xfe" + b"a\0" * 5, b"\xef\xbb\xbfa", b"caf\xe9", b"a\n\n\n"]
TEXTS += [gzip.compress(b"packed"), b'{"text": "a"}', b"<|endoftext|>" * 2]
ROWS = [b"", b'["a"]', b'{"text": null}\n\n{"text": ""}', b'{"text": "a"}\r{"text": "b"}', b"{"]
ROWS += [b'{"text": "a"}\r\n\r\n', b'{"text": "\\ud900"}', b'{"other": 1}', jsonl("ab", indent=1)]


@pytest.mark.parametrize(
    "settings", [{"id_column": "id", "val_fraction": 0.3}, {"separator": "\n", "sample": 0.7}]
)
def test_shards_and_accounts_are_those_of_single_files(save, tmp_path, monkeypatch, settings):
    rng = random.Random(0)
    for number, text in enumerate(documents(40, longest=8)):
        save(f"in/a{number}.txt", text.replace("\r", ""))
        save(f"in/b{number}.jsonl", jsonl([text] * rng.randrange(1, 4)))
        save(f"in/c{number}.json", json.dumps({"id": number, "text": text}, indent=2))
    for number, data in enumerate(TEXTS):
        save(f"in/a{4 * number}x.txt", data)
    for number, data in enumerate(ROWS):
        save(f"in/b{4 * number}x.jsonl", data)
    settings |= {"max_bad_records": 99, "workers": 1}
    tokenflow.encode(tmp_path / "in", TOKENIZER, tmp_path / "together", **settings)
    tokenflow.verify(tmp_path / "together", tmp_path / "in")
    monkeypatch.setattr("tokenflow.sources.tiny._MOST_BYTES", -1)
    tokenflow.encode(tmp_path / "in", TOKENIZER, tmp_path / "alone", **settings)
    assert contents(tmp_path / "together") == contents(tmp_path / "alone")


def test_the_encoder_is_not_called_for_each_file(encoded, save, tmp_path, monkeypatch):
    from tokenflow.transforms import encode

    texts = [f"{number:03}" for number in range(300)]
    for text in texts:
        save(f"{text}.txt", text)
    calls, real = [], encode.encode_narrow
    monkeypatch.setattr(encode, "encode_narrow", lambda *given: calls.append(1) or real(*given))
    assert encoded(tmp_path) == texts
    assert len(calls) < 5
