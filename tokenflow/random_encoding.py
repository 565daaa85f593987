"""Random segmentations, to train a model that does not depend on any one of them."""

import numpy as np
import xxhash

from tokenflow import encoders
from tokenflow.encoding import TextEncoder
from tokenflow.kernels.chance import STEP
from tokenflow.ragged import Ragged
from tokenflow.settings.encoding import Sampling
from tokenflow.settings.splitting import Splitting
from tokenflow.split import split
from tokenflow.vocabulary import Vocabulary


class TextSampler(TextEncoder):
    """Each occurrence of a chunk is drawn afresh, so the cache is of no use."""

    def __init__(
        self, vocabulary: Vocabulary, splitting: Splitting, encoder: str, sampling: Sampling
    ) -> None:
        super().__init__(vocabulary, splitting, encoder)
        self._sample = encoders.build_sampler(encoder, vocabulary, sampling.strength or 0)
        self._seed = sampling.seed
        self._stop_ids = np.array(vocabulary.stop_list, np.uint32)
        self._stop_chunks = vocabulary.spellings.take(self._stop_ids)

    def _encode_plain(self, texts: Ragged) -> Ragged:
        seeds = np.array([xxhash.xxh3_64_intdigest(text, self._seed) for text in texts], np.uint64)
        blocks, lengths = [np.empty(0, np.uint32)], np.zeros(len(texts), np.int64)
        for chunks in split(texts, self._splitting):
            rows = texts.offsets.searchsorted(chunks.offsets[:-1], "right") - 1
            places = (chunks.offsets[:-1] - texts.offsets[rows]).astype(np.uint64)
            # Each document has one stream of draws, and each chunk its own stretch of that.
            ids = self._sample(chunks, seeds[rows] + (places << np.uint64(32)) * STEP)
            if len(self._stop_ids):
                ids = self._with_stop_list(chunks, ids)
            blocks.append(ids.flat.copy())
            np.add.at(lengths, rows, ids.lengths)
        return Ragged.from_lengths(np.concatenate(blocks), lengths)

    def _with_stop_list(self, chunks: Ragged, ids: Ragged) -> Ragged:
        import pyarrow.compute as pc

        listed = pc.index_in(chunks.to_arrow(), self._stop_chunks.to_arrow())
        places = listed.fill_null(-1).to_numpy()
        both = Ragged.concatenate([ids, Ragged(self._stop_ids, np.arange(len(self._stop_ids) + 1))])
        return both.take(np.where(places < 0, np.arange(len(ids)), len(ids) + places))
