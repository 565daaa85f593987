"""A tokenizer that another library runs behaves as any other."""

import pickle
from collections import Counter

import pytest
import sentencepiece
import tokenizers

import tokenflow
from tests.interchange.samples import hugging_face, ours, sentencepiece_model, texts
from tokenflow.encoding.foreign import NOT_UTF8, UNKNOWN
from tokenflow.errors import TokenflowError
from tokenflow.tokenizer import Tokenizer


@pytest.fixture(scope="module", params=["tokenizers", "sentencepiece"])
def case(request, tmp_path_factory):
    """The file, the tokenizer, and the library's own encoding and decoding."""
    path = tmp_path_factory.mktemp("foreign") / "file"
    if request.param == "sentencepiece":
        path.write_bytes(sentencepiece_model(model_type="bpe"))
        peer = sentencepiece.SentencePieceProcessor(model_file=str(path))
        return path, Tokenizer.load(path), peer.encode, peer.decode
    peer = tokenizers.SentencePieceBPETokenizer()
    special = ["<unk>", "<s>", "</s>"]
    peer.train_from_iterator(texts(200, 1, ()), 300, special_tokens=special, show_progress=False)
    peer.enable_truncation(4)
    peer.enable_padding(length=50)
    peer.save(str(path))
    return path, Tokenizer.load(path), lambda documents: hugging_face(path, documents), peer.decode


def test_ids_survive_pickling_and_saving(case, tmp_path):
    _, tokenizer, encode, _ = case
    tokenizer.save(tmp_path)
    for copy in (tokenizer, pickle.loads(pickle.dumps(tokenizer)), Tokenizer.load(tmp_path)):
        assert ours(copy, texts()) == encode(texts())
        assert copy.fingerprint == tokenizer.fingerprint


def test_decoding_at_once_and_as_a_stream(case):
    _, tokenizer, _, decode = case
    for ids in ours(tokenizer, texts(30, extra=())):
        known = [id for id in ids if id != tokenizer.foreign.unknown]
        assert tokenizer.decode(known) == decode(known)
        stream = tokenizer.stream_decoder()
        assert "".join(map(stream.feed, known)) + stream.finish() == decode(known)


def test_offsets(case):
    ids, spans = case[1].encode_with_offsets("the café")
    assert ids == case[1].encode("the café")
    assert "".join("the café"[start:stop] for start, stop in spans) == "the café"


def test_only_the_allowed_special_tokens_match(case):
    tokenizer = case[1]
    ids = tokenizer.encode("<s>the</s>", {"</s>"})
    assert ids == [*tokenizer.encode("<s>the"), tokenizer.special_tokens["</s>"]]


def test_losses_are_counted(case):
    noted = Counter()
    case[1].encode_batch([b"the \xff\xfe", "the ж"], noted=noted)
    assert noted[NOT_UTF8] == 2
    assert noted[UNKNOWN] >= 1


def test_tokens_can_be_added(case, tmp_path):
    old = case[1]
    old.with_special_tokens(["<pad>"]).with_tokens(["<new>"]).save(tmp_path)
    new = Tokenizer.load(tmp_path)
    assert new.fingerprint != old.fingerprint
    assert new.encode("the<new><pad>", "all") == [
        *old.encode("the"),
        old.vocab_size + 1,
        old.vocab_size,
    ]
    assert old.vocab_size not in new.encode("<pad>")
    assert new.decode(new.encode("the<new>")) == "the<new>"
    if old.encoder == "tokenizers":
        new.export(tmp_path)
        documents = texts(extra=["<new>", "<pad>"] * 5)
        assert hugging_face(tmp_path / "tokenizer.json", documents, "all") == ours(
            new, documents, "all"
        )
    with pytest.raises(TokenflowError, match=r"renumber|no model"):
        old.with_special_tokens({"<pad>": 9000}).export(tmp_path)


def test_the_pipeline_runs_it_and_says_so(case, cli, tmp_path):
    path, tokenizer, encode, _ = case
    text = "the quick </s> brown"
    (tmp_path / "in.txt").write_text(text)
    options = ["-t", path, "-o", tmp_path / "out", "--eos-token", "</s>", "--workers", 1]
    done = cli("encode", tmp_path / "in.txt", *options)
    assert done.returncode == 0
    assert done.stderr.count(f"runs through `{tokenizer.encoder}`") == 1
    [document] = tokenflow.open_shards(tmp_path / "out")
    assert document.tolist() == [*encode([text])[0], tokenizer.special_tokens["</s>"]]
