from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from tokenflow.cli.tokenizers import add_tokenizer_options, load_tokenizer
from tokenflow.console import printable

if TYPE_CHECKING:
    from tokenflow.tokenizer import Tokenizer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tokenizer", metavar="TOKENIZER", help="a folder, a file or a Hugging Face model name"
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, with every special token and template"
    )
    add_tokenizer_options(parser)


def run(args: argparse.Namespace) -> None:
    facts = _facts(load_tokenizer(args.tokenizer, args))
    if args.json:
        return print(json.dumps(facts, indent=2))
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):16}{printable(_in_short(name, value))}")


def _facts(tokenizer: Tokenizer) -> dict[str, Any]:
    from tokenflow.interchange.describing import model_and_splitting
    from tokenflow.interchange.side_files import chat_templates

    model, splitting = model_and_splitting(tokenizer)
    bos, eos = (
        None if id is None else {"id": id, "text": tokenizer.token_bytes(id).decode()}
        for id in (tokenizer.bos_id, tokenizer.eos_id)
    )
    return {
        "model": model,
        "vocab_size": tokenizer.vocab_size,
        "splitting": splitting,
        "bos": bos,
        "eos": eos,
        "special_tokens": tokenizer.special_tokens,
        "added_tokens": sum(not token.special for token in tokenizer.vocabulary.added),
        "chat_templates": chat_templates(tokenizer.carried),
        "engine": tokenizer.engine,
        "fingerprint": tokenizer.fingerprint,
    }


def _in_short(name: str, value: Any) -> str:
    if name == "special_tokens":
        return f"{len(value):,}  {' '.join([*value][:4])}{' ...' * (len(value) > 4)}".strip()
    if name == "chat_templates":
        return ", ".join(value) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key} {item}" for key, item in value.items())
    return "none" if value is None else f"{value:,}" if isinstance(value, int) else value
