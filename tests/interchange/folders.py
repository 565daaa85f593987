"""Small model folders of each family."""

import json

import sentencepiece
import tokenizers
import transformers
from transformers import AutoTokenizer

from tests.interchange.samples import (
    sentencepiece_model,
    trained,
    written,
)
from tokenflow.tokenizer import Tokenizer

CONFIG = "tokenizer_config.json"
TEXTS = ["the zqxj of", "azqxjb  zqxj", "the ZQXJ. <end> it<end>", "a <x>the [new] of."]
TEMPLATE = "{% for m in messages %}{{ m.content }}é\n{% endfor %}"
CHAT = [{"role": "user", "content": "the"}]


# The lowest version that the tests run with ignores add_bos_token and unusual tokens' names.
IS_CURRENT = int(transformers.__version__.partition(".")[0]) >= 5


def config_in(folder):
    return json.loads((folder / CONFIG).read_bytes())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def byte_level(folder):
    trained("gpt2").export(folder)
    return "PreTrainedTokenizerFast"


def pair(folder):
    trained("gpt2").export(folder, "gpt2")
    return "GPT2Tokenizer"


def bert(folder):
    letters = [*"abcdefghijklmnopqrstuvwxyz.<>[]"]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", *letters]
    (folder / "vocab.txt").write_text("\n".join(pieces + [f"##{c}" for c in letters]))
    return "BertTokenizer"


def unigram(folder):
    pieces = ["<unk>", "▁", "▁the", *"abcdefghijklmnopqrstuvwxyz.<>[]"]
    peer = tokenizers.Tokenizer(tokenizers.models.Unigram([(p, -1.0) for p in pieces], 0))
    peer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    peer.save(str(folder / "tokenizer.json"))
    return "PreTrainedTokenizerFast"


def llama(folder):
    (folder / "tokenizer.model").write_bytes(sentencepiece_model(model_type="bpe"))
    return "PreTrainedTokenizerFast"


def model(family, folder, side_files):
    """`side_files` is a function of the first free id."""
    kind = family(folder)
    (folder / CONFIG).unlink(missing_ok=True)
    files = side_files(Tokenizer.load(folder).vocab_size)
    files[CONFIG] = {"tokenizer_class": kind} | files.get(CONFIG, {})
    for name, content in files.items():
        written(folder / name, content)
    tokenizer = Tokenizer.load(folder)
    if family is llama:  # transformers needs a newer protobuf for it than Beam allows
        source = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
        pieces = [(source.id_to_piece(id), 0.0) for id in range(len(source))]
        twin = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0))
        twin.add_special_tokens(["<unk>", "<s>", "</s>"])
        twin.save(str(folder / "tokenizer.json"))
    return tokenizer, AutoTokenizer.from_pretrained(folder)
