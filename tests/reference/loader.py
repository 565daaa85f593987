"""A loader's rows, from lists. A token is its id, its document, and whether it is trained."""

from itertools import groupby

PADDING = None


def stream(documents, masks):
    pairs = enumerate(zip(documents, masks, strict=True))
    return [[(id, n, on) for id, on in zip(*own, strict=True)] for n, own in pairs]


def cut(documents, length):
    """End to end."""
    tokens = [token for document in documents for token in document]
    return [tokens[at : at + length] for at in range(0, len(tokens), length)]


def whole(documents, length):
    """Each row takes as many of the next documents as fit."""
    rows = [[]]
    for document in documents:
        if len(rows[-1]) + len(document) > length:
            rows.append([])
        rows[-1] += document
    return rows


def batch(rows, length, pad):
    found = {"input_ids": [], "labels": [], "position_ids": [], "cu_seqlens": [0]}
    for row in rows:
        row = row + [(pad, PADDING, False)] * (length - len(row))
        sequences = [list(own) for _, own in groupby(row, key=lambda token: token[1])]
        placed = [(place, token) for own in sequences for place, token in enumerate(own)]
        found["input_ids"].append([id for id, _, _ in row])
        found["labels"].append([id if at and on else -100 for at, (id, _, on) in placed])
        found["position_ids"].append([place for place, _ in placed])
        for own in sequences:
            found["cu_seqlens"].append(found["cu_seqlens"][-1] + len(own))
    return found
