"""Saving or exporting into a folder loses nothing, as transformers judges it."""

import json
import shutil
from dataclasses import replace

import pytest
import tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import tokenflow
from tests.conftest import ROOT
from tests.interchange.folders import (
    CHAT,
    CONFIG,
    IS_CURRENT,
    TEMPLATE,
    TEXTS,
    byte_level,
    config_in,
    contents,
    model,
    pair,
)
from tests.interchange.samples import (
    EOT,
    by_hand,
    counts_of,
    ours,
    texts,
    trained,
    written,
)
from tokenflow.cli.main import main
from tokenflow.errors import DataError, TokenflowError
from tokenflow.interchange.side_files import chat_templates
from tokenflow.tokenizer import Tokenizer


@pytest.fixture(params=["key", "keys", "file", "files"])
def chat(request, tmp_path):
    """A chat model's folder, with its template in each form."""
    folder = tmp_path / "model"
    trained("gpt2").with_special_tokens(["<s>", "<pad>"]).export(folder)
    peer = AutoTokenizer.from_pretrained(folder, bos_token="<s>", pad_token="<pad>", mine=[1])
    peer.add_bos_token, peer.model_max_length = True, 77
    several = request.param.endswith("s")
    peer.chat_template = {"default": TEMPLATE, "terse": "{{ 1 }}"} if several else TEMPLATE
    peer.save_pretrained(folder, save_jinja_files="file" in request.param)
    return folder


def check_carried(folder, original):
    new = AutoTokenizer.from_pretrained(folder)
    assert new.chat_template == original.chat_template
    assert (new.pad_token, new.model_max_length, new.init_kwargs["mine"]) == ("<pad>", 77, [1])
    own = Tokenizer.load(folder)
    assert new("the zqxj").input_ids == own.encode("the zqxj", add_bos=IS_CURRENT)
    assert chat_templates(own.carried)["default"] == TEMPLATE


def test_what_a_model_came_with_is_carried_along(chat, tmp_path):
    original, tokenizer = AutoTokenizer.from_pretrained(chat), Tokenizer.load(chat)
    assert tokenizer.fingerprint == replace(tokenizer, carried={}).fingerprint
    tokenizer.with_encoder(dropout=0.1).save(tmp_path / "random")
    Tokenizer.load(tmp_path / "random").with_encoder("merges").save(tmp_path / "saved")
    tokenizer.export(tmp_path / "exported")
    edit = ["edit", tmp_path / "saved", "-o", tmp_path / "edited", "--add-token", "zqxj"]
    assert not main(list(map(str, edit)))
    for name in ("saved", "exported", "edited"):
        check_carried(tmp_path / name, original)


@pytest.mark.parametrize("chat", ["files"], indirect=True)
def test_extending_and_shrinking_carry_it_too(chat, tmp_path):
    original, counts = AutoTokenizer.from_pretrained(chat), counts_of(texts(99, 5), "gpt2")
    tokenflow.train(counts, tmp_path / "more", extend=chat, vocab_size=520, quiet=True)
    check_carried(tmp_path / "more", original)
    own = trained("gpt2").with_special_tokens(["<s>", "<pad>"])
    replace(own, bos_token="<s>", carried=Tokenizer.load(chat).carried).shrunk(400).save(
        tmp_path / "fewer"
    )
    check_carried(tmp_path / "fewer", original)


def test_an_export_into_the_models_folder_loses_nothing(chat):
    written(chat / "special_tokens_map.json", {"mask_token": "<pad>"})
    original, config, before = AutoTokenizer.from_pretrained(chat), config_in(chat), contents(chat)
    assert not main(["export", str(chat), "--to", "hf", "-o", str(chat), "--add-token", "zqxj"])
    check_carried(chat, original)
    assert len(Tokenizer.load(chat).encode("zqxj")) == 1
    assert original.mask_token == ("<pad>" if IS_CURRENT else None)
    assert AutoTokenizer.from_pretrained(chat).mask_token == original.mask_token
    del config["tokenizer_class"], before[CONFIG], before["tokenizer.json"]
    listed = config.pop("added_tokens_decoder", {})  # which the new token joins
    assert listed.items() <= config_in(chat)["added_tokens_decoder"].items()
    assert config_in(chat) | config == config_in(chat)
    assert before.items() <= contents(chat).items()


