"""Of the three longest tokens, take the one that gets furthest with the longest after it."""

from functools import partial

from tokenflow.encoding.encoders import longest

build = partial(longest.build, branches=3)
