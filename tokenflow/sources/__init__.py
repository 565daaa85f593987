"""Reading whatever users have: `find` the files, `plan` Tasks, `read` each Part, `account`."""

from tokenflow.sources.corpus import Corpora, Corpus, find, prepared, with_sides
from tokenflow.sources.documents import NO_TEXT, account, read
from tokenflow.sources.memory import Text
from tokenflow.sources.planning import plan

__all__ = [
    "NO_TEXT",
    "Corpora",
    "Corpus",
    "Text",
    "account",
    "find",
    "plan",
    "prepared",
    "read",
    "with_sides",
]
