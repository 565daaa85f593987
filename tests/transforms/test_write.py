"""EncodeDocuments and WriteShards in someone else's pipeline."""

from collections import Counter
from copy import deepcopy

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import trigger, window

import tokenflow
from tests.shards.corpus import TOKENIZER, contents, documents, ids_of, some_texts, write_jsonl
from tokenflow import DataError, Manifest, Ragged, Text, TokenflowError, UsageError
from tokenflow.pipelines.verify import verify
from tokenflow.transforms import (
    CountChunks,
    Document,
    EncodeDocuments,
    ReadDocuments,
    TrainTokenizer,
    WriteShards,
)
from tokenflow.transforms.batches import _joined, _size
from tokenflow.transforms.job import _Step

pytestmark = pytest.mark.thorough


def test_strings_are_encoded_and_written(out, texts):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        encoded = pipeline | beam.Create([*texts, "", texts[0]]) | EncodeDocuments(TOKENIZER)
        manifests = encoded | WriteShards(out, TOKENIZER, format="megatron", shard_tokens=5000)
        assert_that(manifests | beam.Map(lambda manifest: manifest.records), equal_to([402]))
    assert sorted(documents(out)) == sorted(map(ids_of, [*texts, texts[0]]))
    manifest = verify(out)
    assert (manifest.skipped, len(manifest.shards)) == (1, 4)
    assert not list(out.glob(".*"))
    with pytest.raises(TokenflowError, match="overwrite=True"):
        _ = beam.Pipeline(FnApiRunner()) | beam.Impulse() | WriteShards(out, TOKENIZER)


def test_windows_are_grouped_only_once(out):
    """Flink can drop what comes to a second grouping as late."""
    pipeline = beam.Pipeline(FnApiRunner())
    windows = pipeline | beam.Create(["a"]) | beam.WindowInto(window.FixedWindows(5))
    before = set(pipeline.applied_labels)
    _ = windows | WriteShards(out, TOKENIZER)
    steps = pipeline.to_runner_api().components.transforms.values()
    groupings = [step.unique_name for step in steps if "group_by_key" in step.spec.urn]
    assert set(groupings) - before == {"WriteShards/Gather pieces"}


def test_an_unbounded_stream_writes_each_document_once_in_its_window(out, texts):
    stream = Stream()
    for second in range(0, 400, 20):  # out of order, but never behind the watermark
        late_first = reversed(range(second, second + 20))
        stream.add_elements([window.TimestampedValue(texts[n], n) for n in late_first])
        stream.advance_watermark_to(second + 20)
    stream.add_elements([window.TimestampedValue("", 500)]).advance_watermark_to_infinity()
    options = PipelineOptions([], streaming=True)
    with beam.Pipeline(BundleBasedDirectRunner(), options) as pipeline:
        windows = pipeline | stream | beam.WindowInto(window.FixedWindows(150))
        _ = windows | WriteShards(out, TOKENIZER)
    folders = sorted(out.iterdir())
    assert folders[1].name == "19700101T000230Z-19700101T000500Z"
    for start, folder in zip((0, 150, 300, 450), folders, strict=True):
        assert sorted(documents(folder)) == sorted(map(ids_of, texts[start : start + 150]))
    assert Manifest.load(folders[3]).skipped == 1


def test_another_job_s_window_is_refused_untouched(out):
    def write():
        with beam.Pipeline(FnApiRunner()) as pipeline:
            timed = pipeline | beam.Create(["a"]) | beam.Map(window.TimestampedValue, 1)
            _ = timed | beam.WindowInto(window.FixedWindows(5)) | WriteShards(out, TOKENIZER)

    write()
    before = sorted(out.rglob("*"))
    with pytest.raises(Exception, match="overwrite=True"):
        write()
    assert sorted(out.rglob("*")) == before
    with pytest.raises(DataError, match="name one of their folders"):
        verify(out)


@pytest.mark.parametrize("windows", [window.GlobalWindows(), window.FixedWindows(5)])
def test_every_step_may_be_retried_even_after_publishing(out, texts, monkeypatch, windows):
    def twice(process):
        def retried(step, *arguments):
            list(process(step, *deepcopy(arguments)))  # dropped, as a runner would drop it
            yield from process(step, *arguments)

        return retried

    with monkeypatch.context() as patch, beam.Pipeline(FnApiRunner()) as pipeline:
        patch.setattr(_Step, "process", twice(_Step.process))
        timed = pipeline | beam.Create(texts) | beam.Map(window.TimestampedValue, 1)
        _ = timed | beam.WindowInto(windows) | WriteShards(out, TOKENIZER, shuffle=1)
    [manifest] = out.rglob("manifest.json")
    assert sorted(documents(manifest.parent)) == sorted(map(ids_of, texts))
    assert verify(manifest.parent).records == len(texts)
    assert not list(out.rglob(".*"))


