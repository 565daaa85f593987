"""BERT's normalizer and pre-tokenizer, a character at a time, as Hugging Face has them.

Its tables are of several ages, so bert.txt lists every code point from zero, in runs: a letter,
then the length of the run. S is a space, C a control, B both, P punctuation, M a mark, H Chinese.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Capitals that are newer than some Python's Unicode.
_LOWER = {0xA7CB: 0x264, 0xA7DC: 0x19B}
_LOWER |= {code: code + 1 for code in (0x1C89, 0xA7C0, 0xA7CC, *range(0xA7CE, 0xA7DB, 2))}
_LOWER |= {0x2C2F: 0x2C5F} | {code: code + 32 for code in range(0x10D50, 0x10D66)}
_LOWER |= {code: code + 39 for code in {*range(0x10570, 0x10596)} - {0x1057B, 0x1058B, 0x10593}}
_LOWER |= {code: code + 27 for code in range(0x16EA0, 0x16EB9)}


@dataclass(frozen=True)
class BertRules:
    cleans: bool
    isolates_chinese: bool
    strips_accents: bool
    lowercases: bool

    def rewrite(self, character: str) -> str:
        """What it becomes, with a newline wherever a word must end."""
        from tokenflow.chunks.normalize import normalized

        if self.cleans and kind_of(character) in "BC":
            return ""
        text = (
            f" {character} " if self.isolates_chinese and kind_of(character) == "H" else character
        )
        if self.strips_accents:
            text = "".join(part for part in normalized("NFD", text) if kind_of(part) != "M")
        if self.lowercases:
            text = text.translate(_LOWER).lower()
        cut = {"S": "\n", "B": "\n", "P": "\n{}\n"}
        return "".join(cut.get(kind_of(part), "{}").format(part) for part in text)


def kind_of(character: str) -> str:
    return _kinds()[ord(character)]


@cache
def _kinds() -> str:
    runs = Path(__file__).with_name("bert.txt").read_text(encoding="ascii").split()
    return "".join(run[0] * int(run[1:]) for run in runs)
