"""Capcode for ASCII text, by regular expressions."""

import re

WORD = re.compile(r"( ?)(?:([A-Z]{2,})(?![a-z])|([A-Z])([a-z]*)|([a-z]+))")


def fold(text):
    def word(match):
        space, capitals, capital, rest, small = match.groups()
        if small and re.search(r"[A-Za-z]'+\Z", text[: match.start(5)]):
            return small
        marker = "W" if capitals else "C" if capital else ""
        return f"{'' if space else 'D'}{marker} {(capitals or small or capital + rest).lower()}"

    return WORD.sub(word, text)
