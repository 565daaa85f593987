from tests.shards.conftest import corpus, encode, out, small_blocks, texts  # noqa: F401
