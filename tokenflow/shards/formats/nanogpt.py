"""nanoGPT: one file of bare uint16 ids for each split."""

import pickle

from tokenflow.shards.formats.base import Format

FORMAT = Format(
    "{split}",
    ".bin",
    in_folder=lambda ids, _: {"meta.pkl": pickle.dumps({"vocab_size": ids.vocab_size}, 2)},
    wide_dtype=None,
    shard_tokens=2**62,
    cuts_documents=True,
    reads_rows=False,
    without_val="There is no val.bin, which nanoGPT needs.",
)
