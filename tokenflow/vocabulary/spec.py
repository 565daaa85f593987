"""All that decides a tokenizer's ids, with none of the machinery that computes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from typing_extensions import Self, Unpack

from tokenflow.console import printable
from tokenflow.errors import DataError, UsageError, suggest
from tokenflow.settings import keywords
from tokenflow.settings.encoding import GENERAL_ENCODERS, Sampling, check_encoder
from tokenflow.settings.signatures import takes
from tokenflow.settings.splitting import Splitting
from tokenflow.settings.training import END_OF_TEXT
from tokenflow.vocabulary.alphabet import spell
from tokenflow.vocabulary.pieces import Pieces
from tokenflow.vocabulary.shrink import shrunk
from tokenflow.vocabulary.tokens import BYTES, AddedToken, Vocabulary

START_OF_TEXT = "<|startoftext|>"
_SAMPLED = {"dropout": "merges", "alpha": "viterbi"}  # the encoders that have `build_sampler`


@dataclass(frozen=True)
class Foreign:
    """Another library's file, which is what gets saved. That library runs it if need be."""

    source: bytes
    lacking: str  # the component that the kernels lack; none if they run it
    unknown: int | None  # the id of the unknown token
    own_added: int  # how many of the added tokens came with the file
    # The same tokenizer in the kernels' terms.
    native: TokenizerSpec | Pieces | None = field(default=None, compare=False, repr=False)
    saved: bytes = b""  # the file itself, where `source` is a translation of it


@dataclass(frozen=True, eq=False, repr=False)
class TokenizerSpec:
    """What algorithms learn and files hold. It is checked on creation, and never changes."""

    vocabulary: Vocabulary
    splitting: Splitting = field(default_factory=Splitting)
    algorithm: str = "bpe"  # how the vocabulary was learned
    encoder: str = "merges"
    bos_token: str | None = None
    eos_token: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    foreign: Foreign | None = None  # then `encoder` names the library, and the rest only describes
    # What it keeps for other tools, such as a chat template: the keys of tokenizer_config.json,
    # and "post_processor". It decides no id, so it is not in tokenflow.json or the fingerprint.
    carried: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.foreign:
            _check_runs(self.encoder, self.vocabulary, self.sampling)
        for token in self.vocabulary.added if self.splitting.transcodes else ():
            if any(self.vocabulary.tokens[token.id : token.id + 1]):
                raise UsageError(f"Where text is rewritten, {token.text!r} needs an id of its own.")

    @property
    def vocab_size(self) -> int:
        """The largest id plus one: the rows that an embedding table needs."""
        return self.vocabulary.size

    @property
    def engine(self) -> str:
        """What does the work: "kernels", or the name of another library."""
        return self.encoder if self.foreign and self.foreign.lacking else "kernels"

    @property
    def special_tokens(self) -> dict[str, int]:
        """The id of each special token, by its text."""
        return {token.text: token.id for token in self.vocabulary.added if token.special}

    @property
    def merges(self) -> list[tuple[bytes, bytes]]:
        """Pairs of bytes, earliest first. Empty if it is saved as another library's file."""
        tokens = self.vocabulary.tokens
        return [(tokens[left], tokens[right]) for left, right, _ in self.vocabulary.merges.tolist()]

    @property
    def bos_id(self) -> int | None:
        """The start marker's id, or None."""
        return self.token_id(self.bos_token) if self.bos_token else None

    @property
    def eos_id(self) -> int | None:
        """The end marker that is named; else <|endoftext|>; else the only special token."""
        return self.token_id(marker) if (marker := self._end_marker) else None

    @property
    def _end_marker(self) -> str | None:
        special = self.special_tokens
        usual = next(iter(special)) if len(special) == 1 else END_OF_TEXT
        return self.eos_token or (usual if usual in special else None)

    def token_id(self, token: str | bytes) -> int:
        """The id of the one token that is spelled so. Added tokens come first."""
        data = token.encode(errors="surrogatepass") if isinstance(token, str) else token
        for added in self.vocabulary.added:
            if added.text.encode() == data:
                return added.id
        if data and data in self.vocabulary.tokens:
            return self.vocabulary.tokens.index(data)
        hint = suggest(str(token), self.special_tokens)
        raise UsageError(f"The tokenizer has no token {token!r}.{hint}")

    def with_special_tokens(self, tokens: Mapping[str, int | None] | Iterable[str]) -> Self:
        """A tokenizer with these as well. Those given no id take the next ones at the end."""
        if not isinstance(tokens, Mapping):
            tokens = dict.fromkeys([tokens] if isinstance(tokens, str) else tokens)
        chosen = [id + 1 for id in tokens.values() if id is not None]
        free = iter(range(max([self.vocab_size, *chosen]), 2**32))
        added = [
            AddedToken(text, next(free) if id is None else int(id)) for text, id in tokens.items()
        ]
        try:
            vocabulary = self.vocabulary.with_added(added)
        except DataError as error:
            raise UsageError(str(error)) from None
        # An end marker that was the only special token stays the end marker.
        return replace(self, vocabulary=vocabulary, eos_token=self._end_marker)

    def with_tokens(self, texts: Iterable[str]) -> Self:
        """A tokenizer in which each of these is one token, wherever it stands in a text."""
        known = {} if self.splitting.transcodes else self.vocabulary.ids
        taken = {"", *(token.text for token in self.vocabulary.added)}
        added, free = [], count(self.vocab_size)
        for text in [texts] if isinstance(texts, str) else texts:
            if text in taken:
                raise UsageError(f"The token {text!r} is empty or is there already.")
            taken.add(text)
            # As in Hugging Face, a token that its files would spell the same keeps its id.
            is_known = spell(data := text.encode()) == text and data in known
            added.append(AddedToken(text, known[data] if is_known else next(free), special=False))
        return replace(self, vocabulary=self.vocabulary.with_added(added)) if added else self

    @takes(Sampling)
    def with_encoder(
        self, encoder: str | None = None, **sampling: Unpack[keywords.Sampling]
    ) -> Self:
        """The same ids by another rule, or at random by `dropout` or `alpha`, with a `seed`."""
        if self.foreign:
            raise UsageError(f"A file of `{self.encoder}` is encoded by its own rule only.")
        return replace(self, encoder=encoder or self.encoder, sampling=Sampling.parse(sampling))

    def shrunk(self, vocab_size: int) -> Self:
        """A tokenizer without the least useful tokens. Special and added ones move down."""
        return replace(self, vocabulary=shrunk(self.vocabulary, self.algorithm, vocab_size))

    def __repr__(self) -> str:
        facts = [self.algorithm, f"{self.vocab_size:,} ids"]
        facts.append(
            f"run by {self.engine}" if self.foreign else f"pattern {self.splitting.pattern}"
        )
        named = {"bos": self.bos_token, "eos": self._end_marker, **self.sampling.to_saved()}
        facts += [f"{name} {value!r}" for name, value in named.items() if value is not None]
        return printable(f"<{type(self).__name__}: {', '.join(facts)}>")


