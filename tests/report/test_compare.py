import json
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace

import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.reference import figures as reference
from tokenflow.counts import ChunkCounts
from tokenflow.counts.histogram import CountHistogram
from tokenflow.pipelines import compare as pipeline
from tokenflow.ragged import Ragged
from tokenflow.report import survey
from tokenflow.report.census import SCRIPTS, census
from tokenflow.report.charts import kept_by_cutoff
from tokenflow.report.tokens import shortened
from tokenflow.report.verdict import on_sizes, verdict
from tokenflow.settings import patterns
from tokenflow.settings.training import ALGORITHM_NAMES


@pytest.fixture(scope="module")
def figures(corpus, peers):
    return tokenflow.compare(corpus, list(peers), source_column="source", training_tokens="200k")


@pytest.fixture(params=[0, 1], ids=["lossless", "lossy"])
def case(request, figures, peers):
    """One tokenizer's figures, and the library's own tokenizer."""
    return figures["tokenizers"][request.param], list(peers.values())[request.param]


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row["text"])
    return groups


def test_the_corpus_is_measured(figures, rows):
    assert figures["documents"] == len(rows)
    assert figures["bytes"] == sum(len(row["text"].encode()) for row in rows)
    assert figures["words"] == sum(reference.words(row["text"]) for row in rows)


def test_compression_overall_and_by_group(case, rows):
    own, peer = case

    def expected(texts):
        return reference.compression(texts, lambda text: peer.encode(text).ids)

    assert expected([row["text"] for row in rows]).items() <= own.items()
    for kind, key in {
        "source": lambda row: row["source"],
        "script": lambda row: reference.script(row["text"]),
    }.items():
        groups = grouped(rows, key)
        assert own[f"by_{kind}"] == {name: expected(texts) for name, texts in groups.items()}


def test_use_of_the_vocabulary(case, rows):
    own, peer = case
    documents = [peer.encode(row["text"]).ids for row in rows]
    counts = Counter(id for ids in documents for id in ids)
    unknown = peer.token_to_id("[UNK]")
    ordinary = [id for id in range(peer.get_vocab_size()) if id != unknown]
    halves = [id for id in counts if "\ufffd" in peer.decode([id])]
    assert own["never_produced"] == [id for id in ordinary if not counts[id]] != []
    assert own["hardly_produced"] == [id for id in ordinary if 0 < counts[id] < 10] != []
    assert own["vocabulary_used"] == len(counts.keys() - {unknown}) / len(ordinary)
    assert own["byte_fallback"] == sum(counts[id] for id in halves) / counts.total()
    assert own["unknown"] == counts[unknown] / counts.total()
    assert own["byte_fallback"] or own["unknown"]
    efficiency = reference.renyi_efficiency(counts.values(), len(ordinary))
    assert own["renyi_efficiency"] == pytest.approx(efficiency)
    for context, share in own["documents_within"].items():
        assert share == sum(len(ids) <= int(context) for ids in documents) / len(rows)


def test_round_trip_failures(case, rows):
    own, peer = case
    texts = [row["text"] for row in rows]
    failed = [t for t in texts if peer.decode(peer.encode(t).ids, skip_special_tokens=False) != t]
    assert own["round_trip_failures"] == len(failed)
    assert bool(own["first_failure"]) == bool(failed)
    if failed:
        assert own["first_failure"]["near"][:10] in failed[0]


def test_lost_bytes_and_tokens_too_rare_to_learn(case, rows, figures):
    own, peer = case
    lost, counts = 0, Counter()
    for text in (row["text"] for row in rows):
        counts.update(ids := peer.encode(text).ids)
        decoded = peer.decode(ids, skip_special_tokens=False)
        before, after = (unicodedata.normalize("NFC", own).encode() for own in (text, decoded))
        lost += max((Counter(before) - Counter(after)).total(), before != after)
    assert own["lost_bytes"] == lost
    ordinary = set(range(peer.get_vocab_size())) - {peer.token_to_id("[UNK]")}
    scale = figures["training_tokens"] / counts.total()
    assert own["too_rare"] == sum(counts[id] * scale < 100 for id in ordinary)


