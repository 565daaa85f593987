"""Kimi's folder: a rank file, whose pattern and number of special ids are in the model's code."""

from dataclasses import replace

from tokenflow.interchange import ranks
from tokenflow.interchange.common import Source, read_json, reading
from tokenflow.interchange.side_files import CONFIG, listed_tokens, text_of
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

NAME = "tiktoken.model"
_CODE = "tokenization_kimi.TikTokenTokenizer"
_SPECIAL_IDS = 256


def is_one(file: Source) -> bool:
    """Other models use the file's name too. With a pattern, it is a rank file like any other."""
    if file.name != NAME or file.splitting:
        return False
    return _CODE in str(read_json(file.beside(CONFIG)).get("auto_map"))


def load(file: Source) -> TokenizerSpec:
    tokens = ranks.parse(file.data, file.path)
    ids = range(len(tokens), len(tokens) + _SPECIAL_IDS)
    config = read_json(place := file.beside(CONFIG))
    with reading(str(place)):
        named = {token["id"]: token["content"] for token in listed_tokens(config)}
        bos, eos = (text_of(config.get(role)) or None for role in ("bos_token", "eos_token"))
        if not {bos, eos} <= {None, *named.values()}:
            raise ValueError("it names a marker that it does not list")
    with reading(file.path):
        if min(named, default=None) != ids[0]:
            raise ValueError(f"its ranks do not end where {CONFIG}'s ids begin")
        names = {id: f"<|reserved_token_{id}|>" for id in ids} | named
        added = tuple(AddedToken(text, id) for id, text in names.items())
        spec = ranks.build(tokens, added, Splitting(pattern="kimi"))
        return replace(spec, bos_token=bos, eos_token=eos)