def byte_spec(
    bos_token: str | None = START_OF_TEXT,
    eos_token: str | None = END_OF_TEXT,
    bos_id: int = 256,
    eos_id: int = 257,
) -> TokenizerSpec:
    """One token for each byte, and whichever of the two markers are not None."""
    markers = {text: id for text, id in [(bos_token, bos_id), (eos_token, eos_id)] if text}
    marked = TokenizerSpec(Vocabulary(BYTES), algorithm="byte").with_special_tokens(markers)
    return replace(marked, bos_token=bos_token, eos_token=eos_token)


def own_encoder(vocabulary: Vocabulary) -> str:
    """The rule that uses all that the vocabulary knows."""
    if vocabulary.continuing:
        return "wordpiece"
    if vocabulary.scores:
        return "viterbi"
    return "merges" if len(vocabulary.merges) else "longest"


def _check_runs(encoder: str, vocabulary: Vocabulary, sampling: Sampling) -> None:
    """Refuse an encoder that needs what the vocabulary lacks, or that cannot sample so."""
    usable = dict.fromkeys([own_encoder(vocabulary), *GENERAL_ENCODERS])
    # Bytes and whole chunks need no merges.
    plain = encoder == "merges" and not (vocabulary.scores or vocabulary.continuing)
    if check_encoder(encoder) not in usable and not plain:
        raise UsageError(
            f"The encoder {encoder} cannot run this vocabulary. Use {', '.join(usable)}."
        )
    for option, needed in _SAMPLED.items():
        if getattr(sampling, option) is not None and encoder != needed:
            raise UsageError(
                f"{option} needs the encoder {needed}, and this tokenizer has {encoder}."
            )
