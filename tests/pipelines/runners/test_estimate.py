import re

import pytest

import tokenflow
from tokenflow.sources import probe as sampling


def rows(result):
    assert result.returncode == 0, result.stderr
    return {line[:17].strip(): line[17:] for line in result.stdout.splitlines()}


def number(text):
    return int(re.match(r"[\d,]+", text)[0].replace(",", ""))


@pytest.fixture(scope="module")
def truth(documents, tokenizer):
    encoded = tokenflow.Tokenizer.load(tokenizer).encode_batch(documents, add_eos=True)
    return len(encoded.flat), tokenflow.count(tokenflow.Text(*documents), quiet=True)


def test_a_small_corpus_is_judged_exactly_and_nothing_is_written(cli, corpus, truth, tmp_path):
    flags = ["--vocab-size", 600, "--freq-cutoff", 1, "-o", tmp_path / "out", "--estimate"]
    result = cli("train", corpus, *flags)
    assert number(rows(result)["Tokens"]) == truth[0]
    assert number(rows(result)["Distinct chunks"]) == len(truth[1])
    assert {"Training memory", "Output size", "Counting", "Encoding"} <= set(rows(result))
    assert all(file.name in result.stdout for file in corpus.iterdir())
    assert not list(tmp_path.iterdir())


def test_a_part_of_the_corpus_tells_of_the_whole(
    cli, documents, tokenizer, truth, tmp_path, monkeypatch
):
    for at in range(0, len(documents), 10):
        (tmp_path / f"{at:04d}.txt").write_text("|".join(documents[at : at + 10]))
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 200_000)
    flags = [tmp_path, "--separator", "|", "-o", tmp_path / "out.parquet", "--estimate"]
    encoding = rows(cli("encode", *flags, "-t", tokenizer))
    assert float(encoding["Estimated from"].split()[0]) < float(encoding["Text"].split()[0]) / 2
    assert number(encoding["Tokens"]) == pytest.approx(truth[0], rel=0.05)
    counting = rows(cli("count", *flags))
    assert number(counting["Distinct chunks"]) == pytest.approx(len(truth[1]), rel=0.3)


def test_saved_counts_tell_the_memory_of_training(cli, truth, tmp_path):
    truth[1].save(tmp_path / "counts.parquet")
    flags = ["--vocab-size", 600, "--freq-cutoff", 3, "-o", tmp_path / "out", "--estimate"]
    found = rows(cli("train", tmp_path / "counts.parquet", *flags))
    expected = sum(count >= 3 for count in truth[1].to_dict().values())
    assert number(found["Distinct chunks"]) == expected


def test_a_config_is_estimated(cli, corpus, truth, tmp_path):
    config = tmp_path / "job.yaml"
    config.write_text(f"inputs: {corpus}\noutput: {tmp_path / 'out'}\nvocab_size: 600\n")
    assert number(rows(cli("run", config, "--estimate"))["Tokens"]) == truth[0]
    assert not (tmp_path / "out").exists()
