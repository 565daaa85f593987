"""EncodeDocuments and WriteShards in someone else's pipeline."""

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import trigger, window

from tests.shards.corpus import TOKENIZER, contents, documents, ids_of
from tokenflow import DataError, Manifest, Ragged, TokenflowError, UsageError
from tokenflow.pipelines.verify import verify
from tokenflow.transforms import EncodeDocuments, WriteShards
from tokenflow.transforms.batches import _joined, _size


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


def test_every_step_may_be_retried_even_after_publishing(out, texts):
    transform = WriteShards(out, TOKENIZER, shard_tokens=5000)
    steps, tokenizer = transform.writer, transform.tokenizer
    for _ in range(2):  # the first attempt's piece is dropped, as a runner would drop it
        folder, piece = steps.write_piece(_joined(texts), tokenizer, window.GlobalWindow())
    attempts = []
    for _ in range(2):
        shards = [steps.write_shard(*planned)[1] for planned in steps.plan(folder, [piece])]
        attempts += [(steps.publish((folder, shards), tokenizer), contents(out)) for _ in range(2)]
    assert attempts == attempts[:1] * 4
    assert documents(out) == list(map(ids_of, texts))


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
    assert _joined(elements).to_bytes() == ["é".encode(), b"\xff", b"a", b"", b"y"]
    with pytest.raises(UsageError, match="not dict"):
        _size({"text": "a"})
    transform = WriteShards(out, TOKENIZER)
    with pytest.raises(DataError, match="its tokenizer lacks"):
        ids = Ragged.from_lists([[70_000]])
        transform.writer.write_piece(ids, transform.tokenizer, window.GlobalWindow())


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
