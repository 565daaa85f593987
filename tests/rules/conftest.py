from tests.chats.conftest import model, tok  # noqa: F401
from tests.shards.conftest import out, small_blocks  # noqa: F401
from tests.sources.conftest import read, save, small_batches  # noqa: F401
