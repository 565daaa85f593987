"""Mistral's tekken.json: ranks as tiktoken takes them, after a block of special ids."""

from base64 import b64decode
from dataclasses import replace

from tokenflow.console import log
from tokenflow.interchange import ranks
from tokenflow.interchange.common import Finder, Id, Json, Source, checked, reading
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

NAME = "tekken.json"

# Files up to version 7 may leave their special tokens to Mistral's library, which has these.
_UNLISTED = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
]
_MOST_SPECIAL = 100_000  # a hundred times the usual number


def load(file: Source) -> TokenizerSpec:
    with reading(file.path):
        config, listed = file.document["config"], file.document.get("special_tokens")
        size = checked(Id, config["default_vocab_size"])
        first = checked(Id, config["default_num_special_tokens"])
        if listed is None and int(config["version"].removeprefix("v")) > 7:
            raise KeyError("special_tokens")
        names = _UNLISTED if listed is None else _in_order(listed, "token_str")
        # The file has more ranks than the model has ids.
        used = _in_order(file.document["vocab"][: size - first], "token_bytes")
        if len(used) != size - first or not len(names) <= first <= _MOST_SPECIAL:
            raise ValueError("its config does not fit its lists of tokens")
        tokens = [b64decode(token, validate=True) for token in used]
        if len(set(tokens)) < len(tokens):
            raise ValueError("a token is listed twice")
        names = names + [f"<SPECIAL_{id}>" for id in range(len(names), first)]
        added = tuple(AddedToken(text, id) for id, text in enumerate(names))
        splitting = Splitting(pattern=config["pattern"])
        spec = ranks.build((*[b""] * first, *tokens), added, splitting)
        bos, eos = (text if text in names else None for text in ("<s>", "</s>"))
        return replace(spec, bos_token=bos, eos_token=eos)


def warn_if_at_odds(spec: TokenizerSpec, place: str, beside: Finder) -> None:
    """Some of Mistral's tokenizer.json files have Llama 3's pattern by mistake."""
    if spec.splitting.pattern == "gpt4" and "[INST]" in spec.special_tokens and beside(NAME):
        log.warning(
            "%s does not split text by Tekken's pattern. For Mistral's own ids, name the %s "
            "beside it.",
            *(place, NAME),
        )


def _in_order(entries: list[Json], key: str) -> list[str]:
    if [entry["rank"] for entry in entries] != list(range(len(entries))):
        raise ValueError("its ranks do not count up from 0")
    return checked(list[str], [entry[key] for entry in entries])
