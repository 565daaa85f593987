"""Reading whatever users have: `find` the files, `plan` Tasks, `read` each Part, `account`."""

from tokenflow.sources.corpus import Corpus, find
from tokenflow.sources.documents import account, read
from tokenflow.sources.memory import Text
from tokenflow.sources.planning import plan

__all__ = ["Corpus", "Text", "account", "find", "plan", "read"]
