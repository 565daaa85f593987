"""Jobs in forked children, as multiprocessing's Pool and a DataLoader's workers run them."""

import multiprocessing

import apache_beam as beam
import pytest
import tokenizers
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tqdm import tqdm

import tokenflow
from tests import corpora
from tokenflow.transforms import EncodeDocuments

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]
TEXTS = corpora.documents(3, count=60)


def in_children(function, *arguments):
    """The time limit only turns a hang into a failure."""
    with multiprocessing.get_context("fork").Pool(len(arguments)) as pool:
        return pool.map_async(function, arguments).get(120)


def every_job(folder):
    corpora.write(folder / "in", TEXTS, "parquet")
    counts = tokenflow.count(folder / "in", workers=2)
    tokenizer = tokenflow.train(counts, folder / "tok", vocab_size=400, algorithm="unigram")
    tokenflow.encode(folder / "in", tokenizer, folder / "out", workers=2, shuffle=1)
    tokenflow.verify(folder / "out", folder / "in")
    tokenflow.compare(folder / "in", [tokenizer], workers=2)
    return [ids.tolist() for ids in tokenflow.open_shards(folder / "out")]


def test_children_run_every_job_after_their_parent_has(tmp_path):
    expected = every_job(tmp_path / "parent")
    assert len(expected) == len(TEXTS)
    assert in_children(every_job, tmp_path / "a", tmp_path / "b") == [expected, expected]
    assert every_job(tmp_path / "again") == expected


def own_pipeline(path):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        batches = pipeline | beam.Create(["ab"]) | EncodeDocuments("byte")
        _ = batches | beam.Map(lambda ids: path.write_text(str(ids[0].tolist())))
    return path.read_text()


def test_a_child_runs_a_users_pipeline(tmp_path):
    assert [own_pipeline(tmp_path / "a")] == in_children(own_pipeline, tmp_path / "b")


def foreign_ids(output):
    tokenflow.encode(output.parent / "in", output.parent / "tokenizer.json", output, eos=False)
    return [ids.tolist() for ids in tokenflow.open_shards(output)]


def test_a_child_encodes_through_a_library_that_has_threads_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    peer = tokenizers.SentencePieceBPETokenizer()
    peer.train_from_iterator(TEXTS, 300, show_progress=False)
    peer.save(str(tmp_path / "tokenizer.json"))
    corpora.write(tmp_path / "in", TEXTS, "jsonl")
    expected = [peer.encode(text).ids for text in TEXTS]
    assert [foreign_ids(tmp_path / "a")] == in_children(foreign_ids, tmp_path / "b") == [expected]


def distinct(text):
    return len(tokenflow.count(tokenflow.Text(text)))


def test_a_child_does_not_wait_for_the_lock_of_other_progress_bars():
    with tqdm.get_lock():
        assert in_children(distinct, "a b b") == [2]


def test_a_child_forked_during_a_job_refuses_at_once():
    def documents():
        with pytest.raises(tokenflow.TokenflowError, match="forked while a job was running"):
            in_children(distinct, "a")
        yield "a b b"

    assert len(tokenflow.count(documents())) == 2
    assert in_children(distinct, "a b b") == [2]