def test_the_verdict_passes_over_a_tokenizer_that_drops_the_text(cli, peers, tmp_path):
    (tmp_path / "zh.txt").write_text("\n".join(f"赶到赶到赶到赶到{n}" for n in range(50)))
    options = ["--separator", r"\n", "--sample", "0.5", "-t", "byte", "-t", list(peers)[1]]
    said = cli("compare", tmp_path / "zh.txt", *options).stdout
    assert "Only byte keeps all the text." in said.splitlines()[0]
    assert regex.search(r"of 50 records: \d+ not in the sample", said)


def test_the_verdict_claims_only_what_the_corpus_can_show(tmp_path):
    english, chinese = "the same words again", "赶到赶到赶到赶到"
    (tmp_path / "a.txt").write_text("\n".join([chinese, english] * 3))
    (tmp_path / "b.txt").write_text("\n".join([chinese, *[english] * 3]))
    own = tokenflow.train(tmp_path / "a.txt", vocab_size=275, separator="\n")
    both = {"byte": "byte", "own": own}
    parallel, uneven, brief = (
        verdict(tokenflow.compare(tmp_path / name, both, separator="\n", **more), list(both))
        for name, more in [("a.txt", {}), ("b.txt", {}), ("b.txt", {"training_tokens": 100})]
    )
    assert ("fairest" in parallel["Scripts"], "fairest" in uneven["Scripts"]) == (True, False)
    assert "with byte" not in uneven["Scripts"]
    assert "takes 10,000,000 tokens" in uneven["Rare tokens"]
    assert brief["Rare tokens"].startswith("Too rare to learn")


def test_the_advice_names_the_size_beyond_which_little_is_gained():
    curves = [{"1000": 2, "2000": 3, "4000": 3.05, "5000": 3.06}, {"1000": 2, "4000": 8}, {"9": 1}]
    figures = {"tokenizers": [{"bytes_per_token_by_size": curve} for curve in curves]}
    level, rising = on_sizes(figures, "abc")
    assert level.startswith("a gains little beyond 2,000 ids")
    assert "a doubling saves 50.0%" in rising


def test_a_tokenizer_that_loses_text_gets_a_warning_and_no_advice():
    own = {"bytes_per_token_by_size": {"1000": 2, "4000": 8}, "lost_bytes": 1}
    (said,) = on_sizes({"tokenizers": [own]}, "a")
    assert said.startswith("a loses text")


def test_names_are_as_short_as_tells_them_apart():
    assert shortened(["/models/t5/", "Qwen/Qwen3-8B"]) == ["t5", "Qwen3-8B"]
    assert shortened(["out/sizes/500", "gpt2"]) == ["sizes/500", "gpt2"]
    assert shortened(["out/a/tok", "out/b/tok"]) == ["a/tok", "b/tok"]
    assert shortened(["a/job/tok", "b/job/tok"]) == ["a/job/tok", "b/job/tok"]


def test_how_numbers_and_spaces_are_cut(figures, peers):
    peer = next(iter(peers.values()))
    for cuts in figures["tokenizers"][0]["cuts"].values():
        for text, tokens in cuts.items():
            assert tokens == [repr(peer.decode([id]))[1:-1] for id in peer.encode(text).ids]


@pytest.mark.parametrize("settings", [{}, {"stop_list_size": 20}])
def test_the_curve_is_what_training_at_each_size_gives(corpus, settings):
    sizes = [512, 1024, 1100]
    smaller = tokenflow.train(corpus, vocab_size=sizes, quiet=True, **settings)
    *_, largest = owns = tokenflow.compare(corpus, list(smaller), quiet=True)["tokenizers"]
    expected = {str(own["vocab_size"]): own["bytes_per_token"] for own in owns}
    assert largest["bytes_per_token_by_size"] == pytest.approx(expected)
    assert list(expected) == list(map(str, sizes))


def test_a_vocabulary_without_merges_has_no_curve(figures):
    own = figures["tokenizers"][1]
    assert own["bytes_per_token_by_size"] == {str(own["vocab_size"]): own["bytes_per_token"]}


