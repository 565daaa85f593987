import json
from itertools import combinations_with_replacement

import apache_beam as beam
import pytest
import tokenizers
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.algorithms.material import documents, tiny_counts
from tests.reference import parity as plain
from tokenflow import ChunkCounts, Text, Tokenizer, UsageError
from tokenflow.report.verdict import verdict
from tokenflow.settings import TrainSettings
from tokenflow.training.languages import names_of
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms import CountChunks, ReadDocuments, TrainTokenizer
from tokenflow.vocabulary.alphabet import spell

SCRIPTS = {
    "en": {},
    "ru": str.maketrans("anerto", "анерто"),
    "th": str.maketrans("inselg", "กนสเลง"),
}
TRAIN = {
    name: [text.translate(letters) for text in documents(n, 50 // (1 + 2 * n))]
    for n, (name, letters) in enumerate(SCRIPTS.items())
}
DEV = {name: [t.translate(letters) for t in documents(9, 3)] for name, letters in SCRIPTS.items()}


def merges_of(tokenizer):
    tokens = tokenizer.vocabulary.tokens
    return [(tokens[left], tokens[right]) for left, right, _ in tokenizer.vocabulary.merges]


def trained(languages, size, **settings):
    parsed = TrainSettings.parse({"algorithm": "parity", "vocab_size": size, **settings})
    return train_tokenizers(languages, parsed)


def theirs(number, **how):
    if not hasattr(tokenizers.trainers, "ParityBpeTrainer"):
        pytest.skip("this release of tokenizers has no parity trainer")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    split = tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=number, initial_alphabet=split.alphabet(), show_progress=False
    )
    trainer.train_from_iterator(tokenizer, train_iterators=list(TRAIN.values()), **how)
    return [tuple(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]


def spelled(tokenizer):
    return [tuple(map(spell, pair)) for pair in merges_of(tokenizer)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("languages")
    for kind, texts in (("train", TRAIN), ("dev", DEV)):
        for name, own in texts.items():
            (folder / name).mkdir(exist_ok=True)
            lines = (json.dumps({"text": text}) + "\n" for text in own)
            (folder / name / f"{kind}.jsonl").write_text("".join(lines))
    return folder


@given(
    st.lists(st.tuples(tiny_counts, st.sampled_from([0.5, 1, 3])), min_size=1, max_size=4),
    st.integers(1, 3),
    st.sampled_from([3, 100]),
)
def test_merges_equal_the_plain_ones(languages, least, longest):
    counts = {str(n): ChunkCounts.from_dict(own) for n, (own, _) in enumerate(languages)}
    texts, ratios = zip(*languages, strict=True)
    limits = {"min_pair_count": least, "max_token_length": longest}
    small, large = trained(
        counts, [262, 300], ratios=dict(zip(counts, ratios, strict=True)), **limits
    )
    expected = plain.merges(texts, 43, ratios=ratios, least=least, longest=longest)
    assert (merges_of(small), merges_of(large)) == (expected[:5], expected)


@given(st.lists(st.tuples(tiny_counts, st.text("ab é", min_size=1)), min_size=1, max_size=3))
def test_dev_text_chooses_as_in_the_plain_one(languages):
    counts = {
        str(n): ChunkCounts.from_dict(c, pattern="none") for n, (c, _) in enumerate(languages)
    }
    dev = {str(n): Text(text) for n, (_, text) in enumerate(languages)}
    chunks = [{text.encode(): 1} for _, text in languages]
    [tokenizer] = trained(counts, 290, dev=dev)
    assert merges_of(tokenizer) == plain.merges([c for c, _ in languages], 33, dev=chunks)


def test_the_command_gives_hugging_faces_merges_and_is_fairer(cli, files, tmp_path):
    inputs = [files / name / "train.jsonl" for name in TRAIN]
    dev = {name: files / name / "dev.jsonl" for name in DEV}
    options = ["--algorithm=parity", "--pattern=gpt2", "--vocab-size=757", "-o", tmp_path / "fair"]
    done = cli("train", *inputs, *options, *(f"--dev={n}={path}" for n, path in dev.items()))
    assert done.returncode == 0, done.stderr
    assert f"{sum(map(len, TRAIN.values()))} documents" in done.stdout + done.stderr
    fair, usual = (
        Tokenizer.load(tmp_path / "fair"),
        tokenflow.train(inputs, vocab_size=757, pattern="gpt2"),
    )
    figures = tokenflow.compare(list(dev.values()), {"fair": fair, "usual": usual})
    ginis = [own["inequality"]["by_source"]["tokens"] for own in figures["tokenizers"]]
    costs = [len(usual.encode_batch(texts).flat) for texts in DEV.values()]
    gaps = sum(abs(a - b) for a, b in combinations_with_replacement(costs, 2))
    assert ginis[1] == pytest.approx(gaps / (3 * sum(costs)))
    assert ginis[0] < ginis[1] / 3
    said = verdict(figures, ["fair", "usual"])["Scripts"]
    assert said.endswith(("scripts with fair.", "fair is the fairest."))
    assert spelled(fair) == theirs(500, dev_iterators=list(DEV.values()))


def test_named_sources_and_the_transforms_give_hugging_faces_merges(files):
    sources = {name: str(files / name / "train.jsonl") for name in TRAIN}
    settings = {"algorithm": "parity", "vocab_size": 2757, "ratios": {"ru": 1.4, "th": 2}}
    weighted = {n: {"inputs": path, "weight": len(n + path)} for n, path in sources.items()}
    ours = tokenflow.train(weighted, pattern="gpt2", **settings)
    with beam.Pipeline("FnApiRunner") as pipeline:
        counts = (
            pipeline
            | ReadDocuments(sources, labels=True)
            | CountChunks(pattern="gpt2", apart=list(TRAIN))
        )
        merges = counts | TrainTokenizer(**settings) | beam.Map(merges_of)
        assert_that(merges, equal_to([merges_of(ours)]))
    assert spelled(ours) == theirs(2500, ratio=[1, 1.4, 2])


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/en.txt", "b/de.jsonl.gz"], ["en", "de"]),
        (["data/en/", "data/zh hans"], ["en", "zh-hans"]),
        (["train.en", "train.de"], ["en", "de"]),
        (["s3://b/en/*.parquet", "s3://b/de/*.parquet"], ["en", "de"]),
    ],
)
def test_inputs_name_their_languages(paths, names):
    assert names_of(paths) == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratios": "de=2"}, "the languages with text are en, ru, th"),
        ({"ratios": "ru"}, "name, = and its value"),
        ({"ratios": "ru=0"}, "greater than 0"),
        ({"dev": {"en": Text("a")}}, "add --dev ru=PATH"),
        ({"dev": {"en": Text("a")}, "ratios": "en=2"}, "one of them"),
        ({"weights": [1, 2, 3]}, "in place of --weights"),
        ({"stop_list_size": 3}, "not of parity"),
        ({"algorithm": "bpe", "ratios": "en=2"}, "option of parity"),
    ],
)
def test_wrong_settings_are_refused(files, settings, message):
    inputs = [files / name / "train.jsonl" for name in TRAIN]
    with pytest.raises(UsageError, match=message):
        tokenflow.train(inputs, **{"algorithm": "parity", "vocab_size": 300} | settings)
