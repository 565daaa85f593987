import random

import pytest
import tokenizers

from tokenflow import Tokenizer
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary.tokens import BYTES, Vocabulary


@pytest.mark.parametrize("letters", ["<>a", "\n\t <[ab\u2581z09AZ~!\u4e00"])
def test_thousands_of_added_tokens_match_as_in_hugging_face(letters, tmp_path):
    draw = random.Random(0)
    words = {"".join(draw.choices(letters, k=draw.randint(2, 9))) for _ in range(3000)}
    ours = Tokenizer(Vocabulary(BYTES), Splitting(normalize="nfc")).with_tokens(sorted(words))
    ours.export(tmp_path)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    parts = [*letters, "e\u0301", "some other words " * 5]
    texts = ["".join(draw.choices(parts, k=draw.randrange(30))) for _ in range(500)]
    expected = [encoding.ids for encoding in theirs.encode_batch(texts)]
    assert [row.tolist() for row in ours.encode_batch(texts)] == expected
    assert [ours.encode(text) for text in texts] == expected
