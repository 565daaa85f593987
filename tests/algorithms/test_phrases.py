"""Distilled and superword vocabularies, trained through their pipeline."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import tokenizers

import tokenflow
from tokenflow import Text, Tokenizer, sources
from tokenflow.algorithms import superword
from tokenflow.algorithms.distilled import passes
from tokenflow.errors import TokenflowError, UsageError

WORDS = "the of a cat dog sat ran on under NASA été 漢字 mat garden quickly 1984 house".split()  # noqa: SIM905


def documents(seed, number=40):
    rng, shared = random.Random(seed), random.Random(0)
    sayings = [" ".join(shared.choices(WORDS, k=shared.randint(1, 4))) for _ in range(60)]

    def sentence():
        text = " ".join(rng.choices(sayings, k=4))
        return text[0].upper() + text[1:] + rng.choice([". ", ".\n", "? (", "<|endoftext|>"])

    return ["".join(sentence() for _ in range(10)) for _ in range(number)]


HELD_OUT = [*documents(1, 10), "", "a" * 300, " <|endoftext|>Ω\0 \r\n"]


def tokens(tokenizer):
    rows = tokenizer.encode_batch(HELD_OUT)
    assert list(map(tokenizer.decode, rows)) == HELD_OUT
    return len(rows.flat)


@pytest.fixture(scope="module", autouse=True)
def few_passes():
    """These few sayings need no more."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "_KEPT", ((0, 0.3),))
        patch.setattr(passes, "_REVIVED", (0.3,))
        patch.setattr(passes, "_PASSES_BACK", 2)
        yield


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("phrases") / "corpus.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents(0)))
    return path


def train(inputs, algorithm="distilled", output=None, **settings):
    return tokenflow.train(inputs, output, algorithm=algorithm, **{"vocab_size": 400} | settings)


@pytest.fixture(scope="module")
def trained(corpus):
    return {name: train(corpus, name, workers=1) for name in ("bpe", "superword", "distilled")}


@pytest.fixture(params=["superword", "distilled"])
def tokenizer(request, trained):
    return trained[request.param]


def test_phrases_need_fewer_tokens_than_bpe(tokenizer, trained):
    assert tokenizer.vocab_size == 400 and tokenizer.special_tokens == {"<|endoftext|>": 399}
    assert tokenizer.vocabulary.tokens[:256] == tuple(bytes([byte]) for byte in range(256))
    assert len(set(tokenizer.vocabulary.tokens)) == 399
    assert tokens(tokenizer) < 0.8 * tokens(trained["bpe"])


def test_superword_keeps_to_words_and_then_merges_the_commonest_pair(corpus):
    tokenizer = train(corpus, "superword", subword_size=290, special_tokens="[END]")
    assert not any(b" " in token[1:] for token in tokenizer.vocabulary.tokens[:290])
    for size in (290, 291, 350):
        rows = tokenizer.shrunk(size + 1).encode_batch(documents(0))
        pairs = Counter(pair for row in rows for pair in pairwise(row.tolist()))
        left, right, _ = tokenizer.vocabulary.merges[size - 256]
        assert pairs[left, right] == max(pairs.values())


def test_the_export_gives_equal_ids(tokenizer, tmp_path, cli):
    tokenizer.save(tmp_path / "ours")
    done = cli("export", tmp_path / "ours", "--to", "hf", "-o", tmp_path / "theirs.json")
    assert done.returncode == 0, done.stderr
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "theirs.json"))
    for text in HELD_OUT:
        ids = theirs.encode(text).ids
        assert ids == tokenizer.encode(text, "all")
        assert theirs.decode(ids, skip_special_tokens=False) == text


def test_a_rerun_resumes_and_ends_alike_with_other_workers(corpus, trained, tmp_path, monkeypatch):
    made, choose = [], passes.choose

    def failing(step, *rest):
        made.append(step)
        if len(made) == 3:
            raise TokenflowError("Stopped.")
        return choose(step, *rest)

    monkeypatch.setattr(passes, "choose", failing)
    with pytest.raises(TokenflowError, match="Stopped"):
        train(corpus, output=tmp_path, workers=2)
    monkeypatch.setattr(sources, "read", None)
    assert train(corpus, output=tmp_path, workers=3).fingerprint == trained["distilled"].fingerprint
    assert made[2] == made[3] and made.count(made[0]) == 1


@pytest.mark.slow
def test_training_for_the_greedy_encoder_serves_it_better():
    """On real prose: among the few sayings above, greed seldom goes wrong."""
    from pydoc_data.topics import topics

    lines = list(dict.fromkeys("".join(topics.values()).split("\n\n")))
    seen = [line for number, line in enumerate(lines) if number % 5]
    settings = {"algorithm": "distilled", "vocab_size": 2000}
    greedy = tokenflow.train(Text(*seen), encoder="longest", **settings)
    other = replace(tokenflow.train(Text(*seen), **settings), encoder="longest")
    assert greedy.encoder == "longest"
    assert len(greedy.encode_batch(lines[::5]).flat) < len(other.encode_batch(lines[::5]).flat)


