"""What a folder adds to the tokenizer in its main file, whatever that file's format."""

from dataclasses import replace

from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.interchange import agreement, markers, side_files, tokenflow_json
from tokenflow.interchange.added_tokens import FLAGS
from tokenflow.interchange.common import Finder, Json, reading
from tokenflow.interchange.sentencepiece import piece_bytes
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec


def whole(spec: TokenizerSpec, path: str, beside: Finder, was_named: bool) -> TokenizerSpec:
    """A file that `was_named`, in place of its folder, decides the ids by itself."""
    try:
        spec = side_files.carrying(spec, beside)
    except DataError as error:  # where the file decides ids too, it is refused below or before
        log.warning("%s Until then, the tokenizer has no chat template from this folder.", error)
    name = path.rpartition("/")[2]
    if name == tokenflow_json.NAME:
        return agreement.with_export(spec, path, beside, check=not was_named)
    if spec.encoder != "sentencepiece" or was_named:
        return spec
    config = side_files.read_config(beside)
    with reading(beside(side_files.CONFIG) or path):
        # The models that give the file another name all renumber its pieces in their own code.
        spec = _with_tokens(spec, config, in_turn=name == "tokenizer.model")
    ids = _ids(spec, list(side_files.named_tokens(config)))
    return markers.as_named(spec, config, ids)


def _with_tokens(spec: TokenizerSpec, config: Json, in_turn: bool) -> TokenizerSpec:
    """With those that the config lists, and `in_turn` those that it names without an id."""
    listed, named = side_files.listed_tokens(config), side_files.named_tokens(config)
    ids = _ids(spec, [*named, *(token["content"] for token in listed)])
    size = spec.vocab_size
    if any(ids.get(t["content"], max(t["id"], size)) != t["id"] for t in listed):
        return spec  # the config numbers the pieces in another way, which loading warns of
    new = {token["content"]: token for token in listed if token["id"] >= size}
    size = max([size, *(token["id"] + 1 for token in new.values())])
    known = ids.keys() | new.keys()
    unlisted = [token for text, token in named.items() if in_turn and text not in known]
    new |= {token["content"]: token | {"id": id} for id, token in enumerate(unlisted, size)}
    added = [
        AddedToken(text, token["id"], **{flag: token[flag] is True for flag in FLAGS})
        for text, token in new.items()
    ]
    return replace(spec, vocabulary=spec.vocabulary.with_added(added)) if added else spec


def _ids(spec: TokenizerSpec, pieces: list[str]) -> dict[str, int]:
    """The ids of its added tokens, and of those of these pieces that it has."""
    known = {token: id for id, token in enumerate(spec.vocabulary.tokens)} if pieces else {}
    ids = {piece: known[data] for piece in pieces if (data := piece_bytes(piece)) in known}
    return ids | {token.text: token.id for token in spec.vocabulary.added}
