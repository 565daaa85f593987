import functools
import random
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference import wrapping
from tokenflow import Ragged, Tokenizer
from tokenflow.chunks.transcode import join_lines
from tokenflow.errors import TokenflowError
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.training.train import train_tokenizers
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

WORDS = ["of", "the", "The", "NASA", "nation,", "été", "(中文)", "don't", "1990."]
MARKERS = list(bytes(range(0xF5, 0x100)))


def paragraph(seed, words=120):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def wrapped(seed, width=60, gap="\n", words=120):
    indent = gap.partition("\n")[2]
    lines = textwrap.wrap(paragraph(seed, words), width, subsequent_indent=indent)
    return gap.removesuffix(indent).join(lines)


def joined(text):
    return join_lines(Ragged.from_bytes([text.encode()]), Splitting(unwrap=True)).to_bytes()[0]


@st.composite
def texts(draw):
    """Wrapped text, with edits that its width does not explain."""
    layout = st.integers(0, 9), st.integers(36, 108), st.sampled_from(wrapping.BREAKS)
    text = wrapped(*map(draw, layout), words=200)
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(text)))
        edit = draw(st.sampled_from(["", " ", "\n", "\r", "\n\n", "\t", "x" * 120, " a" * 9]))
        text = text[:at] + edit + text[at + draw(st.integers(0, 2)) :]
    return text


@functools.cache
def tokenizer(capcode=False, charset="utf-8", pattern="none"):
    vocabulary = Vocabulary((*BYTES, b" of the", b" the", b"e o", b"\xfe ", b".\xff"))
    splitting = Splitting(pattern=pattern, unwrap=True, capcode=capcode, charset=charset)
    return Tokenizer(vocabulary, splitting, encoder="fewest").with_special_tokens(["<|endoftext|>"])


tokenizers = st.builds(
    tokenizer,
    st.booleans(),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from(["none", "gpt4"]),
)


@pytest.mark.parametrize("gap", wrapping.BREAKS)
@pytest.mark.parametrize("width", [40, 72, 103])
def test_what_textwrap_broke_is_one_line_again(width, gap):
    assert joined(wrapped(0, width, gap))[2:-1].decode() == paragraph(0)


def test_text_that_is_not_wrapped_is_left_alone():
    for text in "", paragraph(0), "\n".join(WORDS * 9), Path(__file__).read_text("utf-8"):
        assert joined(text) == text.encode()


@given(texts())
def test_a_plain_reference_restores_the_text(text):
    coded = joined(text)
    assert coded == text.encode() or wrapping.rewrap(coded) == text


@settings(max_examples=25)
@given(tokenizers, st.lists(texts(), max_size=2), st.lists(st.sampled_from([*MARKERS, 0x80, 32])))
def test_any_bytes_round_trip_alone_and_end_to_end(tok, documents, stray):
    documents = [text.encode() for text in documents]
    documents += [text[:300] + bytes(stray) + text[300:] for text in documents] + [bytes(stray)]
    rows = tok.encode_batch(documents)
    assert [tok.decode_bytes(row) for row in rows] == documents
    assert [tok.encode(text) for text in documents] == [row.tolist() for row in rows]
    ended = tok.encode_batch(documents, add_eos=True).flat
    assert tok.decode_bytes(ended, skip_special=True) == b"".join(documents)


@settings(max_examples=25)
@given(tokenizers, texts(), st.lists(st.sampled_from([*MARKERS, *b"CD \n"])), st.integers(0, 500))
def test_streaming_equals_decoding_whatever_a_model_emits(tok, text, stray, at):
    ids = tok.encode(text)[:500]
    ids[at:at] = stray
    stream = tok.stream_decoder()
    pieces = [stream.feed(ids[at : at + 3]) for at in range(0, len(ids), 3)]
    assert "".join(pieces) + stream.finish() == tok.decode(ids)


@pytest.mark.parametrize("capcode", [False, True])
def test_a_phrase_spans_the_break_that_it_crosses(capcode):
    tok, text = tokenizer(capcode), wrapped(1, 40, "\n  ", words=900)
    spans = [
        text[a:b] for id, (a, b) in zip(*tok.encode_with_offsets(text), strict=True) if id == 256
    ]
    assert " of\n  the" in spans and spans == re.findall("(?: |\n  )of(?: |\n  )the", text)


def test_training_saving_and_exporting(tmp_path):
    sample, unseen = [wrapped(seed, 40).encode() for seed in range(40)], wrapped(99, 50)
    settings = {"algorithm": "distilled", "vocab_size": 500}
    [plain], [joining] = (
        train_tokenizers([Ragged.from_bytes(sample)], TrainSettings.parse(settings | more))
        for more in ({}, {"unwrap": True})
    )
    joining.save(tmp_path)
    ids = Tokenizer.load(tmp_path).encode(unseen)
    assert len(ids) < len(plain.encode(unseen)) and joining.decode(ids) == unseen
    with pytest.raises(TokenflowError, match="it uses unwrap"):
        joining.export(tmp_path / "hf", to="hf")
