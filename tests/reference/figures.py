"""The figures of `compare`, from lists of ids and plain Python."""

import math
import unicodedata
from collections import Counter

_NAMES = {"CJK": "Han", "HIRAGANA": "Japanese", "KATAKANA": "Japanese"}


def words(text):
    # Python alone takes four control characters for whitespace.
    return len(text.translate(dict.fromkeys(range(0x1C, 0x20), "x")).split())


def script(text):
    sizes = Counter()
    for letter in filter(str.isalpha, text):
        name = unicodedata.name(letter).split()[0]
        sizes[_NAMES.get(name, name.title())] += len(letter.encode())
    if sizes["Japanese"] > sizes["Han"] / 4:
        sizes["Japanese"] += sizes["Han"]
    return max(sizes, key=sizes.get) if sizes.total() else "No letters"


def compression(texts, encode):
    tokens = sum(len(encode(text)) for text in texts)
    size, count = sum(len(text.encode()) for text in texts), sum(map(words, texts))
    return {
        "tokens": tokens,
        "bytes_per_token": size / tokens if tokens else None,
        "tokens_per_word": tokens / count if count else None,
    }


def renyi_efficiency(counts, vocabulary, order=2.5):
    total = sum(counts)
    entropy = math.log2(sum((count / total) ** order for count in counts)) / (1 - order)
    return entropy / math.log2(vocabulary)
