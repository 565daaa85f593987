from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest

import tokenflow
from tests.interchange.samples import (
    EOT,
    by_hand,
    counts_of,
    hugging_face,
    ours,
    texts,
    train,
    trained,
)
from tokenflow.errors import UsageError
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer

NEW_TEXT = texts(200, 5, ["kinase", "protein", " phosphate", "ДНК", "aaaaa"] * 10)


def test_gpt2_by_three_merges(from_hub):
    gpt2 = from_hub("gpt2")
    new = tokenflow.train(tokenflow.Text(" zqxj" * 99), extend=gpt2, vocab_size=50_260, workers=1)
    assert new.merges[:-3] == gpt2.merges
    assert new.vocabulary.spellings.to_bytes()[:50_257] == gpt2.vocabulary.spellings.to_bytes()
    assert new.vocabulary.merges[-3:, 2].tolist() == [50_257, 50_258, 50_259]
    assert (new.encode(" zqxj"), new.special_tokens) == ([50_259], {EOT: 50_256})


def test_each_new_merge_is_the_commonest_pair_that_the_earlier_ones_leave():
    old, counts = trained(), counts_of(NEW_TEXT)
    new = train(counts, extend=old, vocab_size=540).vocabulary
    for rank in range(len(old.merges), len(new.merges)):
        so_far = Tokenizer(replace(new, merges=new.merges[:rank]), Splitting(pattern="none"))
        pairs = Counter()
        for ids, count in zip(ours(so_far, counts.chunks), counts.counts, strict=True):
            for pair in pairwise(ids):
                pairs[pair] += count
        assert tuple(new.merges[rank, :2]) == min(pairs, key=lambda pair: (-pairs[pair], pair))
    assert len(new.merges) == len(old.merges) + 40


@pytest.mark.parametrize(
    "base",
    [
        trained,
        lambda: trained(stop_list_size=40, stop_list_shared_ids=True),
        lambda: by_hand((b"a", b"b"), first=[b"in", b"kinase"], whole=(256, 257)),
        lambda: trained().with_tokens(["  ", "rote"]).with_special_tokens({"ase": 520}),
    ],
)
def test_every_new_token_is_reachable_and_exports(base, tmp_path):
    old = base()
    new = train(counts_of(NEW_TEXT), extend=old, vocab_size=old.vocab_size + 80)
    learned = range(old.vocab_size, old.vocab_size + 80)
    unsplit = replace(new, splitting=Splitting(pattern="none"))
    assert ours(unsplit, map(new.token_bytes, learned)) == [[id] for id in learned]
    assert (new.special_tokens, new.eos_id) == (old.special_tokens, old.eos_id)
    new.export(tmp_path)
    assert hugging_face(tmp_path / "tokenizer.json", NEW_TEXT) == ours(new, NEW_TEXT)


def test_the_command_splits_as_the_base_does_and_adds_tokens_by_name(cli, tmp_path):
    trained("gpt2", "nfc").save(tmp_path / "old")
    (tmp_path / "in.txt").write_text("".join(NEW_TEXT))
    command = ["train", tmp_path / "in.txt", "--extend", tmp_path / "old", "-o", tmp_path / "new"]
    options = ["--vocab-size", 520, "--add-token", "CRISPR-Cas9", "--special-token", "<pad>"]
    assert cli(*command, *options, "--workers", 1).returncode == 0
    new = Tokenizer.load(tmp_path / "new")
    assert new.splitting == trained("gpt2", "nfc").splitting
    assert new.encode("CRISPR-Cas9<pad>", "all", add_eos=True) == [500, 519, 499]
    assert hugging_face(tmp_path / "new/tokenizer.json", NEW_TEXT) == ours(new, NEW_TEXT)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vocab_size": 400}, "it is the total"),
        ({"pattern": "gpt2"}, "Leave out --pattern"),
        ({"extend": lambda: trained("gpt2")}, "in the counts"),
        ({"extend": lambda: replace(trained(), encoder="longest")}, "Only byte-level BPE"),
        ({"stop_list_size": 3}, "would change old ids"),
        ({"algorithm": "byte"}, "option of bpe"),
        ({"extend": lambda: None, "add_tokens": "a"}, "--extend"),
        ({"stop_list_shared_ids": True}, "--stop-list-size"),
    ],
)
def test_what_cannot_be_extended(settings, message):
    settings = {"vocab_size": 600} | settings | {"extend": settings.get("extend", trained)()}
    with pytest.raises(UsageError, match=message):
        train(counts_of(NEW_TEXT), **settings)


def test_a_bare_rank_file_is_refused_with_a_remedy_that_works(tmp_path):
    trained().export(tmp_path / "old.tiktoken", "tiktoken")
    (tmp_path / "old.tiktoken.json").unlink()
    with pytest.raises(UsageError, match="export --to hf"):
        train(counts_of(NEW_TEXT), extend=tmp_path / "old.tiktoken", vocab_size=540, pattern="gpt4")
