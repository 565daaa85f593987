"""Every setting, defined once, in groups; and the groups that each job takes."""

from tokenflow.settings.chatting import ChatSettings as ChatSettings
from tokenflow.settings.chatting import Templating
from tokenflow.settings.encoding import Encoding
from tokenflow.settings.reading import Inputs, Reading
from tokenflow.settings.running import Running, Saving
from tokenflow.settings.selecting import Cutoff, Selecting
from tokenflow.settings.sharding import Sharding, Writing
from tokenflow.settings.splitting import Splitting
from tokenflow.settings.training import Balancing, Distilling, Extending, Training


class CountSettings(Inputs, Splitting, Selecting, Saving, Running):
    pass


class TrainSettings(Training, Distilling, Balancing, Extending, Templating, CountSettings):
    pass


class EncodeSettings(Templating, Reading, Encoding, Sharding, Writing, Running):
    pass


class TokenizerSettings(Training, Distilling, Balancing, Extending, Splitting, Cutoff):
    """What shapes a tokenizer, wherever its text comes from."""


class ShardSettings(Encoding, Templating, Sharding):
    """What shapes shards, wherever their text comes from."""
