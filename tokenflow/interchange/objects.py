"""Other libraries' tokenizer objects. Each is written to a folder, and read as any other is."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

from tokenflow.errors import UsageError
from tokenflow.interchange import kimi, ranks, tekken, tokenizer_json


def write(given: Any, folder: Path) -> None:
    """They are known by their methods, so that no library need be imported."""
    if hasattr(given, "save_pretrained"):
        given.save_pretrained(str(folder))
        has_ranks = any((folder / name).exists() for name in (tekken.NAME, kimi.NAME))
        if not (has_ranks or (folder / tokenizer_json.NAME).exists()):
            raise UsageError(
                f"A {type(given).__name__} keeps some of its rules in Python code, which tokenflow "
                "cannot follow. Load it with use_fast=True, or give the model's tokenizer.json."
            )
    elif hasattr(given, "to_str"):
        (folder / tokenizer_json.NAME).write_bytes(given.to_str().encode())
    elif hasattr(given, "_mergeable_ranks"):  # private in name, but tiktoken's README uses it
        lines = (
            b"%s %d\n" % (b64encode(token) or b"=", rank)
            for token, rank in given._mergeable_ranks.items()
        )
        (folder / ranks.NAME).write_bytes(b"".join(lines))
        # o200k_harmony has two names for one id. The first is the one in use.
        texts = {id: text for text, id in reversed(given._special_tokens.items())}
        special = {texts[id]: id for id in sorted(texts)}
        arguments = {"pat_str": given._pat_str, "special_tokens": special}
        (folder / (ranks.NAME + ranks.ARGUMENTS)).write_text(json.dumps(arguments))
    else:
        raise UsageError(
            f"A {type(given).__name__} is not a tokenizer. Give a path, a model's name, or an "
            "object of transformers, tokenizers or tiktoken."
        )
