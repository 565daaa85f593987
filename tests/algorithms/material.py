"""Text and counts to train on, and a way to train without a pipeline."""

import random
from collections import Counter
from functools import cache

from hypothesis import strategies as st

from tokenflow import ChunkCounts, Ragged
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.encoding import encoders
from tokenflow.settings import TrainSettings
from tokenflow.settings.splitting import Splitting
from tokenflow.training.train import train_tokenizers

_SYLLABLES = [*"asoolEN7éßж語ก🙂", "an", "ing", "the", "re", "tion", "er", "да", "中文", "##", "12"]
_GAPS = [" "] * 12 + [", ", ". ", "\n", "'s ", "  ", "\r\n", " <|endoftext|>", "‿"]

# Few letters, so that ties, runs and overlaps are the rule.
tiny_counts = st.dictionaries(
    st.text("aab é", min_size=1, max_size=12).map(str.encode), st.integers(1, 6), max_size=15
)


def documents(seed, number=60):
    chance = random.Random(seed)
    shared = random.Random(0)
    words = ["".join(shared.choices(_SYLLABLES, k=shared.randint(1, 4))) for _ in range(900)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [
        "".join(word + chance.choice(_GAPS) for word in chance.choices(words, weights, k=100))
        for _ in range(number)
    ]


def random_counts(seed, words=150):
    chance = random.Random(seed)
    spelled = (
        bytes(chance.choices(b"aaabbcde \xc3", k=chance.randint(1, 8))) for _ in range(words)
    )
    return Counter({word: int(chance.paretovariate(0.7)) for word in spelled})


@cache
def counted(**splitting):
    parsed, texts = Splitting.parse(splitting), Ragged.from_bytes(map(str.encode, documents(0)))
    return CountsBuilder.of(weighted_chunks([texts], parsed)).to_counts(parsed)


def trained(counts, **settings):
    if not isinstance(counts, ChunkCounts):
        counts = ChunkCounts.from_dict(counts)
    [tokenizer] = train_tokenizers(counts, TrainSettings.parse(settings))
    return tokenizer


def encode_chunks(tokenizer, chunks):
    ids = encoders.build(tokenizer.encoder, tokenizer.vocabulary)(Ragged.from_bytes(chunks))
    return [row.tolist() for row in ids]


def spelled(tokenizer, ids):
    return tuple(tokenizer.vocabulary.tokens[id] for id in ids)
