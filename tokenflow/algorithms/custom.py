"""A user's own algorithm: a function of the counts and a size, or an object with such a `train`."""

import inspect
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from tokenflow.algorithms.base import Context, FromCounts, name_of
from tokenflow.counts import ChunkCounts
from tokenflow.errors import TokenflowError
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.lattice import rounded
from tokenflow.vocabulary.tokens import BYTES

_UNSCORED = 10  # how far below the lowest score a byte without one is put, as in SentencePiece


def custom(choice: Any) -> FromCounts:
    """The algorithm that `choice` stands for. A ValueError says why there is none."""
    found = _imported(choice) if isinstance(choice, str) else choice
    if isinstance(found, type) and hasattr(found, "train"):
        if not _takes(found, 0):
            raise ValueError("that class needs arguments, so give an instance of it")
        found = found()
    name, train = name_of(choice), getattr(found, "train", found)
    if not _takes(train, 2):
        raise ValueError("give a function train(counts, size), or an object that has one")

    def learn(counts: ChunkCounts, size: int, _: TrainSettings, context: Context) -> Vocabulary:
        # In a fixed order, so that no algorithm can depend on how the counting was shared out.
        result = train(counts.take(counts.by_frequency()), size)
        learned = list(result) if isinstance(result, Iterable) else [result]
        try:
            vocabulary = _vocabulary(result if isinstance(result, Mapping) else learned)
            if vocabulary.size > size:
                raise ValueError(f"{vocabulary.size:,} tokens with the bytes; {size:,} may be")
        except ValueError as error:
            raise TokenflowError(f"The algorithm {name} returned {error}.") from None
        context.advance(vocabulary.size - 256)
        return vocabulary

    return FromCounts(name, learn, ("stop_list_size",))


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:  # as for what cannot be called at all
        return False
    except ValueError:  # compiled code need not tell
        pass
    return True


def _imported(name: str) -> Any:
    # An installed command, unlike `python -m`, does not look in the working folder.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ValueError(f"it cannot be imported ({error})") from None


def _vocabulary(learned: list[Any] | Mapping[Any, Any]) -> Vocabulary:
    if isinstance(learned, list) and all(isinstance(item, tuple | list) for item in learned):
        return _from_merges(learned)
    if wrong := [token for token in learned if not (isinstance(token, bytes) and token)]:
        raise ValueError(
            f"{wrong[0]!r:.60}. Return merges as pairs of bytes, tokens as bytes, or a dict "
            "from tokens to scores"
        )
    tokens = tuple(dict.fromkeys([*BYTES, *learned]))
    if isinstance(learned, list):
        return Vocabulary(tokens)
    for token, score in learned.items():
        if not (isinstance(score, int | float | np.number) and isfinite(score)):
            raise ValueError(f"the score {score!r} for {token!r}. Give each a finite number")
    lowest = min(learned.values(), default=0) - _UNSCORED
    scores = np.array([learned.get(token, lowest) for token in tokens], float)
    return Vocabulary(tokens, scores=tuple(rounded(scores).tolist()))


def _from_merges(pairs: list[Any]) -> Vocabulary:
    ids = {token: id for id, token in enumerate(BYTES)}
    merges = []
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(half, bytes) and half in ids for half in pair):
            raise ValueError(
                f"the merge {pair!r:.60}. Each must join two tokens, as bytes, that exist by then"
            )
        left, right = pair
        merges.append((ids[left], ids[right], ids.setdefault(left + right, len(ids))))
    return Vocabulary(tuple(ids), np.array(list(dict.fromkeys(merges))))
