"""More tokens for a model, by continuing its merges."""

from collections import Counter

import numpy as np

from tokenflow.adapting.bpe_file import BpeFile
from tokenflow.algorithms.base import Context
from tokenflow.algorithms.merging import Merging
from tokenflow.counts import ChunkCounts
from tokenflow.ragged import Ragged
from tokenflow.settings import TrainSettings
from tokenflow.training.extend import continued

_COVERAGE = 0.9995  # of the text's characters, as SentencePiece's trainer has it
_SHORT = 16  # the most characters in one of its pieces


def grown(file: BpeFile, counts: ChunkCounts, number: int) -> tuple[BpeFile, Ragged]:
    """With up to `number` new tokens; and the bytes of each."""
    size, first = len(file.texts) + number, len(file.texts)
    characters = [] if file.is_byte_level else _missing_characters(file, counts)[: number // 2]
    file = file.with_more(characters) if characters else file
    texts, spellings = list(file.texts), file.bare.vocabulary.spellings.to_bytes()
    taken = {*texts, *map(file.text_of, map(str.encode, file.added))}
    # These are found before merging, or stand for part of a character.
    apart = {
        id
        for id, text in enumerate(texts)
        if text in file.added or (len(text) > 1 and file.is_byte(text))
    }

    def is_new(left: int, right: int) -> bool:
        text = texts[left] + texts[right]
        is_piece = file.is_byte_level or ("▁" not in text[1:] and len(text) <= _SHORT)
        return is_piece and text not in taken and not apart & {left, right}

    words, lengths = file.encode(counts.chunks), np.array(list(map(len, spellings)))
    merging, merges = Merging(words, counts.counts, lengths, None), []
    for left, right, _ in continued(merging, size, is_new, TrainSettings(), Context()):
        merges.append((texts[left], texts[right]))
        texts.append(texts[left] + texts[right])
        spellings.append(spellings[left] + spellings[right])
    return file.with_more(merges=merges), Ragged.from_bytes(spellings[first:])


def _missing_characters(file: BpeFile, counts: ChunkCounts) -> list[str]:
    """Those that fall back to bytes and so can never merge, the commonest first."""
    totals: Counter[str] = Counter()
    for chunk, count in counts.to_dict().items():
        for character in chunk:
            totals[character] += count
    missing = [
        (character, count)
        for character, count in sorted(totals.items(), key=lambda item: (-item[1], item[0]))
        if not (character.isascii() or character in file.ids or "\ud800" <= character <= "\udfff")
    ]
    allowed = (1 - _COVERAGE) * totals.total()
    uncovered, chosen = sum(count for _, count in missing), []
    for character, count in missing:
        if uncovered > allowed:
            chosen.append(character)
            uncovered -= count
    return chosen
