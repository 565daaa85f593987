"""`encode --chat`, from files to shards."""

import json

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tokenflow
from tests.chats.material import CHATML, conversation, said, saved, trained
from tokenflow import DataError, TokenflowError, UsageError
from tokenflow.transforms import EncodeDocuments, ReadDocuments, WriteShards

BAD = {
    "nothing_trained": said("a"),
    "too_long": said("a", "b" * 400),
    "unknown_role": said("a", roles=["narrator"]),
    "template_error": said("boom", "b"),
    "not_text": said([{"type": "image_url", "image_url": "x"}], "b"),
    "malformed": [],
}
GOOD = [conversation(seed, 1 + seed % 3) for seed in range(500)]


def documents(folder, split="train"):
    shards = tokenflow.open_shards(folder, split)
    return [(shards[n].tolist(), shards.mask(n).tolist()) for n in range(len(shards))]


def expected(tok, chats):
    return [(chat.ids.tolist(), chat.mask.tolist()) for chat in map(tok.encode_chat, chats)]


def test_bad_rows_are_named_and_the_rest_can_be_verified_and_added_to(model, tok, cli, tmp_path):
    rows = [{"messages": own} for own in (*GOOD, *BAD.values())]
    file, output = saved(tmp_path / "a.jsonl", rows), tmp_path / "out"
    flags = "-t", model, "-o", output, "--chat", "--max-length", 400
    done = cli("encode", file, *flags, "--workers", 2)
    assert "a.jsonl, line 504: the template failed: No booms." in done.stderr
    [account] = tokenflow.Manifest.load(output).sources
    assert account.skipped == dict.fromkeys(BAD, 1)
    assert [bad["place"] for bad in account.bad_records] == [f"line {n}" for n in range(501, 507)]
    assert json.loads((output / "manifest.json").read_text())["settings"]["chat_date"]

    more = saved(tmp_path / "b.jsonl", [{"instruction": "q", "output": "r"}])
    (other := tmp_path / "other.jinja").write_text(CHATML + " ")
    refused = cli("encode", file, more, *flags, "--append", "--chat-template", other)
    assert "another chat template" in refused.stderr
    assert cli("encode", file, more, *flags, "--append").returncode == 0
    assert documents(output) == expected(tok, [*GOOD, said("q", "r")])
    tokenflow.verify(output, [file, more])

    rows[1]["messages"] = [*GOOD[1][:3], GOOD[1][3] | {"weight": 0}]  # the same ids
    with pytest.raises(DataError, match="does not give the ids"):
        tokenflow.verify(output, [saved(file, rows), more])


def test_chats_mix_with_text_and_are_packed_whole(model, tok, tmp_path):
    chats = saved(tmp_path / "a.jsonl", [{"messages": own} for own in GOOD[:40]])
    texts = saved(tmp_path / "b.jsonl", [{"text": f"Text <|im_end|> {n}"} for n in range(40)])
    (template := tmp_path / "own.jinja").write_text("Own." + CHATML, "utf-8-sig")
    inputs = {
        "a": {"inputs": chats, "chat": True, "weight": 9},
        "b": {"inputs": texts, "weight": 1},
    }
    settings = {"sequence_length": 150, "shuffle": 1, "val_fraction": 0.2}
    manifest = tokenflow.encode(inputs, model, tmp_path / "out", chat_template=template, **settings)
    assert manifest.settings.packing == "best-fit"
    assert manifest.sources[0].skipped["too_long"]
    assert manifest.sources[1].noted == {"special_as_text": 40}
    shown = {tok.decode(ids): all(mask) for ids, mask in documents(tmp_path / "out")}
    assert {(text[:4], is_whole) for text, is_whole in shown.items()} == {
        ("Own.", False),
        ("Text", True),
    }
    tokenflow.verify(tmp_path / "out", inputs)


def test_a_pair_is_kept_or_dropped_whole(model, tok, tmp_path):
    rows = [{"prompt": said("q"), "chosen": "yes", "rejected": "n" * size} for size in (1, 99, 2)]
    file = saved(tmp_path / "a.jsonl", rows)
    manifest = tokenflow.encode(file, model, tmp_path / "out", chat=True, max_length=50)
    assert (manifest.records, manifest.skipped) == (3, 1)
    replies = [trained(tok, *own) for own in documents(tmp_path / "out")]
    assert replies == [[f"{text}<|im_end|>"] for text in ("yes", "n", "yes", "nn")]
    tokenflow.verify(tmp_path / "out", file)


def test_a_run_with_nothing_to_train_on_fails(model, tmp_path, caplog):
    with pytest.raises(DataError, match="No chat has a token to train on"):
        tokenflow.encode([{"messages": said("a")}], model, tmp_path, chat=True)
    assert "row 1: no reply in it is trained" in caplog.text


def test_rendered_text_may_keep_its_markers(model, tok, tmp_path):
    text = "<|im_start|>user\nHi<|im_end|>"
    tokenflow.encode(tokenflow.Text(text), model, tmp_path, allow_special=True, eos=False)
    assert tokenflow.open_shards(tmp_path)[0].tolist() == [258, *b"user\nHi", 259]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_on": "last"}, "Add --chat"),
        ({"chat": True, "bos": True}, "is for plain text"),
        ({"chat": True, "too_long": "cut"}, "needs --max-length"),
        ({"chat": True, "max_length": 9, "sequence_length": 8}, "cannot exceed"),
        ({"chat": True, "chat_template": "nowhere.jinja"}, "no file nowhere.jinja"),
        ({"chat": True, "chat_date": "today"}, "write a date"),
    ],
)
def test_a_setting_without_a_use_is_refused(settings, message, model, tmp_path):
    with pytest.raises(UsageError, match=message):
        tokenflow.encode("a.jsonl", model, tmp_path, **settings)


def test_rows_pass_through_a_pipeline_as_dicts(model, tok, tmp_path):
    file = saved(
        tmp_path / "a.jsonl", [{"messages": own, "n": n} for n, own in enumerate(GOOD[:9])]
    )
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | ReadDocuments(file, chat=True) | beam.Filter(lambda row: row["n"] % 2)
        _ = rows | WriteShards(tmp_path / "out", model)
    assert documents(tmp_path / "out") == expected(tok, GOOD[1:9:2])
    refused = pytest.raises((TokenflowError, RuntimeError), match="would lose the masks")
    with refused, beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create([{"messages": GOOD[0]}]) | EncodeDocuments(model)


def test_a_marker_that_is_no_token_is_named_once_if_it_is_written(model, tmp_path, caplog):
    (template := tmp_path / "own.jinja").write_text("<|lead|>{# <|unused|> #}" + CHATML)
    chats = saved(tmp_path / "a.jsonl", [{"messages": own} for own in GOOD[:3]])
    tokenflow.encode(chats, model, tmp_path / "out", chat=True, chat_template=template)
    assert [own.partition(",")[0] for own in caplog.messages] == ["The template writes <|lead|>"]
