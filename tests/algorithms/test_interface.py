"""The table of algorithms, the checks that come before any work, and the use of a Context."""

import json
from pathlib import Path

import pytest

from tests.algorithms.material import counted, documents, trained
from tokenflow import DataError, Ragged, UsageError
from tokenflow.algorithms.base import Context
from tokenflow.algorithms.table import ALGORITHMS
from tokenflow.settings import TrainSettings
from tokenflow.settings.training import ALGORITHM_NAMES
from tokenflow.training.checks import checked, needs
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms import TrainTokenizer


def batches(seed=0):
    return [Ragged.from_bytes(map(str.encode, documents(seed, 10)))]


def settings(**given):
    return TrainSettings.parse({"vocab_size": 600} | given)


def test_the_table_and_the_settings_agree():
    assert tuple(ALGORITHMS) == ALGORITHM_NAMES
    for algorithm in ALGORITHMS.values():
        assert set(algorithm.OPTIONS) <= set(TrainSettings.model_fields)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name != "byte"])
def test_each_algorithm_finishes_the_bars_that_it_advances(name):
    bars, chosen = [], settings(algorithm=name)
    context = Context(
        begin=lambda label, total, unit: bars.append([total]),
        advance=lambda amount: amount and bars[-1].append(amount),
    )
    data = batches() if needs(chosen).data == "text" else counted()
    [tokenizer] = train_tokenizers(data, chosen, context)
    assert (tokenizer.algorithm, tokenizer.encoder) == (name, ALGORITHMS[name].ENCODER)
    assert len(bars[-1]) > 1
    assert all(sum(amounts) == total for total, *amounts in bars if amounts)


def test_distilling_reuses_kept_steps_only_for_the_same_work():
    kept = {}

    def once(facts, make):
        if (key := json.dumps(facts)) not in kept:
            kept[key] = make()
        return kept[key]

    def distilled(context, seed=0, **given):
        chosen = settings(algorithm="distilled", **given)
        return [each.fingerprint for each in train_tokenizers(batches(seed), chosen, context)]

    jobs = [{}, {"seed": 1}, {"encoder": "longest"}, {"vocab_size": [400, 600]}, {"max_words": 1}]
    alone = [distilled(Context(), **job) for job in jobs]
    assert [distilled(Context(once=once), **job) for job in jobs] == alone
    idle = Context(once=lambda facts, make: kept[json.dumps(facts)], threads=3)
    assert [distilled(idle, **job) for job in jobs] == alone


@pytest.mark.parametrize("name", ["superword", "distilled"])
def test_text_is_needed_where_tokens_span_words(name):
    with pytest.raises(UsageError, match="cannot be learned from counts"):
        train_tokenizers(counted(), settings(algorithm=name))
    with pytest.raises(DataError, match="no text"):
        train_tokenizers([Ragged.from_bytes([b""])], settings(algorithm=name))


def test_checking_twice_changes_nothing():
    base = trained(counted(pattern="gpt2"), vocab_size=300)
    first = checked(settings(extend=base, add_tokens="a b", eos_token="<end>"))
    assert (first.pattern, first.extend.vocab_size) == ("gpt2", 301)
    assert dict(checked(first)) == dict(first)


@pytest.mark.parametrize("flags", [[], ["--estimate"]])
def test_commands_refuse_an_option_before_they_look_for_inputs(flags, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text("inputs: absent\noutput: out\nvocab_size: 600\nmode: strict\n")
    message = "mode is an option of distilled, not of bpe."
    assert f"job.yaml: {message}" in cli("run", "job.yaml", *flags).stderr
    done = cli("train", "absent", "-o", "out", "--vocab-size", 600, "--mode", "strict", *flags)
    assert done.returncode == 2 and message in done.stderr
    assert not Path("out").exists()


def test_the_transform_refuses_an_option_when_it_is_made():
    with pytest.raises(UsageError, match="option of wordpiece"):
        TrainTokenizer(vocab_size=600, pair_score="frequency")
