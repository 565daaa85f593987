"""Files, locks and unfinished work, on local disk or in a bucket."""

from tokenflow.storage.buckets import check_writable, create, filesystem  # noqa: F401
from tokenflow.storage.files import *  # noqa: F403 - `storage.read` says more than `files.read`
