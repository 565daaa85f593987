"""BPE, slowly and plainly."""

from collections import Counter
from itertools import pairwise

import regex

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
TIE_ORDER = PRINTABLE + [byte for byte in range(256) if byte not in PRINTABLE]


def chunks(data, pattern):
    found = regex.findall(pattern, data.decode(errors="surrogateescape"))
    return [chunk.encode(errors="surrogateescape") for chunk in found]


def cut_in_turn(data, regexes):
    """Text that a regex misses is a piece too."""
    pieces = [data.decode(errors="surrogateescape")]
    for pattern in regexes:
        cut = []
        for piece in pieces:
            places = {at for match in regex.finditer(pattern, piece) for at in match.span()}
            cut += [piece[a:b] for a, b in pairwise(sorted(places | {0, len(piece)}))]
        pieces = cut
    return [piece.encode(errors="surrogateescape") for piece in pieces]


def count(documents, pattern):
    return Counter(chunk for document in documents for chunk in chunks(document, pattern))


def merged(word, pair):
    result = []
    for token in word:
        if result and (result[-1], token) == pair:
            result[-1] += token
        else:
            result.append(token)
    return result


def train(counts, merges):
    age = {bytes([byte]): place for place, byte in enumerate(TIE_ORDER)}
    words = [([bytes([byte]) for byte in chunk], count) for chunk, count in counts.items()]
    learned = []
    while len(learned) < merges:
        totals = Counter()
        for word, count in words:
            for pair in pairwise(word):
                totals[pair] += count
        if not totals:
            break
        best = min(totals, key=lambda pair: (-totals[pair], age[pair[0]], age[pair[1]]))
        age[b"".join(best)] = len(age)
        learned.append(best)
        words = [(merged(word, best), count) for word, count in words]
    return learned


def encode(data, pattern, merges):
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    ids = {bytes([byte]): byte for byte in range(256)}
    ids |= {b"".join(pair): 256 + rank for pair, rank in ranks.items()}
    result = []
    for chunk in chunks(data, pattern):
        word = [bytes([byte]) for byte in chunk]
        while known := [pair for pair in pairwise(word) if pair in ranks]:
            word = merged(word, min(known, key=ranks.get))
        result += [ids[token] for token in word]
    return result
