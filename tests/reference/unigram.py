"""Unigram, by listing every spelling of every chunk."""

from collections import Counter, defaultdict
from math import exp, log

BYTES = [bytes([byte]) for byte in range(256)]


def spellings(chunk, tokens):
    if not chunk:
        return [()]
    heads = [chunk[:end] for end in range(1, len(chunk) + 1) if chunk[:end] in tokens]
    return [(head, *rest) for head in heads for rest in spellings(chunk[len(head) :], tokens)]


def best(chunk, scores):
    """Ties go to the longest last token, and so on back."""
    return max(
        spellings(chunk, scores),
        key=lambda path: (sum(map(scores.get, path)), [len(token) for token in path[::-1]]),
    )


def chances(chunk, scores, power=1):
    weights = {path: exp(power * sum(map(scores.get, path))) for path in spellings(chunk, scores)}
    total = sum(weights.values())
    return {path: weight / total for path, weight in weights.items()}


def candidates(counts, longest, most):
    """The bytes, then the substrings that cover most; each with the bytes that it covers."""
    totals, followers = Counter(), defaultdict(set)
    for chunk, count in counts.items():
        for start in range(len(chunk)):
            for end in range(start + 1, min(start + longest, len(chunk)) + 1):
                totals[chunk[start:end]] += count
                followers[chunk[start:end]].add(chunk[end : end + 1])
    kept = [
        text
        for text, total in totals.items()
        if len(text) > 1 and total > 1
        if len(text) == longest or len(followers[text]) > 1 or b"" in followers[text]
    ]
    kept.sort(key=lambda text: (-totals[text] * len(text), text))
    return {text: totals[text] * len(text) for text in BYTES + kept[:most]}


def expect(counts, scores):
    uses, losses = dict.fromkeys(scores, 0), dict.fromkeys(scores, 0)
    for chunk, count in counts.items():
        shares = Counter()
        for path, chance in chances(chunk, scores).items():
            for place, token in enumerate(path):
                shares[len(b"".join(path[:place])), token] += chance
        for (_, token), share in shares.items():
            uses[token] += count * share
            weight = max(count - 1.8, 0) if token == chunk else count
            losses[token] -= weight * log(max(1 - share, 1e-10))
    return uses, losses


def train(counts, size, max_token_length=32):
    """Each token's score."""

    def rounded(number):
        return round(number * 4096) / 4096

    def log_probabilities(uses):
        total = sum(max(own, 0.01) for own in uses.values())
        return {token: rounded(log(max(own, 0.01) / total)) for token, own in uses.items()}

    uses = candidates(counts, max_token_length, 16 * size)
    while True:
        scores = {token: 0.2 * score - 3 for token, score in log_probabilities(uses).items()}
        uses, losses = expect(counts, scores)
        if len(uses) <= size:
            return {token: score - 3 for token, score in log_probabilities(uses).items()}
        ranked = BYTES + sorted(list(uses)[256:], key=lambda token: -rounded(losses[token]))
        kept = set(ranked[: max(size, int(0.85 * len(uses)))])
        uses = {token: own for token, own in uses.items() if token in kept}