def test_another_tokenizer_there_keeps_all_that_changes_no_id(chat, caplog):
    template = AutoTokenizer.from_pretrained(chat).chat_template
    written(chat / "added_tokens.json", {"zqxj": 502})
    trained().export(chat)
    new = AutoTokenizer.from_pretrained(chat)
    assert (new.chat_template, new.init_kwargs["mine"], len(new)) == (template, [1], 500)
    assert new(TEXTS).input_ids == ours(trained(), TEXTS)
    assert "does not name it in pad_token" in caplog.text


def test_a_carried_template_wins_over_the_one_that_was_there(chat):
    replace(trained(), carried={"chat_template": "{{ 2 }}"}).export(chat)
    assert AutoTokenizer.from_pretrained(chat).apply_chat_template(CHAT, tokenize=False) == "2"


@pytest.mark.skipif(not IS_CURRENT, reason="transformers 4 marks only the first of a pair")
def test_a_start_marker_that_only_the_config_asks_for(tmp_path):
    config = {"bos_token": EOT, "add_bos_token": True}
    tokenizer, peer = model(pair, tmp_path, lambda _: {CONFIG: config})
    tokenizer.export(tmp_path / "out")
    copy = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert copy("a", "b").input_ids == peer("a", "b").input_ids == [499, 97, 499, 98]


@pytest.mark.parametrize("kind", ["qwen2", "qwen3_5", "qwen3", "llama", "phi3", "gpt2"])
@pytest.mark.skipif(not IS_CURRENT, reason="transformers 4 lets no model type overrule it")
def test_a_model_type_that_overrules_the_export_is_warned_of(kind, tmp_path, caplog):
    written(tmp_path / "config.json", {"model_type": kind})
    trained("gpt2").export(tmp_path)
    warned, documents = "PreTrainedTokenizerFast.from_pretrained" in caplog.text, texts(30)
    expected = ours(trained("gpt2"), documents, "all")
    assert warned == (AutoTokenizer.from_pretrained(tmp_path)(documents).input_ids != expected)
    assert PreTrainedTokenizerFast.from_pretrained(tmp_path)(documents).input_ids == expected


def saved(tokenizer, folder):
    tokenizer.export(folder)
    tokenizer.save(folder)
    return AutoTokenizer.from_pretrained(folder)


EDITS = {
    "added tokens": lambda peer: peer.add_tokens(["zqxj"]),
    "eos_token": lambda peer: setattr(peer, "eos_token", "."),
    "normalizer": lambda peer: setattr(
        peer.backend_tokenizer, "normalizer", tokenizers.normalizers.NFC()
    ),
}


@pytest.mark.parametrize("part", EDITS)
def test_an_edit_by_hugging_face_is_never_passed_over(part, tmp_path):
    peer = saved(trained(), tmp_path)
    EDITS[part](peer)
    peer.save_pretrained(tmp_path)
    with pytest.raises(DataError, match=rf"tokenizer.json and .*tokenflow.json differ .* {part}"):
        Tokenizer.load(tmp_path)
    assert Tokenizer.load(tmp_path / "tokenflow.json").fingerprint == trained().fingerprint
    edited = Tokenizer.load(tmp_path / "tokenizer.json")
    assert (ours(edited, TEXTS), edited.eos_id) == (peer(TEXTS).input_ids, peer.eos_token_id)


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
def test_an_edit_that_changes_no_id_is_taken(algorithm, tmp_path):
    tokenizer = trained(vocab_size=600, algorithm=algorithm) if algorithm != "bpe" else trained()
    peer = saved(tokenizer, tmp_path)
    peer.pad_token, peer.chat_template = EOT, TEMPLATE
    peer.save_pretrained(tmp_path)
    loaded = Tokenizer.load(tmp_path)
    assert loaded.fingerprint == tokenizer.fingerprint
    assert (loaded.carried["pad_token"], loaded.carried["chat_template"]) == (EOT, TEMPLATE)


