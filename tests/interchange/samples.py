"""Seeded text, small tokenizers, and the other libraries' ids."""

import functools
import io
import json
import random
from collections import Counter
from pathlib import Path

import regex
import sentencepiece
import tiktoken
import tokenizers

from tokenflow.counts import ChunkCounts
from tokenflow.settings import TrainSettings, patterns
from tokenflow.tokenizer import Tokenizer
from tokenflow.training.train import train_tokenizers
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

EOT = "<|endoftext|>"
_PIECES = [
    *[
        "the",
        "of",
        "and",
        "to",
        "in",
        "is",
        "that",
        "it",
        "them",
        "there",
        "other",
        "quick",
        "brown",
        "HTTPServer",
        "camelCase",
    ],
    *[
        "'s",
        "'LL",
        "'re",
        "'ſ",
        "1",
        "23",
        "4567",
        "1234567",
        "3.14",
        "٣٤٥٦",
        "²",
        "Ⅷ",
        "#",
        "##",
        "...",
        "?!",
        "//",
        "_",
        "-",
        "<",
        ">",
        "|",
        "[",
        "]",
    ],
    *[
        "việc",
        "café",
        "café",
        "ÉTÉ",
        "straße",
        "İ",
        "ǅ",
        "ﬁ",
        "Ａ",
        "中文",
        "日本語",
        "한글",
        "слово",
        "नमस्ते",
        "🙂",
        "👩\u200d💻",
        "Ġ",
        "▁",
    ],
    *[" "] * 30,
    *["  ", "    ", " " * 30, "\n", "\n\n", "\r\n", "\t", "\xa0", "\u3000", "\x85", "\x1c"],
    *["\0", "\x04", "\ufeff", "\ufffd", "\u0558", "\u32ff", "\u0345\u1df8", "\U00011935\U00011930"],
]
MARKERS = [EOT, "<s>", "</s>", "<mask>", "[SEP]", "<|im_end|>", "<|end_of_text|>", "<unk>"]


def texts(count=200, seed=0, extra=MARKERS):
    rng = random.Random(seed)
    pieces = [*_PIECES, *extra]
    return ["".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(count)]


def counts_of(documents, pattern="gpt4", **splitting):
    chunks = Counter(
        c for text in documents for c in regex.findall(patterns.steps(pattern)[-1], text)
    )
    return ChunkCounts.from_dict(chunks, pattern=pattern, **splitting)


def train(counts, **settings):
    [tokenizer] = train_tokenizers(counts, TrainSettings.parse(settings))
    return tokenizer


@functools.cache
def trained(pattern="gpt4", normalize="none", digits="pattern", vocab_size=500, **settings):
    counts = counts_of(texts(300, 1, ()), pattern, normalize=normalize, digits=digits)
    return train(counts, vocab_size=vocab_size, **settings)


def by_hand(*merges, first=(), **options):
    """The bytes, the tokens in `first`, then a token for each pair."""
    tokens, rows = [*BYTES, *first], []
    for left, right in merges:
        rows.append((tokens.index(left), tokens.index(right), len(tokens)))
        tokens.append(left + right)
    return Tokenizer(Vocabulary(tuple(tokens), rows, **options))


def ours(tokenizer, documents, allowed="none"):
    return [row.tolist() for row in tokenizer.encode_batch(documents, allowed, noted=Counter())]


def hugging_face(path, documents, allowed="none"):
    peer = tokenizers.Tokenizer.from_file(str(path))
    peer.no_truncation()
    peer.no_padding()
    peer.encode_special_tokens = allowed == "none"
    return [peer.encode(text, add_special_tokens=False).ids for text in documents]


def tiktoken_of(path, **arguments):
    from tiktoken.load import load_tiktoken_bpe

    arguments = arguments or json.loads(Path(f"{path}.json").read_text())
    return tiktoken.Encoding("test", mergeable_ranks=load_tiktoken_bpe(str(path)), **arguments)


def document_of(tokenizer, folder):
    tokenizer.export(folder / "exported.json")
    return json.loads((folder / "exported.json").read_bytes())


def written(path, document):
    path.write_text(json.dumps(document))
    return path


@functools.cache
def sentencepiece_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts(200, 1, ())),
        model_writer=model,
        vocab_size=400,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()