@pytest.mark.parametrize(
    "windowing",
    [
        beam.WindowInto(window.Sessions(5)),
        beam.WindowInto(window.FixedWindows(5), allowed_lateness=5),
        beam.WindowInto(
            window.GlobalWindows(),
            trigger.Repeatedly(trigger.AfterCount(1)),
            trigger.AccumulationMode.DISCARDING,
        ),
    ],
)
def test_windows_that_could_be_finished_twice_are_refused(out, windowing):
    with pytest.raises(UsageError, match="each window once"):
        _ = beam.Pipeline(FnApiRunner()) | beam.Impulse() | windowing | WriteShards(out, TOKENIZER)


def test_batches_take_every_kind_of_document_and_nothing_else(out):
    elements = ["é", b"\xff", ["a", b""], Ragged.from_bytes([b"x", b"y"])[1:]]
    [batch] = _joined([*elements, Document("z", 7)])
    assert batch.rows.to_bytes() == ["é".encode(), b"\xff", b"a", b"", b"y", b"z"]
    assert batch.labels[batch.reading.id_column] == [*[None] * 5, "7"]
    with pytest.raises(UsageError, match="not dict"):
        _size({"text": "a"})


def write(graph, *arguments, **settings):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | graph | WriteShards(*arguments, **settings)


def test_a_filtered_corpus_trains_a_tokenizer_and_is_split_shuffled_and_packed_with_it(
    corpus, texts, tmp_path, out
):
    settings = {"val_fraction": 0.2, "shuffle": 3, "sequence_length": 64, "packing": "best-fit"}
    with beam.Pipeline(FnApiRunner()) as pipeline:
        kept = pipeline | ReadDocuments(corpus) | beam.Filter(lambda text: len(text) > 30)
        trained = kept | CountChunks() | TrainTokenizer(vocab_size=300)
        _ = kept | WriteShards(out, trained, **settings)
    chosen = Text(*(text for text in texts if len(text) > 30))
    tokenizer = tokenflow.train(chosen, vocab_size=300)
    tokenflow.encode(chosen, tokenizer, tmp_path / "command", val_fraction=0.2)
    assert verify(out).tokenizer == tokenizer.fingerprint
    for split in ("train", "val"):
        ours, theirs = documents(out, split), documents(tmp_path / "command", split)
        assert ours != theirs
        assert sorted(ours) == sorted(theirs)
    assert np.load(out / "train-00000.tokens.npy").shape[1] == 64


@pytest.mark.parametrize(
    "settings", [{}, {"format": "olmo", "shuffle": 2, "val_fraction": 0.1, "dropout": 0.1}]
)
def test_ranges_give_the_shards_of_the_command(encode, corpus, tmp_path, out, settings):
    encode(output=tmp_path / "command", id_column="id", **settings)
    read = ReadDocuments(corpus, ranges=True, id_column="id")
    write(read, out, TOKENIZER, work=tmp_path / "work", **settings)
    ours, theirs = contents(out), contents(tmp_path / "command")
    assert ours.pop("manifest.json") != theirs.pop("manifest.json")  # it names its job
    assert ours == theirs
    assert verify(out, corpus).inputs == Manifest.load(tmp_path / "command").inputs


