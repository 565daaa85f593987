"""Joined lines made whole again, a word at a time."""

import re

BREAKS = ["\n", "\r\n", " \n", "\n ", "\n  ", "\n   ", "\n    ", "\n      ", "\n        "]


def rewrap(coded):
    """For one text that was valid UTF-8, and was joined."""
    gap, width, text = BREAKS[coded[0] - 0xF5], coded[1] - 0x80 + 40, ""
    body = coded[2:-1].decode(errors="surrogateescape")
    for before, word in re.findall("([ \r\n\udcfe]*)([^ \r\n\udcfe]*)", body):
        line = text.rpartition("\n")[2]
        breaks = text and word and before == " " and len(line) <= width < len(f"{line} {word}")
        text += (gap if breaks else before.replace("\udcfe", "")) + word
    return text
