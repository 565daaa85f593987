"""Real templates and tokenizers, against transformers and a plain reference."""

import json
from collections import Counter
from datetime import date
from importlib import util
from itertools import accumulate
from pathlib import Path

import pytest

from tests.chats.material import CHATML, TOOLS, conversation, said
from tests.reference import chats as reference
from tokenflow import Tokenizer
from tokenflow.chats.exchange import Style
from tokenflow.chats.rendering import Renderer
from tokenflow.settings import ChatSettings
from tokenflow.tokenizer import chat_encoder

KINDS = [{}, {"system": True, "rounds": 3}, {"reasoning": True}, {"calls": True}]


def theirs(folder):
    """As tokenizer.json has it. AutoTokenizer leaves out SmolLM2's splitting of digits."""
    import transformers

    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def ours(tok, chats, tools=None, **settings):
    """Each row's ids and mask, or the kind of its fault."""
    parsed = ChatSettings.parse({"chat_date": date.today()} | settings)
    rows = [json.dumps({"messages": own, "tools": tools}).encode() for own in chats]
    done = chat_encoder(tok, parsed, parsed.chat_template).encode(rows, Counter())
    found = {row: error.kind for row, error in done.bad.items()}
    ends = done.ids.rows.lengths.cumsum()
    for row, ids, end in zip(done.rows, done.ids.rows, ends, strict=True):
        found[row] = ids.tolist(), done.ids.mask[end - len(ids) : end].astype(bool).tolist()
    return [found[row] for row in range(len(rows))]


@pytest.mark.slow
def test_every_template(families):
    """Of five rows alike, the first goes through Jinja, and the last through a stencil."""
    import jinja2

    tok, peer = Tokenizer.load(families / "smollm2"), theirs(families / "smollm2")
    masked, refused = Counter(), {}
    for file in sorted((families / "templates").glob("*.jinja")):
        for number, kind in enumerate(KINDS):
            tools = TOOLS if "calls" in kind or "tool_use" in file.name else None
            chats = [conversation(seed, **kind) for seed in range(number, number + 5)]
            found = ours(tok, chats, tools, chat_template=file)
            options = {"chat_template": file.read_text(), "tools": tools}
            for messages, own in zip(chats[::4], found[::4], strict=True):
                try:
                    peer.apply_chat_template(messages, tokenize=False, **options)
                except (jinja2.TemplateError, TypeError):
                    continue
                if isinstance(own, str):
                    refused[file.stem, number] = own
                else:
                    assert own == reference.encode(peer, messages, **options), (file.name, kind)
                    masked[number] += 1
    assert masked[0] == 2 * 69  # all but one, which wants variables of its own
    assert {number for _, number in refused} == {3}
    unsure = {name for (name, _), kind in refused.items() if kind != "call_dropped"}
    assert unsure == {"Apriel-1.6-15b-Thinker-fixed", "unsloth-Apriel-1.5"}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3", "gemma3", "mistral-7b-json"])
def test_a_models_own_tokens(family, families, tmp_path):
    tok, peer = Tokenizer.load(families / family), theirs(families / family)
    settings = {}
    if not peer.chat_template:
        peer.chat_template = CHATML.replace("<|im_start|>", "<s>").replace("<|im_end|>", "</s>")
        (file := tmp_path / "own.jinja").write_text(peer.chat_template)
        settings = {"chat_template": file}
    chats = [conversation(seed, system=seed % 2) for seed in range(40)]
    assert ours(tok, chats, **settings) == [reference.encode(peer, own) for own in chats]

    typed = [said(f"{start}{tok.eos_token} w1w", f"{tok.eos_token}w2w") for start in ("", "a ")]
    plain = ours(tok, [said("a", "b")], **settings)[0][0]
    for messages, (ids, mask) in zip(typed, ours(tok, typed, **settings), strict=True):
        assert ids.count(tok.eos_id) == plain.count(tok.eos_id)
        whole = peer.apply_chat_template(messages, tokenize=False)
        assert tok.decode(ids).replace(" ", "") == whole.replace(" ", "")
        reply = tok.decode([id for id, is_trained in zip(ids, mask, strict=True) if is_trained])
        assert messages[1]["content"] in reply
        assert "w1w" not in reply


@pytest.mark.torch
def test_the_tags_of_trl():
    """Some tags take in text that the prompt supplies, or that follows the end marker."""
    from transformers.utils.chat_template_utils import render_jinja_template

    markers, messages = {"bos_token": "<s>", "eos_token": "</s>"}, conversation(3, odd=[""])
    outcomes = Counter()
    for file in Path(util.find_spec("trl").origin).with_name("chat_templates").glob("*.jinja"):
        if "endgeneration" not in (source := file.read_text()):
            continue
        style = Style({"default": source}, markers, (), ("", ""), date.today(), "assistant")
        if (done := Renderer(style).render([json.dumps(messages).encode()])).bad:
            outcomes["refused"] += 1  # those for images take no plain text
            continue
        [text], [tags] = render_jinja_template(
            [messages], chat_template=source, return_assistant_tokens_mask=True, **markers
        )
        assert done.text.decode() == text
        ends = [*accumulate(done.pieces)]
        found = [
            done.text[a:b].decode().strip() for a, b in zip(ends[::2], ends[1::2], strict=True)
        ]
        tagged = "".join(text[a:b].strip() for a, b in tags)
        outcomes["".join(found) == tagged] += 1
        assert all(reply.removeprefix("</think>") in tagged for reply in found), file.name
    assert outcomes[True] >= 85
    assert outcomes["refused"] <= 4
