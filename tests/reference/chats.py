"""Masks the slow way: transformers renders every prefix, and gives the offsets of the tokens.

Where a template rewrites history, this searches for words that occur once in the test's chats.
"""

import re
from os.path import commonprefix

# What some templates add to the end of any conversation.
TRAILERS = re.compile(
    r"(?<=<\|END_OF_TURN_TOKEN\|>)<\|START_OF_TURN_TOKEN\|><\|CHATBOT_TOKEN\|>[<|>A-Z_]*\Z"
    r"|(?<=<\|end\|>\n)<\|im_end\|>\Z"
)
ORDERS = re.compile(
    r"(?s)<\|START_OF_TURN_TOKEN\|><\|SYSTEM_TOKEN\|>Write 'Action:.*?TURN_TOKEN\|>"
)
# Some close a reply otherwise, or only, when more follows.
LATER = {"<|return|>": "<|end|>", "</TOOLCALL>": "</TOOLCALL>\n"}
DEFERRED = re.compile(r"<\|assistant_end\|>|<｜hy_eos[^>]*>|\n<\|end\|>")


def last_word(message):
    calls = message.get("tool_calls")
    return calls[-1]["function"]["name"] if calls else re.findall(r"w\d+w", message["content"])[-1]


def spans(render, messages):
    whole = render(messages, False)
    for turn, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        prompt, stopped = render(messages[:turn], True), render(messages[: turn + 1], False)
        prompt, stopped = ORDERS.sub("", prompt), ORDERS.sub("", stopped)
        if whole.startswith(hermes := prompt.replace("</tool_response><", "</tool_response>\n<")):
            start = len(hermes)
        elif whole.startswith(prompt):
            start = len(prompt)
        else:
            word = last_word(messages[turn - 1])
            at = whole.rindex(word)
            shared = commonprefix([prompt[prompt.rindex(word) :], whole[at:]])  # noqa: RUF071
            start = at + len(re.sub(r"<[^<>\s]*\Z", "", shared))
        word = last_word(message)
        at = whole.index(word, start)
        tail = stopped[stopped.index(word, stopped.rindex(last_word(messages[turn - 1]))) :]
        if "<|system|>\nYou are a thoughtful" not in whole:  # Apriel has that after each reply
            tail = TRAILERS.sub("", tail)
        if re.search(r"[][>`]\s+\Z", tail):
            tail = tail.rstrip()
        for last, earlier in LATER.items():
            tail = tail if whole.startswith(tail, at) else tail.replace(last, earlier)
        assert whole.startswith(tail, at), (tail, whole[at:])
        end = at + len(tail)
        deferred = DEFERRED.match(whole, end)
        yield start, deferred.end() if deferred else end


def encode(peer, messages, **variables):
    """The ids and the mask."""

    def render(messages, prompting):
        options = {"tokenize": False, "add_generation_prompt": prompting}
        return peer.apply_chat_template(messages, **options, **variables)

    found = peer(render(messages, False), add_special_tokens=False, return_offsets_mapping=True)
    replies = list(spans(render, messages))
    mask = [any(a < end and start < b for start, end in replies) for a, b in found.offset_mapping]
    return found.input_ids, mask
