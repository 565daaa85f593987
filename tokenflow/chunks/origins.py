"""Where each byte of a normalized text came from, by Hugging Face's reckoning."""

from itertools import groupby

import numpy as np

from tokenflow.chunks.normalize import combining, doubtful, normalized, to_bytes, to_text
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings.splitting import Splitting

Counted = tuple[str, int]  # a character, and how many of the original ones it uses up


def unchanged(size: int) -> Array:
    """The start and stop of each byte itself."""
    return np.arange(size)[:, None] + np.arange(2)


def origins(text: Ragged, splitting: Splitting) -> Array:
    """The start and stop in `text.values` for each byte that its one row is normalized to."""
    form, done = splitting.normalize.upper(), text.offsets[0]
    blocks: list[Array] = []
    for start, stop in doubtful(text, form) if splitting.normalize != "none" else ():
        old = to_text(text.values[start:stop].tobytes())
        bounds = start + offsets_of([len(to_bytes(character)) for character in old])
        new, used = zip(*_counted(form, old), strict=True)
        # One that uses up none has the span of the last that was used up.
        places = offsets_of(used)[:-1] - (np.array(used) == 0)
        places = np.repeat(places, [len(to_bytes(character)) for character in new])
        blocks += done + unchanged(start - done), bounds[unchanged(len(old))[places]]
        done = stop
    return np.concatenate([*blocks, done + unchanged(text.offsets[1] - done)])


def _counted(form: str, text: str) -> list[Counted]:
    """Unicode's three steps: take apart, sort the marks, and put together."""
    apart = form.replace("C", "D")
    parts = [(c, int(not i)) for whole in text for i, c in enumerate(normalized(apart, whole))]
    runs = groupby(parts, lambda part: combining(part[0]) > 0)
    parts = [part for _, run in runs for part in sorted(run, key=lambda p: combining(p[0]))]
    return parts if form == apart else _composed(parts)


def _composed(parts: list[Counted]) -> list[Counted]:
    done: list[Counted] = []
    base = -1  # the place of the last character that is not a mark
    for character, used in parts:
        reaches = base == len(done) - 1 or combining(done[-1][0]) < combining(character)
        if base >= 0 and reaches and len(both := normalized("NFC", done[base][0] + character)) == 1:
            done[base] = both, done[base][1] + used
        else:
            base = base if combining(character) else len(done)
            done.append((character, used))
    return done
