import random

import pytest
import tokenizers

from tests.chunks.test_normalize import FORMS, HARD
from tests.interchange.samples import trained
from tokenflow import Tokenizer
from tokenflow.vocabulary import AddedToken, Vocabulary


def assert_same_offsets(ours, file, parts):
    theirs, draw = tokenizers.Tokenizer.from_file(str(file)), random.Random(0)
    for _ in range(300):
        text = "".join(draw.choices(parts, k=draw.randrange(12)))
        expected = theirs.encode(text, add_special_tokens=False)
        assert ours.encode_with_offsets(text, "all") == (expected.ids, expected.offsets), ascii(
            text
        )


@pytest.mark.parametrize("form", [*FORMS, "none"])
def test_offsets_through_normalizing_and_stripping_are_those_of_hugging_face(form, tmp_path):
    plain = trained(normalize=form.lower())
    added = [
        AddedToken("<l>", plain.vocab_size, lstrip=True),
        AddedToken("<r>", plain.vocab_size + 1, rstrip=True),
        AddedToken("\u00e9!", plain.vocab_size + 2, special=False, normalized=True, lstrip=True),
    ]
    ours = Tokenizer(plain.vocabulary.with_added(added), plain.splitting)
    ours.export(tmp_path)
    parts = [*HARD, *["<l>", "<r>", "e\u0301!", "\u00e9!", "  ", "\u2003"] * 2]
    assert_same_offsets(ours, tmp_path / "tokenizer.json", parts)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3", "deepseek-v3"])
def test_offsets_of_published_tokenizers(families, family):
    parts = [*HARD, "<think>", "<|endoftext|>", "Hello", " world"]
    assert_same_offsets(
        Tokenizer.load(families / family), families / family / "tokenizer.json", parts
    )


def test_bytes_without_a_token_are_in_no_span():
    tokenizer = Tokenizer(Vocabulary((b"a", b"b")))
    assert tokenizer.encode_with_offsets("a\u00e9-b") == ([0, 1], [(0, 1), (3, 4)])