def test_a_model_saved_in_its_own_folder_still_loads(tmp_path, caplog):
    peer = tokenizers.ByteLevelBPETokenizer()
    peer.train_from_iterator(texts(50), 300, show_progress=False)
    peer.add_special_tokens([EOT])
    peer.save(str(tmp_path / "tokenizer.json"))
    tokenizer = Tokenizer.load(tmp_path)
    tokenizer.save(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == tokenizer.fingerprint
    assert not caplog.text


def test_the_manuals_recipe_for_tiktoken_reads_no_stale_copy(tmp_path, monkeypatch):
    manual = (ROOT / "docs/tokenizers.md").read_text(encoding="utf-8")
    [recipe] = [part for part in manual.split("```") if 'tiktoken.Encoding("tok"' in part]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    for tokenizer in (trained(), trained("gpt2")):
        tokenizer.export("tok.tiktoken", "tiktoken")
        exec(recipe.removeprefix("python"), names := {})
        assert names["encoding"].encode_batch(TEXTS) == ours(tokenizer, TEXTS)


def test_a_damaged_config_stops_an_export_but_no_saving(tmp_path):
    saved(trained(), tmp_path)
    (tmp_path / "config.json").write_text("[]")
    (tmp_path / CONFIG).write_text("mine")
    with pytest.raises(DataError, match="damaged"):
        trained().export(tmp_path)
    assert (tmp_path / CONFIG).read_text() == "mine"
    trained("gpt2").save(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == trained("gpt2").fingerprint


def test_saving_leaves_a_models_own_file_alone(tmp_path, caplog):
    byte_level(tmp_path)
    before = contents(tmp_path)
    for tokenizer in (trained(), trained(stop_list_size=40)):
        tokenizer.save(tmp_path)
    assert before.items() <= contents(tmp_path).items()
    assert "is another tokenizer" in caplog.text


@pytest.mark.parametrize("chat", ["key"], indirect=True)
def test_shards_hold_nothing_that_is_carried_and_outlive_a_changed_folder(chat, tmp_path):
    inputs, out = [tmp_path / "a.txt", tmp_path / "b.txt"], tmp_path / "shards"
    for path in inputs:
        path.write_text("the")
    options = {"format": "datatrove", "workers": 1, "quiet": True}
    first = tokenflow.encode(inputs[:1], chat, out, **options)
    assert list(config_in(out / "tokenizer"))[2:] == ["bos_token", "eos_token"]
    assert json.loads((out / "tokenizer/tokenizer.json").read_bytes())["post_processor"] is None
    written(chat / CONFIG, config_in(chat) | {"eos_token": "."})
    with pytest.raises(TokenflowError, match=f"another tokenizer.*pass -t {out}"):
        tokenflow.encode(inputs, chat, out, append=True, **options)
    shutil.rmtree(chat)
    second = tokenflow.encode(inputs, out, out, append=True, **options)
    assert (second.tokenizer, second.documents) == (first.tokenizer, 2)
    tokenflow.verify(out)


def test_only_the_first_line_of_merges_is_a_header(tmp_path, caplog):
    word = b"#version:"
    tokenizer = by_hand(*((word[:n], word[n : n + 1]) for n in range(1, len(word))))
    merges = [*tokenizer.merges, (b"0", b"."), (b"0.", b"2"), (word, b"0.2")]
    by_hand(*merges).export(tmp_path, "gpt2", force=True)
    assert (tmp_path / "merges.txt").read_text().count("#version: 0.2\n") == 2
    assert Tokenizer.load(tmp_path).merges == merges
    peer = tokenizers.models.BPE.from_file(f"{tmp_path}/vocab.json", f"{tmp_path}/merges.txt")
    assert [token.value for token in peer.tokenize("#version:0.2")] == ["#version", ":", "0.2"]
    assert "for a header" in caplog.text
