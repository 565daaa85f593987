"""The .model files of minbpe and BatchBPE: a pattern, special tokens, then a merge on each line."""

import numpy as np

from tokenflow.console import log
from tokenflow.interchange import portable
from tokenflow.interchange.common import Inexact, check_plain, damaged, read_id, reading
from tokenflow.interchange.models.bpe import check_merges_only
from tokenflow.settings.patterns import BATCHBPE_GPT4
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.spec import TokenizerSpec
from tokenflow.vocabulary.tokens import BYTES

NAME = "tokenizer.model"
HEADERS = (b"BatchBPE v1", b"minbpe v1")
MOST_BYTES = 1 << 26  # in all tokens together: forty merges could describe a terabyte


def load(data: bytes, place: str) -> TokenizerSpec:
    lines = data.rstrip().splitlines()
    number = 1
    try:
        if lines[0].strip() not in HEADERS:
            raise ValueError("tokenflow reads only version v1")
        number = 2
        splitting = Splitting.parse({"pattern": lines[1].decode() or "none"})
        number = 3
        special = {}
        for number in range(4, 4 + read_id(lines[2])):
            text, id = lines[number - 1].decode().split()
            special[read_id(id)] = text
        if len(special) < number - 3:
            raise ValueError("two special tokens have the same id")
        merges: dict[tuple[int, int], int] = {}
        tokens, size, start = list(BYTES), 0, number
        for number, line in enumerate(lines[start:], start + 1):  # noqa: B007
            left, right = map(read_id, line.split())
            _check_merge(left, right, len(tokens), special)
            if merges.setdefault((left, right), len(tokens)) < len(tokens):
                raise ValueError("the merge is listed twice")
            tokens.append(tokens[left] + tokens[right])
            if (size := size + len(tokens[-1])) > MOST_BYTES:
                raise ValueError(f"the tokens take more than {MOST_BYTES:,} bytes")
    except IndexError:
        raise damaged(place, number, "the file ends too soon") from None
    except ValueError as error:
        raise damaged(place, number, str(error).rstrip(".")) from None
    with reading(place):
        rows = np.array([(*pair, id) for pair, id in merges.items()])
        added = tuple(AddedToken(text, id) for id, text in special.items())
        return TokenizerSpec(Vocabulary(tuple(tokens), rows, added=added), splitting)


def _check_merge(left: int, right: int, merged: int, special: dict[int, str]) -> None:
    # BatchBPE writes such files when it trained with a stop list, or special tokens came first.
    if max(left, right) >= merged:
        raise ValueError(f"id {max(left, right)} is not defined yet (a stop list is not saved)")
    if merged in special:
        raise ValueError(f"the merge makes id {merged}, which {special[merged]!r} has")


def files(spec: TokenizerSpec, force: bool) -> dict[str, bytes]:
    vocabulary, special = spec.vocabulary, spec.special_tokens
    check_plain(spec, force)
    check_merges_only(vocabulary)
    lefts, rights, merged = vocabulary.merges.T.tolist()
    if vocabulary.tokens[:256] != BYTES or merged != list(range(256, 256 + len(merged))):
        raise Inexact("its ids are not the 256 bytes by value and then one for each merge")
    if any(vocabulary.tokens[256 + len(merged) :]):
        raise Inexact("it has tokens that no merge makes")
    if (vocabulary.merges[:, :2] >= vocabulary.merges[:, 2:]).any():
        raise Inexact("a merge uses a token that a later one makes")
    for text, id in special.items():
        if text.split() != [text] or id < 256 + len(merged):
            raise Inexact(f"the special token {text!r} holds whitespace or has an ordinary id")
    pattern = BATCHBPE_GPT4
    if spec.splitting.pattern != "gpt4":
        pattern = portable.covering(spec.splitting.pattern, force)
        if "\n" in pattern or "\r" in pattern:
            raise Inexact("its pattern holds a line break")
        log.warning("BatchBPE does not apply a file's pattern. Pass line 2 to its constructor.")
    lines = [
        HEADERS[0].decode(),
        pattern,
        str(len(special)),
        *(f"{text} {id}" for text, id in special.items()),
        *(f"{left} {right}" for left, right in zip(lefts, rights, strict=True)),
    ]
    return {NAME: "".join(f"{line}\n" for line in lines).encode()}
