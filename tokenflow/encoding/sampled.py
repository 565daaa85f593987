"""Random segmentations, to train a model that does not depend on any one of them."""

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenflow.chunks.split import split
from tokenflow.chunks.transcode import in_charset
from tokenflow.encoding import encoders
from tokenflow.encoding.native import TextEncoder
from tokenflow.kernels.chance import STEP
from tokenflow.ragged import Ragged
from tokenflow.settings.encoding import Sampling
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary


class TextSampler(TextEncoder):
    """Each occurrence of a chunk is drawn afresh, so the cache is of no use."""

    def __init__(
        self, vocabulary: Vocabulary, splitting: Splitting, encoder: str, sampling: Sampling
    ) -> None:
        super().__init__(vocabulary, splitting, encoder)
        self._sample = encoders.build_sampler(encoder, vocabulary, sampling.strength or 0)
        self._seed = sampling.seed
        # Tokens that the encoder cannot reach by itself still stand for their whole chunks.
        whole = np.array(vocabulary.whole + vocabulary.stop_list, np.uint32)
        ids = self._encoder(vocabulary.spellings.take(whole))
        self._whole_ids = whole[[row.tolist() != [id] for row, id in zip(ids, whole, strict=True)]]
        self._whole_chunks = vocabulary.spellings.take(self._whole_ids)

    def encode_short(self, text: bytes) -> None:
        return None

    def _encode_plain(self, texts: Ragged) -> Ragged:
        seeds = np.array([xxh3_64_intdigest(text.data, self._seed) for text in texts], np.uint64)
        blocks, lengths = [np.empty(0, np.uint32)], np.zeros(len(texts), np.int64)
        for found in split(texts, self._splitting):
            rows = texts.offsets.searchsorted(found.offsets[:-1], "right") - 1
            places = (found.offsets[:-1] - texts.offsets[rows]).astype(np.uint64)
            chunks = in_charset(found, self._splitting)
            # Each document has one stream of draws, and each chunk its own stretch of that.
            ids = self._sample(chunks, seeds[rows] + (places << np.uint64(32)) * STEP)
            if len(self._whole_ids):
                ids = self._with_whole_chunks(chunks, ids)
            blocks.append(ids.flat.copy())
            np.add.at(lengths, rows, ids.lengths)
        return Ragged.from_lengths(np.concatenate(blocks), lengths)

    def _with_whole_chunks(self, chunks: Ragged, ids: Ragged) -> Ragged:
        import pyarrow.compute as pc

        listed = pc.index_in(chunks.to_arrow(), self._whole_chunks.to_arrow())
        places = listed.fill_null(-1).to_numpy()
        whole = Ragged(self._whole_ids, np.arange(len(self._whole_ids) + 1))
        both = Ragged.concatenate([ids, whole])
        return both.take(np.where(places < 0, np.arange(len(ids)), len(ids) + places))
