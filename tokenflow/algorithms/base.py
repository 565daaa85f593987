"""What every algorithm offers, and what it is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from tokenflow.ragged import Array
from tokenflow.settings import Splitting, TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.spec import TokenizerSpec, own_encoder

MERGING_MEMORY = (40, 32)  # the merge loop's peak, measured


@dataclass(frozen=True)
class Needs:
    """What an algorithm learns from. Tokens that span words need text: counts cannot show them."""

    data: Literal["nothing", "counts", "text"]
    sample_bytes: int = 0  # of text, unless the user chooses a sample
    # Bytes for each distinct chunk, and for each byte of those chunks or of the sample.
    memory: tuple[int, int] = MERGING_MEMORY
    splitting: Splitting | None = None  # by which text is cut into passages
    least_size: int = 256  # the ids that single bytes take
    by_source: bool = False  # whether it takes each source's counts apart, in a dict by name


@dataclass(frozen=True)
class Context:
    """The job around an algorithm. By default it shows nothing, keeps nothing and has one thread.

    begin(label, total, unit)  starts a progress bar, in place of the last.
    advance(amount)            moves it, from any thread. It raises if the job was cancelled.
    once(facts, make)          gives the arrays of `make()`, or those that a stopped run kept.
                               The facts are JSON values, and name all that the arrays depend on.
    map(function, items)       gives the results in order, using `threads` threads.
    """

    begin: Callable[[str, int, str], None] = lambda label, total, unit: None
    advance: Callable[[int], None] = lambda amount: None
    once: Callable[[Any, Callable[[], Sequence[Array]]], Sequence[Array]] = lambda _, make: make()
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map
    threads: int = 1


class Algorithm(Protocol):
    """A module of this package, or a `FromCounts`."""

    @property
    def OPTIONS(self) -> tuple[str, ...]:
        """Its own settings. One that is listed for any algorithm is refused for the others."""

    @property
    def ENCODER(self) -> str:
        """The rule by which its vocabularies encode; empty if that depends on each."""

    def needs(self, settings: TrainSettings, /) -> Needs:
        """What it learns from under these settings. It refuses those that it cannot follow."""

    def train(
        self, data: Any, sizes: Sequence[int], settings: TrainSettings, context: Context, /
    ) -> list[TokenizerSpec]:
        """A tokenizer for each size, of at most so many tokens, with the 256 bytes first.

        `data` is None, counts or a Ragged of passages, as `needs` asked. The sizes leave
        out the stop list and the special tokens, which the caller adds.
        """


@dataclass(frozen=True)
class FromCounts:
    """The usual kind of Algorithm: `learn(counts, size, settings, context)`, once for each size."""

    name: str
    learn: Callable[[Any, int, TrainSettings, Context], Vocabulary]
    OPTIONS: tuple[str, ...]
    ENCODER: str = ""
    least_size: int = 256

    def needs(self, settings: TrainSettings) -> Needs:
        return Needs("counts", least_size=self.least_size)

    def train(
        self, counts: Any, sizes: Sequence[int], settings: TrainSettings, context: Context
    ) -> list[TokenizerSpec]:
        return [
            TokenizerSpec(each, counts.splitting, self.name, self.ENCODER or own_encoder(each))
            for each in (self.learn(counts, size, settings, context) for size in sizes)
        ]


def name_of(choice: Any) -> str:
    """What a saved tokenizer records. It is only a label: loading never imports it."""
    return choice if isinstance(choice, str) else getattr(choice, "__name__", type(choice).__name__)
