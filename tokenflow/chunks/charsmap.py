"""SentencePiece's table of replacements, as Hugging Face applies it before cutting at spaces."""

import re
from collections.abc import Iterator

import numpy as np

_SPACE = re.compile("[^\\S\x1c-\x1f]")  # Python alone takes these four for spaces
_PREFIXES = r"\p{Grapheme_Cluster_Break=Prepend}"  # which join the character after them
_MARKS_OF_17 = re.compile(
    r"[\u1acf-\u1add\u1ae0-\u1aeb\U00010efa\U00010efb\U00011b60-\U00011b67"
    r"\U0001e6e3\U0001e6e6\U0001e6ee\U0001e6ef\U0001e6f5]"
)
# A virama that follows no consonant. Only since Unicode 18 does it join the next one.
_STRAY_LINKER = (
    r"(?=\p{M})(?<!\p{InCB=Consonant}[\p{InCB=Extend}\p{InCB=Linker}]{0,30})\p{InCB=Linker}"
)
SHORT = 6  # a grapheme of fewer bytes is replaced whole, and any other by its characters


class Charsmap:
    """The table is its trie's size, the trie (a darts-clone array), and then the replacements."""

    def __init__(self, table: bytes) -> None:
        size = int.from_bytes(table[:4], "little")
        self._units, self._texts = np.frombuffer(table, "<u4", size // 4, 4), table[4 + size :]

    def keeps_words_apart(self) -> bool:
        """Whether a text may be cut before ASCII whitespace, and each part rewritten alone."""
        import regex

        prefixes = regex.findall(
            _PREFIXES, "".join(map(chr, [*range(0xD800), *range(0x11000, 0x12000)]))
        )
        alone = all(len([*self._path(text)]) < len(text.encode()) for text in [" ", *prefixes])
        return alone and all(self.rewrite(space) == "\n" for space in "\t\n\r")

    def rewrite(self, character: str) -> str:
        """What it becomes, with a newline wherever a word must end, and a space for ▁."""
        found = self._replacement(character)
        return _cut(character if found is None else found)

    def exceptions(self, text: str) -> Iterator[tuple[int, str]]:
        """What characters become that are replaced along with others, by their first bytes."""
        at = 0
        for grapheme in _graphemes(text):
            size = len(grapheme.encode())
            whole = len(grapheme) > 1 and size < SHORT
            if whole and (found := self._replacement(grapheme)) is not None:
                for i in range(len(grapheme)):
                    share = found[i : i + 1] if i + 1 < len(grapheme) else found[i:]
                    yield at + len(grapheme[:i].encode()), _cut(share)
            at += size

    @staticmethod
    def attaches(character: str) -> bool:
        """Whether it makes one grapheme with a letter before it."""
        return len(_graphemes("a" + character)) == 1

    def _replacement(self, text: str) -> str | None:
        """That of the shortest key that the text starts with."""
        for node, ends_key in self._path(text):
            if ends_key:
                start = self._units.item(node) & 0x7FFFFFFF
                return self._texts[start : self._texts.index(0, start)].decode()
        return None

    def _path(self, text: str) -> Iterator[tuple[int, bool]]:
        node = _offset(self._units.item(0))
        for byte in text.encode():
            unit = self._units.item(node ^ byte)
            if not byte or unit & 0x800000FF != byte:
                return
            node ^= byte ^ _offset(unit)
            yield node, bool(unit & 0x100)


def _graphemes(text: str) -> list[str]:
    """By Unicode 17, as in Hugging Face, whichever `regex` is installed."""
    import regex

    from tokenflow.chunks.unicode16 import pinned

    plain = regex.sub(_STRAY_LINKER, "\u0301", pinned(_MARKS_OF_17.sub("\u0301", text)))
    matches = regex.finditer(r"\X", plain)
    return [text[match.start() : match.end()] for match in matches]


def _offset(unit: int) -> int:
    return unit >> 10 << (8 if unit & 0x200 else 0)


def _cut(text: str) -> str:
    return _SPACE.sub("\n", text).replace("▁", "\n ")
