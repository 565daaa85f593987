import random
from functools import partial

import pytest

from tests.reference import segmenting
from tokenflow.encoding.encoders import fewest, longest, ungreedy2, ungreedy3
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

REFERENCES = {
    fewest: segmenting.fewest,
    longest: partial(segmenting.ungreedy, branches=1),
    ungreedy2: partial(segmenting.ungreedy, branches=2),
    ungreedy3: partial(segmenting.ungreedy, branches=3),
}


@pytest.mark.parametrize("encoder", REFERENCES)
@pytest.mark.parametrize("seed", range(12))
def test_encoders_equal_their_references(encoder, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(fewest, "WINDOW", rng.choice([3, 50, 1000]))
    alphabet = rng.choice([b"a", b"ab", b"\0a\xff", bytes(range(0, 256, 9))])

    def text(size):
        return bytes(rng.choices(alphabet, k=size))

    tokens = (*BYTES, *(text(rng.randint(2, rng.choice([3, 12]))) for _ in range(150)))
    chunks = [text(rng.choice([0, 1, 5, 30, 700])) for _ in range(10)]
    ids = encoder.build(Vocabulary(tokens))(Ragged.from_bytes([b"skipped", *chunks])[1:])
    expected = [REFERENCES[encoder](chunk, set(tokens)) for chunk in chunks]
    assert [row.tolist() for row in ids] == [list(map(tokens.index, row)) for row in expected]


@pytest.mark.parametrize("encoder", REFERENCES)
def test_stop_tokens_and_missing_bytes_are_never_produced(encoder):
    vocabulary = Vocabulary((b"a", b"b", b"ab", b"", b"ba"), stop_list=(2,))
    ids = encoder.build(vocabulary)(Ragged.from_bytes([b"?", b"ab?ba", b"", b"a?"]))
    assert [row.tolist() for row in ids] == [[], [0, 1, 4], [], [0]]
