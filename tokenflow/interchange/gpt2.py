"""GPT-2's pair of files: vocab.json and merges.txt."""

import re
from dataclasses import replace

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.interchange import byte_level, side_files, tokenizer_json
from tokenflow.interchange.added_tokens import write_added
from tokenflow.interchange.common import (
    Finder,
    Id,
    Json,
    check_plain,
    checked,
    damaged,
    read_json,
    reading,
    to_json,
    unless_forced,
)
from tokenflow.interchange.models.bpe import check_merges_only
from tokenflow.settings.splitting import Splitting
from tokenflow.settings.training import END_OF_TEXT
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.alphabet import spell
from tokenflow.vocabulary.spec import TokenizerSpec

VOCAB, MERGES = "vocab.json", "merges.txt"
_BRACKETED = re.compile(r"<.+>|\[.+\]")


def load(
    vocab_path: str, merges_path: str, beside: Finder, splitting: Splitting | None
) -> TokenizerSpec:
    with reading(vocab_path):
        vocab = checked(dict[str, Id], read_json(vocab_path) | read_json(beside(side_files.ADDED)))
    merges = _merges(merges_path, vocab)
    made = {left + right for left, right in merges}
    if any(text.endswith("</w>") and text[:-4] in vocab and len(text) == 5 for text in vocab):
        raise DataError(f"{vocab_path} marks the ends of words. Use the model's tokenizer.json.")
    # The files do not say which tokens are special, unless transformers left a list beside them.
    config = side_files.read_config(beside)
    has_list = side_files.LISTED in read_json(beside(side_files.CONFIG))
    plain = {token["content"] for token in side_files.listed_tokens(config) if not token["special"]}
    unmade = {} if has_list else vocab.keys() - made - plain
    usual = [
        write_added(AddedToken(text, vocab[text]))
        for text in sorted(filter(_BRACKETED.fullmatch, unmade), key=vocab.__getitem__)
    ]
    named = {"unk_token": END_OF_TEXT} | config  # as GPT-2's class has it
    document: Json = byte_level.write_splitting(Splitting(pattern="gpt2")) | {
        "added_tokens": side_files.with_named(usual, vocab, named),
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    if config.get("add_prefix_space"):
        byte_level.steps_of(document["pre_tokenizer"])[-1]["add_prefix_space"] = True
    spec = tokenizer_json.load(document, vocab_path, beside)
    added = {token.text for token in spec.vocabulary.added}
    _check_complete(merges_path, vocab.keys() - made - added, vocab)
    return replace(spec, splitting=splitting) if splitting and not spec.foreign else spec


def _merges(path: str, vocab: dict[str, int]) -> list[list[str]]:
    with reading(path):
        lines = re.split(r"\r?\n", storage.read(path).decode("utf-8-sig"))
    merges = []
    for number, line in enumerate(lines, 1):
        if not line or (number == 1 and line.startswith("#version")):
            continue
        pair = line.split(" ")
        if len(pair) != 2 or not all(text in vocab for text in (*pair, "".join(pair))):
            raise damaged(path, number, f"it should hold two tokens that join to one in {VOCAB}")
        merges.append(pair)
    return merges


def _check_complete(path: str, unmade: set[str], vocab: dict[str, int]) -> None:
    for text in sorted(unmade, key=vocab.__getitem__):
        if any(text[:at] in vocab and text[at:] in vocab for at in range(1, min(len(text), 256))):
            log.warning("%s may be cut short: no merge makes %r, id %d.", path, text, vocab[text])
            return


def files(spec: TokenizerSpec, force: bool) -> dict[str, bytes]:
    check_plain(spec, force)
    check_merges_only(spec.vocabulary)
    if (pattern := spec.splitting.pattern) != "gpt2":
        unless_forced(force, f"readers assume the pattern gpt2, and it has {pattern}")
    merges = "".join(f"{spell(left)} {spell(right)}\n" for left, right in spec.merges)
    if pattern != "gpt2" and "\n#version" in merges:  # gpt2 itself cuts after the #
        unless_forced(force, "Hugging Face takes a merge that begins with #version for a header")
    return {
        MERGES: f"#version: 0.2\n{merges}".encode(),
        VOCAB: to_json(byte_level.write_vocab(spec.vocabulary)),
    }
