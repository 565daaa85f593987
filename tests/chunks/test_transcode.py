import functools
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.reference import capcode
from tokenflow import Tokenizer
from tokenflow.chunks.transcode import fold_case, in_charset
from tokenflow.errors import UsageError
from tokenflow.kernels.capcode import CHARACTERS
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

SPECIAL = "[CLS WORD]"
TRICKY = [*"CWD cwd'’\n1İıẞßKǅǄǆΣςσÉé\u0301\u0345漢ע😀𐐀𐐨\ufffd\0", SPECIAL]
texts = st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8")).map("".join)
blobs = st.lists(texts.map(str.encode) | st.binary(max_size=3), max_size=6).map(b"".join)
settings = st.sampled_from([(True, "utf-8"), (True, "utf-16"), (False, "utf-16")])
CAPCODE = Splitting(capcode=True)


@functools.cache
def tokenizer(capcode, charset, pattern="gpt4"):
    vocabulary = Vocabulary((*BYTES, b"D ", b" c", b"DW d", b"\xc3\xa9\xc3", b"\0 \0", b"c\0"))
    splitting = Splitting(pattern=pattern, capcode=capcode, charset=charset)
    return Tokenizer(vocabulary, splitting, encoder="fewest").with_special_tokens([SPECIAL])


def folded(text):
    return fold_case(Ragged.from_bytes([text.encode()]), CAPCODE).to_bytes()[0].decode()


@given(st.text("ABab '.", max_size=30))
@example("say Hello NASA, to HTTPServer's iPhone")
def test_capcode_equals_its_reference(text):
    assert folded(text) == capcode.fold(text)


def test_one_spelling_serves_a_word_in_any_case_and_place():
    assert folded("été (Été) ÉTÉ") == "D été (DC été)W été"
    assert folded("你好，世界") == "你好，世界"


def test_pinned_case_pairs_are_unicodes():
    for code in (CHARACTERS >> 3).nonzero()[0].tolist():
        if chr(code).isalpha():  # or this Python is older than the letter
            assert chr(code).swapcase() == chr(CHARACTERS[code] >> 3)


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_all_of_unicode_round_trips(charset):
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, sys.maxunicode, 97)]
    text = "".join(f"{c}AB{c}{c} {c}" for c in map(chr, codes))
    tok = tokenizer(True, charset, "none")
    assert tok.decode(tok.encode_batch([text])[0]) == text


@given(settings, st.lists(blobs, max_size=3), st.sampled_from(["none", "all"]))
def test_any_bytes_round_trip_alone_and_end_to_end(chosen, documents, allowed):
    tok = tokenizer(*chosen)
    rows = tok.encode_batch(documents, allowed)
    assert [tok.decode_bytes(row) for row in rows] == documents
    ended = tok.encode_batch(documents, allowed, add_eos=True).flat
    assert tok.decode_bytes(ended) == b"".join(text + SPECIAL.encode() for text in documents)


@given(settings, st.lists(texts, max_size=3))
def test_markers_never_reach_into_the_next_document(chosen, documents):
    tok = tokenizer(*chosen)
    ids = tok.encode_batch(documents, add_eos=True).flat
    assert tok.decode(ids, skip_special=True) == "".join(documents)


@given(settings, st.data())
def test_streaming_equals_decoding_whatever_a_model_emits(chosen, data):
    tok = tokenizer(*chosen)
    stray = st.lists(st.integers(0, tok.vocab_size - 1) | st.sampled_from(b"CWD \xd8\xdc"))
    sound = texts.map(lambda text: tok.encode(text, "all"))
    ids = [id for piece in data.draw(st.lists(stray | sound, max_size=3)) for id in piece]
    stream = tok.stream_decoder()
    assert "".join(map(stream.feed, ids)) + stream.finish() == tok.decode(ids)


@given(blobs)
def test_utf16_is_pythons_little_endian(data):
    wide = in_charset(Ragged.from_bytes([data]), Splitting(charset="utf-16")).to_bytes()
    assert wide == [data.decode(errors="surrogateescape").encode("utf-16-le", "surrogatepass")]


@given(settings, texts)
def test_a_span_ends_where_the_decoded_text_has_got_to(chosen, text):
    tok = tokenizer(*chosen)
    ids, spans = tok.encode_with_offsets(text, "all")
    stream, done = tok.stream_decoder(), 0
    for id, (start, stop) in zip(ids, spans, strict=True):
        piece = stream.feed(id)
        assert start <= done + bool(piece) and done <= start + 1 and start <= stop
        done += len(piece)
        assert stop - done in ((0, 1) if chosen[1] == "utf-16" or not text.isascii() else (0,))
    assert done == len(text)


def test_an_added_token_never_shares_an_id_with_rewritten_text():
    tok = tokenizer(True, "utf-8")
    assert tok.with_tokens(["a"]).decode(tok.with_tokens(["a"]).encode("NASA a")) == "NASA a"
    with pytest.raises(UsageError, match="an id of its own"):
        tok.with_special_tokens({"a": ord("a")})


def test_binary_is_neither_split_nor_changed():
    assert Splitting.parse({"charset": "binary"}).pattern == "none"
    with pytest.raises(UsageError, match="capcode is for text"):
        Splitting.parse({"charset": "binary", "capcode": True})
