"""The list of added tokens in tokenizer.json."""

from tokenflow.interchange.common import Id, Json, checked
from tokenflow.vocabulary import AddedToken

FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")


def vocab_of(model: Json) -> dict[str, int]:
    vocab = model["vocab"]
    return {text: id for id, (text, _) in enumerate(vocab)} if isinstance(vocab, list) else vocab


def read_added(document: Json) -> tuple[AddedToken, ...]:
    """With the ids that Hugging Face gives them, which need not be those in the file."""
    vocab = checked(dict[str, Id], vocab_of(document["model"]))
    added: dict[str, AddedToken] = {}
    free = len(document["model"]["vocab"])
    for entry in document.get("added_tokens") or []:
        if not (text := entry["content"]):
            continue
        id = added[text].id if text in added else vocab.get(text, free)
        free += id == free and text not in vocab and text not in added
        added[text] = AddedToken(text, id, **{flag: entry[flag] is True for flag in FLAGS})
    return tuple(added.values())


def write_added(token: AddedToken) -> Json:
    return {"id": token.id, "content": token.text} | {flag: getattr(token, flag) for flag in FLAGS}
