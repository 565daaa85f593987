import random
import unicodedata

import pytest
from tokenizers import normalizers

from tokenflow.chunks.normalize import normalize
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
# Marks of several classes, letters that compose, Hangul, and characters newer than Unicode 9.
HARD = [
    *"aeo <=\u00e9\u1ec7\u212b\ufb01\uff0c\u0301\u0302\u0323\u0334\u0338\u0344\u0345\u0958\u093c",
    *"\u0915\u09c7\u09be\u0dd9\u0dcf\u0dca\u0f73\u1100\u1161\u11a8\uac00\uac01\u304b\u3099\u65e5",
    *("\u1df6", "\u32ff", "\U0001d15e", "\U0002f800", "plain text " * 13),
]


def normalized(texts, form):
    rows = Ragged.from_bytes([b"e", *texts, "\u0301".encode()])[1:-1]
    return normalize(rows, Splitting(normalize=form.lower())).to_bytes()


@pytest.mark.parametrize("form", FORMS)
def test_random_texts_are_normalized_as_in_hugging_face(form):
    draw, theirs = random.Random(0), getattr(normalizers, form)()
    texts = ["".join(draw.choices(HARD, k=draw.randrange(9))) for _ in range(5000)]
    expected = [theirs.normalize_str(text).encode() for text in texts]
    assert normalized([text.encode() for text in texts], form) == expected


@pytest.mark.parametrize("form", FORMS)
def test_no_character_escapes_the_quick_check(form):
    characters = map(chr, [*range(0xD800), *range(0xE000, 0x32000)])
    touched = [c for c in characters if unicodedata.decomposition(c) or unicodedata.combining(c)]
    texts = [text for c in touched for text in (c, unicodedata.normalize("NFD", c), c + "\u0334")]
    theirs = getattr(normalizers, form)().normalize_str("\0".join(texts))
    assert normalized([text.encode() for text in texts], form) == theirs.encode().split(b"\0")


def test_bytes_that_are_not_utf8_stay():
    texts = [b"\xffe\xcc\x81\xcc", b"\x81\xe2\x82\xcc\x81\xcc\xa3"]
    assert normalized(texts, "NFC") == [b"\xff\xc3\xa9\xcc", b"\x81\xe2\x82\xcc\xa3\xcc\x81"]


def test_normal_text_is_not_copied():
    texts = Ragged.from_bytes(["caf\u00e9 \u0995\u09be q\u0301".encode()])
    assert normalize(texts, Splitting(normalize="nfc")) is texts
