"""Cutting text into a given set of tokens, slowly and plainly."""


def fewest(text, tokens):
    longest = max(map(len, tokens))
    paths = [[]]
    for end in range(1, len(text) + 1):
        starts = [at for at in range(max(end - longest, 0), end) if text[at:end] in tokens]
        start = min(starts, key=lambda at: (len(paths[at]), at))
        paths.append([*paths[start], text[start:end]])
    return paths[-1]


def ungreedy(text, tokens, branches):
    def prefixes(rest):
        return sorted(filter(rest.startswith, tokens), key=len, reverse=True) or [b""]

    path = []
    while text:
        tried = prefixes(text)[:branches]
        reach = [len(first + prefixes(text[len(first) :])[0]) for first in tried]
        path.append(tried[reach.index(max(reach))])
        text = text[len(path[-1]) :]
    return path