@pytest.mark.slow
def test_several_sizes_with_capcode_and_utf16(corpus):
    options = {"capcode": True, "charset": "utf-16", "max_token_length": 20}
    small, large = train(corpus, vocab_size=[300, 400], **options)
    assert (small.vocab_size, large.vocab_size) == (300, 400)
    assert tokens(large) < tokens(small) < sum(map(len, HELD_OUT)) * 0.7
    assert max(map(len, large.vocabulary.tokens)) == 20
    assert " the".encode("utf-16-le") in b"|".join(large.vocabulary.tokens)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece", "superword"])
@pytest.mark.parametrize("options", [{"capcode": True}, {"charset": "utf-16"}])
def test_every_algorithm_can_change_its_text(algorithm, options, corpus, tmp_path):
    train(corpus, algorithm, tmp_path, vocab_size=640, **options)
    assert tokens(Tokenizer.load(tmp_path)) < sum(map(len, HELD_OUT)) * 0.6
    assert not (tmp_path / "tokenizer.json").exists()


def test_verbose_reports_all_the_way_to_the_size(corpus, cli, tmp_path):
    train = "train", corpus, "--vocab-size", 400, "--verbose", "--algorithm"
    batches = cli(*train, "superword", "-o", tmp_path / "a").stderr
    assert sum(map(int, re.findall(r"Batch \d+: (\d+) merge", batches))) == 399 - 256
    passes = cli(*train, "distilled", "-o", tmp_path / "b").stderr
    assert re.findall(r"Pass \d+ prunes to (\d+)", passes)[-1] == "399"


def test_the_sample_is_reported(corpus, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(superword, "_USUAL_SAMPLE", 15_000)
    done = cli("train", corpus, "--algorithm", "superword", "--vocab-size", 300, "-o", tmp_path)
    found = re.search(r"a sample of the 40 records: ([\d.]+) kB", done.stderr + done.stdout)
    assert 7 < float(found[1]) < 25


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["superword", "distilled"])
def test_too_little_text_gives_a_smaller_vocabulary(algorithm):
    assert train(Text("x"), algorithm).vocab_size == 257


@pytest.mark.slow
def test_binary_data_and_a_long_document(tmp_path):
    rng = random.Random(0)
    records = [bytes([0x80, 0xFF, 0x20, n, 0, 0x9F]) for n in range(20)]
    data = b"".join(rng.choices(records, k=12_000))
    (tmp_path / "data.txt").write_bytes(data)
    tokenizer = train(tmp_path / "data.txt", charset="binary", vocab_size=300)
    ids = tokenizer.encode(data)
    assert tokenizer.decode_bytes(ids) == data and len(ids) < 13_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"freq_cutoff": 2}, "freq_cutoff is for counts"),
        ({"max_token_length": 256}, "at most 255"),
        ({"charset": "binary", "mode": "strict"}, "strict mode is for text"),
        ({"algorithm": "superword", "subword_size": 10}, "from 256 to 399"),
        ({"algorithm": "superword", "subword_size": 900}, "from 256 to 399"),
        ({"stop_list_size": 5}, "not of distilled"),
        ({"algorithm": "bpe", "mode": "strict"}, "option of distilled"),
        ({"inputs": {"counted": 3}}, "cannot be learned from counts"),
    ],
)
def test_what_does_not_apply_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        train(**{"inputs": Text("text")} | settings)


def test_editing_shrinks_and_adds(tokenizer, cli, tmp_path):
    tokenizer.save(tmp_path / "old")
    edit = "edit", tmp_path / "old", "-o", tmp_path / "new"
    assert "between 257 and 400" in cli(*edit, "--vocab-size", 256).stderr
    assert cli(*edit, "--vocab-size", 350, "--add-token", "Big Word").returncode == 0
    edited = Tokenizer.load(tmp_path / "new")
    assert edited.vocabulary.tokens == tokenizer.vocabulary.tokens[:348]
    assert edited.encode("Big Word", add_eos=True) == [349, 348]
    assert tokens(tokenizer) < tokens(edited) < tokens(tokenizer.shrunk(300))
    assert "not empty" in cli(*edit).stderr


def test_the_first_capcode_file_still_means_the_same():
    fixtures = Path(__file__).parents[1] / "fixtures"
    tokenizer = Tokenizer.load(fixtures / "tokenizer-1-capcode.json")
    ids = tokenizer.encode("Say ÉTÉ, (don't)")
    assert b"".join(map(tokenizer.token_bytes, ids)).decode() == "DC sayW été, (D don't)"
    assert ids[0] == 256


@pytest.mark.slow
@pytest.mark.parametrize("name", ["english", "code", "multilingual"])
def test_the_example_configs_run(name, cli, tmp_path, monkeypatch):
    config = Path(__file__).parents[2] / "configs" / f"distilled-{name}.yaml"
    monkeypatch.chdir(tmp_path)
    Path("out/corpus").mkdir(parents=True)
    Path("out/corpus/text.txt").write_bytes("".join(documents(0)).encode())
    done = cli("run", config)
    assert done.returncode == 0, done.stderr
    [saved] = Path("out").glob("*/tokenizer/tokenflow.json")
    assert tokens(Tokenizer.load(saved)) < sum(map(len, HELD_OUT)) / 3
