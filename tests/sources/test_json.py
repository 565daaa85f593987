import gzip
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.samples import documents, jsonl
from tokenflow import DataError
from tokenflow.sources.formats.helpers import json_values
from tokenflow.sources.formats.helpers.blocks import block_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "te", "é", ""]), inner, max_size=3)
    ),
    max_leaves=8,
)


def expected_of(line):
    """A line's text by the standard library; None if it is bad."""
    try:
        record = json.loads(line, strict=False)
        alike = {key.strip().lower(): value for key, value in record.items()}
        text = (alike | record)["text"]
    except (ValueError, KeyError, AttributeError):
        return None
    if text is None or isinstance(text, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", text or "")
    return None


@given(VALUES, st.text(max_size=150), VALUES, st.randoms(use_true_random=True))
def test_mutated_lines_are_read_as_json_reads_them(read, tmp_path_factory, first, text, last, rng):
    record = {"a": first, "text": text + "é🙂\n", "z": [last, -1.5e-30, True, False]}
    lines = ['{"text": "first"}']
    for _ in range(80):
        line = json.dumps(record, ensure_ascii=rng.random() < 0.5)
        at = rng.randrange(len(line))
        lines.append(
            line[:at] + rng.choice(["", *'"\\{}[],:01-+.eEud \t']) + line[at + rng.randrange(2) :]
        )
    path = tmp_path_factory.getbasetemp() / "mutated.jsonl"
    path.write_bytes("\n".join(lines).encode())
    result, expected = read(path, max_bad_records=999), list(map(expected_of, lines))
    assert result.strings == list(filter(None, expected))
    bad = [f"line {number}" for number, text in enumerate(expected, 1) if text is None]
    assert [record.place for record in result.ledger.bad_records] == bad


def test_plain_records_need_no_python(read, save, monkeypatch):
    monkeypatch.setattr("tokenflow.sources.formats.helpers.json_values._parse", None)
    texts = [*documents(), "".join(map(chr, [*range(0x900), 0xFFFF, 0x10000, 0x10FFFF]))]
    assert read(save("a.jsonl", jsonl(texts)), id_column="id").strings == texts


def test_a_cut_last_line_is_located_and_skipped_only_on_request(read, save):
    path = save("a.jsonl", b'{"text":"a"}\n\n{"text":"caf\xc3')
    with pytest.raises(DataError, match=r"a\.jsonl, line 3: .*\n.*--max-bad-records"):
        read(path)
    result = read(path, max_bad_records=1)
    assert (result.strings, result.ledger.skipped) == (["a"], {"bad": 1})


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_bad_records_give_their_true_lines(read, save, small_batches, monkeypatch, name):
    monkeypatch.setattr("tokenflow.sources.formats.jsonl._STRIDE", 1000)
    kinds = [b"", b"oops", b'{"text": 1}', b"[]", b'{"text": "' + b"a" * 70 + b'"}']
    lines = [kinds[-1], *random.Random(0).choices(kinds, [9, 1, 1, 1, 50], k=600)]
    data = b"\xef\xbb\xbf" + b"\r\n".join(lines)
    path = save(name, gzip.compress(data) if name.endswith("gz") else data)
    bad = [f"line {number}" for number, line in enumerate(lines, 1) if line in kinds[1:4]]
    result = read(path, 9000, max_bad_records=len(bad))
    assert [record.place for record in result.ledger.bad_records] == bad
    with pytest.raises(DataError, match=f"{bad[-1]}: .*\n.*more than --max-bad-records"):
        read(path, 9000, max_bad_records=len(bad) - 1)


@pytest.mark.parametrize("as_array", [True, False])
def test_indented_json_gives_true_lines_too(read, save, small_batches, as_array):
    records = [{"text": "a" * 50} if i % 97 else {"other": "b"} for i in range(1, 300)]
    dumped = [json.dumps(value, indent=1) for value in ([records] if as_array else records)]
    lines = "\n".join(dumped).split("\n")
    result = read(save("a.json", "\n".join(lines)), max_bad_records=3)
    bad = [f"line {number}" for number, line in enumerate(lines) if "other" in line]
    assert [record.place for record in result.ledger.bad_records] == bad


def test_an_array_may_hold_bare_strings_and_must_be_whole(read, save):
    assert read(save("a.json", '["", "a,]", null, ""]')).ledger.skipped == {"empty": 2, "null": 1}
    assert read(save("a.json", " [\n] ")).ledger.records == 0
    for damaged in ('["a", "b"', '["a", "b, "c", d", "e"]', '[{"text": "a"}}, {{"text": "b"}]'):
        with pytest.raises(DataError, match=r"a\.json"):
            read(save("a.json", damaged), max_bad_records=9)


def test_half_a_surrogate_pair_is_replaced_and_counted(read, save):
    result = read(save("a.jsonl", rb'{"text":"x\ud900y\udce9"}'))
    assert (result.strings, result.ledger.noted) == (["x\ufffdy\ufffd"], {"lone_surrogate": 1})


def test_unused_fields_never_matter(read, save):
    others = [b"NaN", b"9" * 5000, b'"caf\xe9"', rb'"\ud900"', b"[" * 150 + b"]" * 150, b"1e999"]
    data = b"\n".join(b'{"x": %s, "text": "a", "x": 1}' % other for other in others)
    result = read(save("a.jsonl", data))
    assert (result.strings, result.ledger.noted) == (["a"] * len(others), {})


@pytest.mark.parametrize("depth", [300, 200_000])
def test_nesting_has_a_limit(read, save, depth):
    with pytest.raises(DataError, match="line 1: it is nested more than 200 deep"):
        read(save("a.jsonl", '{"text": "a", "x": ' + "[" * depth + "]" * depth + "}"))


def test_nested_keys(read, save):
    records = [
        {"body": "no", "meta": {"x": {"body": "no"}, "body": "a", "id": "first"}},
        {"meta.body": "b"},
        {"Meta": {"Body": "c", "id": [1]}},
        {"meta": None},
        {"meta": [{"body": "no"}]},
    ]
    path = save("a.jsonl", "\n".join(map(json.dumps, records)))
    result = read(path, text_column="meta.body", id_column="meta.id", max_bad_records=1)
    assert (result.strings, result.ledger.skipped) == (["a", "b", "c"], {"null": 1, "bad": 1})
    assert result.labels[:2] == ["first", None]


def test_files_joined_with_their_byte_order_marks(read, save):
    assert read(save("a.jsonl", '\ufeff{"text": "a"}\n' * 2)).strings == ["a", "a"]


@given(st.lists(st.text('"\\a}', max_size=90), min_size=1, max_size=5))
def test_a_label_is_found_behind_any_quotes_and_backslashes(texts):
    rows = [json.dumps({"text": text + '"id": "no', "id": text}).encode() for text in texts]
    labels = json_values._extract(block_of(rows, b"\n"), "id", skims=True)
    assert labels.rows.to_bytes() == [text.encode() for text in texts]
    assert not labels.kinds.any()  # all are strings, found without Python's help