def test_a_pipeline_with_a_work_folder_resumes(corpus, texts, tmp_path, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("tokenflow.shards.plans.Cutting.plan", None)
        write(ReadDocuments(corpus, ranges=True), out, TOKENIZER, work=tmp_path / "work")
    monkeypatch.setattr("tokenflow.sources.read", None)
    write(ReadDocuments(corpus, ranges=True), out, TOKENIZER, work=tmp_path / "work")
    assert documents(out) == list(map(ids_of, texts))


def test_a_work_folder_may_be_in_another_file_system(texts, out):
    write(beam.Create(texts), out, TOKENIZER, work=f"memory://work/{out.parent.name}")
    assert sorted(documents(out)) == sorted(map(ids_of, texts))


@pytest.mark.parametrize("weights", [None, {"web": 3, "code": 1}])
def test_documents_keep_their_ids_and_sources_through_a_filter(tmp_path, out, weights):
    own = {"web": some_texts(300, 1), "code": some_texts(300, 2)}
    named = {name: write_jsonl(tmp_path / f"{name}.jsonl", own[name]) for name in own}
    read = ReadDocuments(named, labels=True, id_column="id")
    write(read | beam.Filter(lambda d: d.id[-1] != "0"), out, TOKENIZER, weights=weights)
    shards, tokens = tokenflow.open_shards(out), Counter()
    for number, ids in enumerate(shards):
        source, row = shards.origin(number).id.split("/")
        assert ids.tolist() == ids_of(own[source][int(row)]) and int(row) % 10
        tokens[source] += len(ids)
    assert tokens == {source.name: source.tokens for source in verify(out).sources}
    if weights:
        assert tokens["web"] / tokens["code"] == pytest.approx(3, rel=0.05)
    else:
        assert len(documents(out, source="web")) == len(documents(out, source="code")) == 270


@pytest.mark.parametrize(
    ("elements", "settings", "message"),
    [
        ([Ragged.from_lists([[70_000]])], {}, "its tokenizer lacks"),
        ([Ragged.from_lists([[7]])], {"val_fraction": 0.5}, "text, not ids"),
        ([Ragged.from_lists([[7]])], {"dropout": 0.5}, "dropout needs text"),
        ([Document(None)], {}, "not NoneType"),
        ([Document("a", source="../up")], {}, "cannot be named"),
        ([Document("a", source="web"), "b"], {"weights": {"web": 1}}, "None has no weight"),
        ([Document("a", source="web")], {"weights": {"web": 1, "code": 1}}, "code has no training"),
        (["a"], {"weights": [1]}, "by the name of their source"),
        (["a"], {"token_budget": 5}, "each with a weight"),
    ],
)
def test_what_cannot_be_written_as_asked_is_refused(out, elements, settings, message):
    with pytest.raises(TokenflowError, match=message):
        write(beam.Create(elements), out, TOKENIZER, **settings)
    assert not (out / "manifest.json").exists()


def test_a_work_folder_among_the_inputs_is_not_read(corpus, texts, out):
    write(ReadDocuments(corpus, ranges=True), out, TOKENIZER, work=corpus / "work")
    assert documents(out) == list(map(ids_of, texts))


def test_a_transform_that_is_applied_again_writes_again(out):
    writing = WriteShards(out, TOKENIZER, overwrite=True)
    for text in "first", "second":
        with beam.Pipeline(FnApiRunner()) as pipeline:
            _ = pipeline | beam.Create([text]) | writing
        assert documents(out) == [ids_of(text)]


def test_tiny_batches_do_not_bend_a_mix(out, monkeypatch):
    monkeypatch.setattr("tokenflow.transforms.write._PIECE_SIZE", 30)
    texts = [Document(f"text {n:04}", source=name) for name in "ab" for n in range(45)]
    write(beam.Create(texts), out, TOKENIZER, weights={"a": 9, "b": 1})
    assert [source.documents for source in verify(out).sources] == [45, 5]


def test_labels_are_never_dropped_silently(corpus, caplog):
    with pytest.raises(UsageError, match="labels=True"):
        ReadDocuments({"web": corpus})
    ReadDocuments(corpus, id_column="id")
    assert "labels=True" in caplog.text


def test_ranges_that_were_dropped_or_repeated_are_refused(corpus, out):
    for change in beam.Filter(lambda r: r.place[1] != 1), beam.FlatMap(lambda r: [r, r]):
        with pytest.raises(UsageError, match="each of the FileRanges"):
            write(ReadDocuments(corpus, ranges=True) | change, out, TOKENIZER)


def test_several_trained_tokenizers_are_refused(out):
    with pytest.raises(UsageError, match="one vocab_size"), beam.Pipeline(FnApiRunner()) as p:
        text = p | beam.Create(["aaabdaaabac"])
        _ = text | WriteShards(out, text | CountChunks() | TrainTokenizer(vocab_size=[258, 259]))


def test_no_documents_still_replace_the_old_shards(out, encode, corpus):
    encode()
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create([]) | WriteShards(out, TOKENIZER, overwrite=True)
    assert verify(out).records == 0
    assert documents(out) == []
    with pytest.raises(UsageError, match="Leave out the inputs"):
        verify(out, corpus)
    with pytest.raises(TokenflowError, match="made with WriteShards"):
        encode(append=True)