def test_nor_has_one_whose_merged_tokens_are_also_taken_whole(corpus, trained):
    tokenizer = tokenflow.Tokenizer.load(trained)
    shared = replace(tokenizer, vocabulary=replace(tokenizer.vocabulary, whole=(1000,)))
    [own] = tokenflow.compare(corpus, shared, quiet=True)["tokenizers"]
    assert list(own["bytes_per_token_by_size"]) == [str(tokenizer.vocab_size)]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHM_NAMES)
def test_every_algorithm_can_be_inspected(corpus, rows, algorithm, tmp_path):
    size = {} if algorithm == "byte" else {"vocab_size": 600}
    tokenizer = tokenflow.train(corpus, algorithm=algorithm, quiet=True, **size)
    [own] = tokenflow.compare(corpus, tokenizer, tmp_path / "page.html", quiet=True)["tokenizers"]
    encoded = {row["text"]: tokenizer.encode(row["text"]) for row in rows}
    assert own["tokens"] == sum(len(encoded[row["text"]]) for row in rows)
    assert own["round_trip_failures"] == sum(
        tokenizer.decode(encoded[row["text"]]) != row["text"] for row in rows
    )


def test_inputs_and_languages_are_groups(cli, corpus, rows, trained, tmp_path):
    other = tmp_path / "other.jsonl"
    other.write_text('{"text": "Ein Zug", "language": "de"}\n{"text": ""}\n')
    done = cli("compare", corpus, other, "-t", trained, "--language-column", "language", "--json")
    figures = json.loads(done.stdout)
    documents = {
        kind: {name: group["documents"] for name, group in figures[kind].items()}
        for kind in ("by_source", "by_language")
    }
    assert documents["by_source"] == {str(corpus): len(rows), str(other): 1}
    assert documents["by_language"] == Counter([*(r.get("language", "(none)") for r in rows), "de"])


def test_the_output_is_the_same_however_the_work_is_shared(corpus, peers, tmp_path, monkeypatch):
    def run(name, workers):
        page = tmp_path / name
        figures = tokenflow.compare(corpus, list(peers), page, workers=workers, quiet=True)
        return json.dumps(figures), page.read_bytes()

    whole = run("whole.html", 1)
    monkeypatch.setattr(pipeline, "_LEAST_TASK", 3000)
    assert run("shared.html", 3) == whole


def test_the_table_shows_the_figures_and_no_control_characters(cli, corpus, peers, figures):
    table = cli("compare", corpus, "-t", *peers, "--source-column", "source").stdout
    line = next(line for line in table.splitlines() if line.startswith("Bytes per token "))
    assert line.split()[3:] == [f"{own['bytes_per_token']:.3f}" for own in figures["tokenizers"]]
    assert table.replace("\n", "").isprintable()
    assert r"\x9b31m" in table


def test_inputs_may_follow_the_tokenizers_and_names_may_repeat(cli, corpus):
    figures = json.loads(cli("compare", "--json", "-t", "byte", "-t", "byte", corpus).stdout)
    assert [own["name"] for own in figures["tokenizers"]] == ["byte", "byte (2)"]
    assert figures["tokenizers"][1]["tokens"] == figures["bytes"]


@pytest.mark.parametrize("text", [b" ", b"\xff\xfe\xfd and \xe4\xbd", b"a"])
def test_odd_corpora_give_a_report(cli, peers, tmp_path, text):
    (tmp_path / "odd.txt").write_bytes(b" " + text)
    page = tmp_path / "odd.html"
    done = cli("compare", tmp_path / "odd.txt", "-t", *peers, "--json", "--html", page)
    lossless, _ = json.loads(done.stdout, parse_constant=pytest.fail)["tokenizers"]
    assert lossless["round_trip_failures"] == 0
    assert page.read_text().count("<svg") == 4


