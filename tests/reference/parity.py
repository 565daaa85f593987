"""Parity-aware BPE, counting everything again at each step."""

from collections import Counter
from itertools import pairwise

from tokenflow.vocabulary.alphabet import spell


def merges(languages, number, dev=None, ratios=None, least=1, longest=10**9):
    """Each of `languages` and `dev` maps chunks to their counts."""
    texts = [
        {tuple(bytes([byte]) for byte in chunk): count for chunk, count in text.items()}
        for text in (*languages, *(dev or ()))
    ]
    text_bytes, found = list(map(size, texts)), []
    while len(found) < number:
        if dev:
            needs = list(map(size, texts[len(languages) :]))
        else:
            needs = [
                -(start / max(1, size(text))) / ratio
                for start, text, ratio in zip(text_bytes, texts, ratios, strict=True)
            ]
        order = sorted(range(len(languages)), key=lambda language: -needs[language])
        best = next(filter(None, (best_pair(texts[n], least, longest) for n in order)), None)
        if not best:
            break
        found.append(best)
        texts = [{merged(word, best): count for word, count in text.items()} for text in texts]
    return found


def size(text):
    return sum(len(word) * count for word, count in text.items())


def best_pair(text, least, longest):
    totals = Counter()
    for word, count in text.items():
        for pair in pairwise(word):
            totals[pair] += count
    allowed = [pair for pair in totals if totals[pair] >= least and len(b"".join(pair)) <= longest]
    return max(allowed, key=lambda pair: (totals[pair], *map(spell, pair)), default=None)


def merged(word, pair):
    tokens = []
    for token in word:
        if tokens and (tokens[-1], token) == pair:
            tokens[-1] += token
        else:
            tokens.append(token)
    return tuple(tokens)
