"""The shard formats. A new one is a file here, a line in the table and its name in the settings."""

from tokenflow.shards.formats import (
    bridge,
    datatrove,
    hf,
    llmc,
    megatron,
    nanogpt,
    native,
    olmo,
    parquet,
)

FORMATS = {
    "native": native.FORMAT,
    "nanogpt": nanogpt.FORMAT,
    "llmc": llmc.FORMAT,
    "megatron": megatron.FORMAT,
    "datatrove": datatrove.FORMAT,
    "olmo": olmo.FORMAT,
    "parquet": parquet.FORMAT,
    "hf": hf.FORMAT,
    "megatron-bridge": bridge.FORMAT,
}