def test_mistakes_are_named(cli, corpus, tmp_path, monkeypatch):
    (tmp_path / "empty.jsonl").write_text('{"text": ""}\n')
    ChunkCounts.from_dict({"a": 1}).save(tmp_path / "counts.parquet")
    monkeypatch.setattr(survey, "MAX_GROUPS", 5)
    for arguments, status, words in [
        ([], 2, "Name the text"),
        ([corpus, "--html", corpus], 2, "ends in .html"),
        ([tmp_path / "counts.parquet"], 2, "counts"),
        ([tmp_path / "empty.jsonl"], 1, "no text"),
        ([corpus, "--language-column", "text"], 1, "--language-column"),
    ]:
        done = cli("compare", *arguments, "-t", "byte")
        assert (done.returncode, done.stdout) == (status, "")
        assert words in done.stderr
    assert "'tongue'" in cli("compare", corpus, "-t", "byte", "--language-column", "tongue").stderr


@given(st.lists(st.text(st.characters(max_codepoint=0x3100, codec="utf-8") | st.just(" "))))
def test_words_are_counted_as_python_does(texts):
    words, scripts = census(Ragged.from_bytes(text.encode() for text in texts))
    assert words.tolist() == list(map(reference.words, texts))
    assert "Space" not in [SCRIPTS[script] for script in scripts]


def test_what_each_cutoff_keeps(corpus, rows):
    pattern = regex.compile(patterns.as_regex("gpt4"))
    chunks = Counter(chunk for row in rows for chunk in pattern.findall(row["text"]))
    text = {chunk: count * len(chunk.encode()) for chunk, count in chunks.items()}
    for row in kept_by_cutoff(CountHistogram.of(tokenflow.count(corpus, quiet=True))):
        kept = [chunk for chunk, count in chunks.items() if count >= row.cutoff]
        assert (row.chunks, row.chunk_share) == (len(kept), len(kept) / len(chunks))
        assert row.text_share == sum(map(text.get, kept)) / sum(text.values())


@pytest.mark.parametrize("settings", [{"capcode": True}, {"normalize": "nfkc"}])
def test_only_a_change_that_cannot_be_undone_fails_the_round_trip(corpus, rows, settings):
    tokenizer = tokenflow.train(corpus, vocab_size=400, quiet=True, **settings)
    [own] = tokenflow.compare(corpus, tokenizer, quiet=True)["tokenizers"]
    changed = sum(not unicodedata.is_normalized("NFKC", row["text"]) for row in rows)
    assert own["round_trip_failures"] == (changed if "normalize" in settings else 0)
    assert changed


def test_a_long_group_name_does_not_stretch_the_table(cli, tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text("".join(json.dumps({"text": "x" * 900 + end}) + "\n" for end in "ab"))
    table = cli("compare", path, "-t", "byte", "--source-column", "text").stdout
    assert max(map(len, table.splitlines())) < 150
    assert "xa (" in table
    assert "xb (" in table


def test_a_tokenizer_is_not_taken_for_text_in_silence(cli, corpus, tmp_path):
    (tmp_path / "ranks.txt").write_text("YQ== 0")
    done = cli("compare", "-t", "byte", tmp_path / "ranks.txt", corpus)
    assert "ranks.txt is read as text" in done.stderr


@pytest.mark.parametrize("kind", ["source", "language"])
@pytest.mark.parametrize("hold", [iter, pa.Table.from_pylist])
def test_data_in_memory_is_grouped_by_its_column(rows, hold, kind):
    figures = tokenflow.compare(hold(rows), "byte", quiet=True, **{f"{kind}_column": kind})
    documents = {name: group["documents"] for name, group in figures[f"by_{kind}"].items()}
    assert documents == Counter(row.get(kind, "(none)") for row in rows)


def test_named_sources_are_not_called_counts(corpus):
    with pytest.raises(tokenflow.UsageError, match="list of inputs"):
        tokenflow.compare({"web": corpus}, "byte")


def test_dropout_has_no_curve(corpus, trained):
    noisy = tokenflow.Tokenizer.load(trained).with_encoder(dropout=0.5)
    [own] = tokenflow.compare(corpus, noisy, quiet=True)["tokenizers"]
    assert list(own["bytes_per_token_by_size"]) == [str(noisy.vocab_size)]
