"""No race: each published tokenizer's ids against its maker's library's, on the first 64 MB."""

import json
import sys
import unicodedata
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import get_tokenizers
from benchmarks.corpus import documents
from benchmarks.harness import Bench
from benchmarks.published import FAMILIES, Family
from tokenflow import Tokenizer
from tokenflow.interchange import gguf_header
from tokenflow.settings import patterns

OLDER = ("gpt2", "roberta-base", "EleutherAI/pythia-70m")
BATCH = 200

Peer = Callable[[list[str]], list[list[int]]]


def run(bench: Bench) -> None:
    texts = documents(bench.corpus.files()[0])
    print(f"\n### Ids against the original library, on {len(texts):,} documents\n")
    print("| | Engine | Tokens | Documents that differ |\n|---|---|--:|--:|")
    failed = False
    for name, tokenizer, peer in _pairs(bench):
        tokens = differing = 0
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            ids = tokenizer.encode_batch(batch, noted=Counter())
            differing += sum(a.tolist() != b for a, b in zip(ids, peer(batch), strict=True))
            tokens += len(ids.flat)
        print(f"| {name} | {tokenizer.engine} | {tokens:,} | {differing} |", flush=True)
        failed |= differing > 0
    if failed:
        sys.exit("Some ids differ.")


def _pairs(bench: Bench) -> Iterator[tuple[str, Tokenizer, Peer]]:
    from huggingface_hub import hf_hub_download

    folder = bench.tokenizers or get_tokenizers.fetch()
    for name in bench.families or FAMILIES:
        yield name, FAMILIES[name].load(folder), _maker(FAMILIES[name], folder)
    for name in () if bench.families else OLDER:
        yield (
            name,
            Tokenizer.load(name),
            _hugging_face(Path(hf_hub_download(name, "tokenizer.json"))),
        )


def _maker(family: Family, folder: Path) -> Peer:
    path = folder / family.place
    if family.pattern:
        ranks = {b64decode(a): int(b) for a, b in map(bytes.split, path.read_bytes().splitlines())}
        peer = _tiktoken(patterns.as_regex(patterns.canonical(family.pattern)), ranks)
        if family.normalize:
            return lambda texts: peer([unicodedata.normalize("NFC", text) for text in texts])
        return peer
    if path.is_dir():
        return _hugging_face(path / "tokenizer.json")
    if path.name == "tekken.json":
        return _tekken(json.loads(path.read_bytes()))
    if path.suffix != ".gguf":
        return _sentencepiece(path.read_bytes())
    with path.open("rb") as file:
        file.seek(len(gguf_header.MAGIC))
        values = gguf_header.Header(file).values
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in values.items()}
    return _from_merges(keys) if keys["model"] == "gemma4" else _from_scores(keys)


def _hugging_face(path: Path) -> Peer:
    import tokenizers

    return _batches(tokenizers.Tokenizer.from_file(str(path)))


def _batches(peer: Any) -> Peer:
    peer.encode_special_tokens = True
    return lambda texts: [e.ids for e in peer.encode_batch_fast(texts, add_special_tokens=False)]


def _tiktoken(pattern: str, ranks: dict[bytes, int]) -> Peer:
    import tiktoken

    peer = tiktoken.Encoding("peer", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return peer.encode_ordinary_batch


def _tekken(document: dict[str, Any]) -> Peer:
    """As mistral-common sets up tiktoken."""
    config = document["config"]
    first = config["default_num_special_tokens"]
    used = document["vocab"][: config["default_vocab_size"] - first]
    ranks = {b64decode(token["token_bytes"]): token["rank"] + first for token in used}
    return _tiktoken(config["pattern"], ranks)


def _sentencepiece(model: bytes) -> Peer:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model).encode


def _from_scores(keys: dict[str, Any]) -> Peer:
    """The SentencePiece model that a GGUF file was converted from."""
    # sentencepiece's own copy needs a newer protobuf than Beam allows.
    from transformers.utils.sentencepiece_model_pb2_new import ModelProto

    model = ModelProto(
        trainer_spec={"model_type": "BPE", "byte_fallback": True},
        normalizer_spec={"name": "identity", "remove_extra_whitespaces": False},
    )
    pieces = zip(keys["tokens"], keys["scores"], keys["token_type"], strict=True)
    for id, (piece, score, kind) in enumerate(pieces):
        is_padding = kind == ModelProto.SentencePiece.UNKNOWN and id
        model.pieces.add(piece=piece, score=score, type="UNUSED" if is_padding else kind)
    return _sentencepiece(model.SerializeToString())


def _from_merges(keys: dict[str, Any]) -> Peer:
    """The tokenizer.json that Gemma's GGUF file was converted from."""
    from tokenizers import AddedToken, Tokenizer, models, normalizers

    vocab = {token: id for id, token in enumerate(keys["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in keys["merges"]]
    peer = Tokenizer(models.BPE(vocab, merges, byte_fallback=True))
    peer.normalizer = normalizers.Replace(" ", "\u2581")
    kinds = zip(keys["tokens"], keys["token_type"], strict=True)
    peer.add_tokens([AddedToken(token, normalized=False) for token, kind in kinds if kind == 4])
    return _batches(peer)
