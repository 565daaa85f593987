"""Learning merges slowly and plainly: BPE with BatchBPE's options, and WordPiece."""

from collections import Counter
from itertools import pairwise

# GPT-2's stand-in characters keep these bytes first, and that order breaks ties.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = _PRINTABLE + sorted(set(range(256)) - set(_PRINTABLE))


def count_pairs(words, disjoint=False):
    totals = Counter()
    for word, count in words:
        last = None
        for pair in pairwise(word):
            last = None if disjoint and pair == last else pair
            totals[pair] += count if last else 0
    return totals


def count_tokens(words):
    totals = Counter()
    for word, count in words:
        for token in word:
            totals[token] += count
    return totals


def replace(word, new_ids):
    result, at = [], 0
    while at < len(word):
        pair = tuple(word[at : at + 2])
        result.append(new_ids.get(pair, word[at]))
        at += 2 if pair in new_ids else 1
    return result


def without_overlaps(pairs):
    return [
        (left, right)
        for place, (left, right) in enumerate(pairs)
        if not any(left == b or right == a for a, b in pairs[:place])
    ]


def bpe(
    counts,
    size,
    batches="exact",
    cap_divisor=2,
    max_batch_size=10**9,
    runs="overlapping",
    min_pair_count=1,
    max_token_length=10**9,
):
    """The merges, as pairs of bytes."""
    tokens, merges = [bytes([byte]) for byte in _BYTES], []
    words = [(list(map(_BYTES.index, chunk)), count) for chunk, count in counts.items()]
    while len(tokens) < size:
        totals = count_pairs(words, runs == "disjoint")
        ranked = [
            (left, right)
            for left, right in sorted(totals, key=lambda pair: (-totals[pair], pair))
            if totals[left, right] >= min_pair_count
            and len(tokens[left] + tokens[right]) <= max_token_length
        ]
        width = min((size - len(tokens)) // cap_divisor, len(tokens), max_batch_size)
        batch = without_overlaps(ranked[: max(width, 1) if batches == "wide" else 1])
        if not batch:
            break
        new_ids = {pair: id for id, pair in enumerate(batch, len(tokens))}
        words = [(replace(word, new_ids), count) for word, count in words]
        merges += [(tokens[left], tokens[right]) for left, right in batch]
        tokens += [tokens[left] + tokens[right] for left, right in batch]
    return merges


def wordpiece(counts, size, pair_score="likelihood", min_pair_count=None, max_token_length=10**9):
    """Each id's bytes, and whether it continues a chunk."""
    pieces = [(bytes([byte]), continues) for continues in (False, True) for byte in range(256)]
    words = [([chunk[0], *(256 + b for b in chunk[1:])], n) for chunk, n in counts.items()]
    falling = pair_score == "likelihood" and not min_pair_count
    least = 2**63 if falling else min_pair_count or 1
    while len(pieces) < size:
        totals, uses = count_pairs(words), count_tokens(words)
        scores = {
            (x, y): total / (uses[x] * uses[y] if pair_score == "likelihood" else 1)
            for (x, y), total in totals.items()
            if total >= least and len(pieces[x][0] + pieces[y][0]) <= max_token_length
        }
        if scores:
            x, y = min(scores, key=lambda pair: (-scores[pair], pair))
            words = [(replace(word, {(x, y): len(pieces)}), count) for word, count in words]
            pieces.append((pieces[x][0] + pieces[y][0], pieces[x][1]))
        elif falling and least > 1:
            least //= 2
        else:
            break
    return pieces


def encode_wordpiece(chunk, pieces):
    ids, continues = [], False
    while chunk:
        fitting = [p for p in pieces if p[1] == continues and chunk.startswith(p[0])]
        piece = max(fitting, key=lambda piece: len(piece[0]))
        ids.append(pieces.index(piece))
        chunk, continues = chunk[len(piece[0]) :], True
    return ids


def dropout_chances(tokens, merges, dropout):
    """The chance of each result when every merge is dropped afresh at every step."""
    places = [at for at, pair in enumerate(pairwise(tokens)) if pair in merges]
    chances, left = Counter(), 1
    for at in sorted(places, key=lambda at: merges.index(tokens[at : at + 2])):
        merged = (*tokens[:at], tokens[at] + tokens[at + 1], *tokens[at + 2 :])
        for result, chance in dropout_chances(merged, merges, dropout).items():
            chances[result] += left * (1 - dropout) * chance
        left *= dropout
    chances[tokens] += left
    return chances
