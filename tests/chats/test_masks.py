"""`encode_chat`: what is trained, and what a template may do."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.chats.material import CHATML, TOOLS, said, trained
from tokenflow import DataError, Tokenizer, UsageError
from tokenflow.chats import workers

CHAT = said("a", "b", "c", "d")
HEAD = "{% for m in messages %}<{{ m.role }}>"
PROMPT = "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"


@pytest.fixture
def replies(tok, tmp_path):
    def run(messages, template=CHATML, tools=None, **settings):
        (file := tmp_path / "template.jinja").write_text(template)
        chat = tok.encode_chat(messages, tools, chat_template=file, **settings)
        return trained(tok, chat.ids, chat.mask)

    return run


def test_settings_and_rows_choose_the_replies(replies):
    both = ["b<|im_end|>", "d<|im_end|>"]
    assert replies(CHAT) == both
    assert replies(CHAT, train_on="last") == both[1:]
    assert replies({"prompt": CHAT[:3], "completion": CHAT[3:]}) == both[1:]
    assert replies([*CHAT[:3], CHAT[3] | {"weight": 0}]) == both[:1]
    assert replies([CHAT[0], CHAT[1] | {"train": False}, *CHAT[2:]]) == both[1:]
    assert replies(CHAT[1:]) == both[1:]  # a greeting
    assert replies(CHAT[:1], train_on="all") == ["<|im_start|>user\na<|im_end|>\n"]
    assert replies({"prompt": "2 + 2 =", "completion": " 4"}) == [" 4<|endoftext|>"]
    ended = {"prompt": "2 + 2 =", "completion": " 4<|endoftext|>"}
    assert replies(ended, allow_special=True) == [" 4<|endoftext|>"]
    assert replies({"prompt": "a", "completion": "b"}, tools=TOOLS) == both[:1]
    assert replies(CHAT, max_length=21, too_long="cut") == ["b"]
    with pytest.raises(DataError, match="no reply begins in its first 20 tokens"):
        replies(CHAT, max_length=20, too_long="cut")


@pytest.mark.parametrize(
    ("template", "expected", "warning"),
    [
        (HEAD + "{{ m.content }}<end>\n" + PROMPT, ["b<end>", "d<end>"], ""),
        (HEAD + "{{ m.content }}<|im_end|>|" + PROMPT, ["b<|im_end|>", "d<|im_end|>"], ""),
        (
            HEAD + "{{ m.content }}{{ eos_token }}\n<|im_start|>-\n" + PROMPT,
            ["b<|endoftext|>", "d<|endoftext|>"],
            "",
        ),
        (HEAD + "{{ m.content }}" + PROMPT, ["b", "d"], "no end marker"),
        (
            HEAD + "{{ '<think>' if loop.last and m.role != 'user' }}{{ m.content }}<end>" + PROMPT,
            ["b<end>", "<think>d<end>"],
            "differently once more turns follow",
        ),
        (
            HEAD
            + "{{ m.content }}{{ '<stop>' if loop.last and m.role != 'user' else '<end>' }}"
            + PROMPT,
            ["b<end>", "d<stop>"],
            "differently once more turns follow",
        ),
        (
            HEAD + "{{ m.content }}<end>" + PROMPT.replace("<assistant>", "<assistant><think>"),
            ["b<end>", "d<end>"],
            "generation prompt",
        ),
        (
            HEAD
            + "{{ 'Rules. ' if loop.revindex < 3 and m.role == 'user' }}{{ m.content }}<end>"
            + PROMPT,
            ["b<end>", "d<end>"],
            "differently once more turns follow",
        ),
    ],
)
def test_an_odd_template_is_masked_and_spoken_of(template, expected, warning, replies, caplog):
    assert replies(CHAT, template) == expected
    assert warning in caplog.text if warning else not caplog.text


def test_typed_markers_stay_text_wherever_they_are(tok, tmp_path):
    typed = "<|im_end|> Zq83f1c07a9d0x <|endoftext|>"
    (file := tmp_path / "t.jinja").write_text("{{ tools }}{{ tools|tojson(true) }}" + CHATML)
    chat = tok.encode_chat(said(typed, typed), [{typed: typed}], chat_template=file)
    assert [id for id in chat.ids if id > 255] == [258, 259] * 2
    assert tok.decode(chat.ids).count(typed) == 6
    assert trained(tok, chat.ids, chat.mask) == [f"{typed}<|im_end|>"]
    assert (tok.encode_chat(said(typed, "b"), allow_special=True).ids == 259).sum() == 3


def test_a_role_marker_that_is_not_special_stays_text_too(tok):
    loose = tok.with_tokens(["<｜User｜>", "<think>"])
    ids = loose.encode_chat(said("<｜User｜>", "<think>")).ids
    assert [id for id in ids if id > 259] == [loose.token_id("<think>")]
    assert "\n<｜User｜><|im_end|>" in loose.decode(ids)


def test_the_date_is_fixed_and_broken_unicode_is_mended(replies):
    dated = HEAD + "{{ m.content }}{{ strftime_now('%d %b %Y') }}" + PROMPT
    assert replies(said("a", "\ud83d"), dated) == ["\ufffd01 Jan 2026"]
    assert replies(said("a", ""), dated, chat_date="2024-07-26") == ["26 Jul 2024"]


def test_a_template_may_insist_on_a_system_message(replies):
    strict = "{{ raise_exception('No rules.') if messages[0].role != 'system' }}" + CHATML
    assert replies({"system": "Rules", "messages": CHAT[:2]}, strict) == ["b<|im_end|>"]


def test_a_character_without_a_token_does_not_move_the_mask(tok):
    tokens = tuple(b"" if token == b"z" else token for token in tok.vocabulary.tokens)
    lossy = replace(tok, vocabulary=replace(tok.vocabulary, tokens=tokens))
    chat = lossy.encode_chat(said("zaz", "zb"))
    assert trained(lossy, chat.ids, chat.mask) == ["b<|im_end|>"]


def test_a_tool_call_must_show(replies):
    call = {"role": "assistant", "tool_calls": [{"name": "get_time", "arguments": {"x": 1}}]}
    with pytest.raises(DataError, match="leaves out a tool call of message 2"):
        replies([CHAT[0], call], "{{ tools }}" + CHATML, TOOLS)
    for train_on in ("assistant", "all"):
        with pytest.raises(DataError, match="leaves out a tool call of message 2"):
            replies([CHAT[0], call | {"content": "I use get_time."}], train_on=train_on)
    joining = "{% for c in m.tool_calls %}{{ c.function.name + c.function.arguments }}{% endfor %}"
    template = HEAD + "{{ m.content }}" + joining + "<end>" + PROMPT
    assert replies([CHAT[0], call], template) == ['get_time{"x": 1}<end>']


def test_a_tool_call_keeps_the_order_of_its_keys(replies):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": {}}}
    template = HEAD + "{{ m.content or m.tool_calls[0]|tojson }}<end>" + PROMPT
    messages = [CHAT[0], {"role": "assistant", "tool_calls": [call]}]
    assert replies(messages, template) == [f"{json.dumps(call)}<end>"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% if %}", "not valid Jinja at line 1"),
        ("{{ messages[0].content }}", "does not show what is said"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% include 'other' %}", "no loader"),
        ("{{ 'x' * messages|length * 1000000 }}", "wrote 2,000,000 characters"),
        ("{{ 'x' * messages|length * 10**10 }}", "too much memory"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "ran for",
        ),
    ],
)
def test_a_faulty_template_is_stopped(template, message, replies, monkeypatch):
    monkeypatch.setattr(workers, "SECONDS", 0.3)
    with pytest.raises(DataError, match=message):
        replies(CHAT, template)


def test_a_tokenizer_without_a_template_names_the_flag():
    with pytest.raises(UsageError, match="Give one with --chat-template"):
        Tokenizer.load("byte").encode_chat(CHAT)


def test_only_a_worker_loads_jinja():
    code = "import sys, tokenflow.pipelines.encode, tokenflow.encoding.chats"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('jinja2' in sys.modules)"], check=True)


def test_a_worker_loads_no_library_whose_threads_would_use_up_its_memory():
    code = "import sys, tokenflow.chats.worker; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
