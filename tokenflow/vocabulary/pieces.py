"""The models of published tokenizers that work on characters. Their ▁ is a space here."""

from dataclasses import dataclass
from typing import Literal

from tokenflow.chunks.bert import BertRules
from tokenflow.chunks.charsmap import Charsmap
from tokenflow.ragged import Array, Ragged
from tokenflow.vocabulary.tokens import AddedToken, Vocabulary

# Which texts between added tokens get a space in front: all, those that lack one, or of those
# only the one at the very start.
Prefix = Literal["never", "always", "unspaced", "first"]


@dataclass(frozen=True, eq=False)
class CharacterBpe:
    """Merges that start from characters. A character without a token becomes its bytes' tokens."""

    spellings: Ragged  # by id
    symbols: Array  # the id of each byte, and then of each code point or -1
    merges: Array
    prefix: Prefix
    frozen: tuple[AddedToken, ...] = ()  # SentencePiece's user-defined pieces, which never merge
    strips: bool | None = (
        None  # whether decoding drops a first space; None leaves it to the library
    )


@dataclass(frozen=True, eq=False)
class Unigram:
    spellings: Ragged
    scores: Array  # by id, and last that of an unknown character; summed in this precision
    unknown: int
    rules: Charsmap | None = None  # without them, `sentencepiece` normalizes


@dataclass(frozen=True, eq=False)
class WordPiece:
    pieces: Vocabulary
    unknown: int
    longest: int  # a word of more characters is unknown
    rules: BertRules


Pieces = CharacterBpe | Unigram | WordPiece


def spaced(piece: str) -> bytes:
    return piece.replace("▁", " ").encode()
