"""Parity-aware BPE (Foroutan and others, 2025): the language that is served worst picks each merge.

The merges are those of Hugging Face's ParityBpeTrainer.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tokenflow.algorithms.base import Context, Needs
from tokenflow.algorithms.bpe import in_tie_order, with_merges
from tokenflow.algorithms.merging import Words
from tokenflow.counts import ChunkCounts
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.counts.count import weighted_chunks
from tokenflow.errors import UsageError
from tokenflow.kernels import parity
from tokenflow.kernels.parity import BYTE_PAIRS, NODE, NONE
from tokenflow.ragged import Array, Ragged, with_room
from tokenflow.settings import TrainSettings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.alphabet import BYTES_BY_CHARACTER
from tokenflow.vocabulary.spec import TokenizerSpec
from tokenflow.vocabulary.tokens import BYTES

OPTIONS = ("max_token_length", "min_pair_count", "dev", "ratios")
ENCODER = "merges"
_MEMORY = (48, 48)


def needs(settings: TrainSettings) -> Needs:
    if settings.weights:
        raise UsageError("parity balances the languages itself. Use --ratio in place of --weights.")
    return Needs("counts", memory=_MEMORY, by_source=True)


def train(
    languages: Mapping[str, ChunkCounts],
    sizes: Sequence[int],
    settings: TrainSettings,
    context: Context,
) -> list[TokenizerSpec]:
    """`settings.dev` holds the texts themselves by now."""
    texts, number = list(languages.values()), len(languages)
    splitting = texts[0].splitting
    for name in languages if settings.dev else ():
        chunks = weighted_chunks([Ragged.from_bytes(settings.dev[name])], splitting)
        texts.append(CountsBuilder.of(chunks).to_counts(splitting))
    if max(sizes) * len(texts) >= 2**31:
        raise UsageError(f"{number:,} languages are too many for this vocab_size. Join some.")
    merging = _Merging(texts, number, max(sizes), settings)
    merges: list[tuple[int, int, int]] = []
    ratios = np.array([settings.ratios.get(name, 1.0) for name in languages])
    tokens, text_bytes = merging.sizes, merging.sizes[:number].copy()
    while 256 + len(merges) < max(sizes):
        if settings.dev:
            need = tokens[number:].astype(float)
        else:
            need = -text_bytes / np.maximum(tokens, 1) / ratios
        if not (merge := merging.merge_for_neediest(need)):
            break
        merges.append(merge)
        context.advance(sum(merge[2] < size for size in sizes))
    ids = np.concatenate([BYTES_BY_CHARACTER, 256 + np.arange(len(merges))])
    rows = ids[np.array(merges, np.int64).reshape(-1, 3)]
    vocabularies = (with_merges(Vocabulary(BYTES), rows[: size - 256]) for size in sizes)
    return [TokenizerSpec(each, splitting, "parity", ENCODER) for each in vocabularies]


class _Merging(Words):
    """Merges in all the texts, of which the first few are the languages' own and may choose."""

    def __init__(
        self, texts: Sequence[ChunkCounts], languages: int, size: int, settings: TrainSettings
    ) -> None:
        words = [in_tie_order(text.chunks) for text in texts]
        ids = [own.flat.astype(np.int32) * len(texts) + n for n, own in enumerate(words)]
        joined = Ragged.from_lengths(
            np.concatenate(ids), np.concatenate([w.lengths for w in words])
        )
        del words, ids
        weights = np.concatenate([text.counts for text in texts])
        super().__init__(joined, weights, BYTE_PAIRS * len(texts))
        self.sizes = np.array([text.counts @ text.chunks.lengths for text in texts])  # in tokens
        self._least, self._longest = settings.min_pair_count or 1, settings.max_token_length
        self._token, self._batch = 256, np.empty(len(texts), np.int64)
        self._spelled, self._starts = np.arange(256, dtype=np.uint8), np.arange(size + 1)
        self._nodes = np.zeros(0, NODE)
        self._chains, self._tops = np.full(BYTE_PAIRS + size, NONE), np.full(languages, NONE)
        self._enter(0)

    def merge_for_neediest(self, need: Array) -> tuple[int, int, int] | None:
        """The left, right and merged ids; or None if no language has a pair left."""
        lists, spelled = (self._nodes, self._chains, self._tops), (self._spelled, self._starts)
        batch, token, known = self._batch, self._token, self._known
        ids = (token + 1) * len(batch)
        self._make_room(2 * ids + 1, ids)  # each id on either side of the new, and the empty pair
        left, right = parity.choose(self._pairs, lists, spelled, need, self._least, batch)
        if left == NONE:
            return None
        self._token += 1
        state = self._cells, self._pairs, self._places, self._newest
        self._known, self._used = parity.merge_in_all(
            batch, token, state, known, self._used, self.sizes
        )
        self._spell(token, left, right)
        self._enter(known)
        return left, right, token

    def _spell(self, token: int, *parts: int) -> None:
        starts = self._starts
        end = starts.item(token)
        for part in parts:
            own = self._spelled[starts.item(part) : starts.item(part + 1)]
            self._spelled = with_room(self._spelled, end + len(own), end)
            self._spelled[end : end + len(own)] = own
            end += len(own)
        starts[token + 1] = end

    def _enter(self, start: int) -> None:
        self._nodes = with_room(self._nodes, self._known, start)
        lists, spelled = (self._nodes, self._chains, self._tops), (self._spelled, self._starts)
        longest, texts = self._longest or 2**62, len(self._batch)
        parity.enter(self._pairs, start, self._known, texts, lists, spelled, longest)
