"""Small conversations, and a template so plain that their ids and masks can be written down."""

import json
import random

from tests.shards.corpus import BOS, EOS, some_texts

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}<|endoftext|>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>a:{% endif %}"
)


def some_chats(count, seed=0):
    """All different, of one to three rounds, and of at most 200 tokens."""
    texts, generator = iter(some_texts(6 * count, seed, longest=8)), random.Random(seed)
    return [
        [{"role": role, "content": next(texts).strip()} for role in ("user", "assistant") * rounds]
        for rounds in generator.choices([1, 2, 3], k=count)
    ]


def some_pairs(count):
    """Each is the chosen conversation, and then the rejected one."""
    return [
        (chat, [*chat[:-1], {"role": "assistant", "content": "no" * (1 + number % 9)}])
        for number, chat in enumerate(some_chats(count))
    ]


def marked(chat, last=False):
    """The ids and the mask. Of a side of a pair, only the `last` reply is trained."""
    ids, mask = [], []
    for message in chat:
        said = [*message["content"].encode(), EOS]
        ids += [BOS, ord(message["role"][0]), ord(":"), *said, ord("\n")]
        is_trained = message is chat[-1] if last else message["role"] == "assistant"
        mask += [0, 0, 0, *[int(is_trained)] * len(said), 0]
    return ids, mask


def labelled(chat, last=False):
    ids, mask = marked(chat, last)
    return ids, [id if trained else -100 for id, trained in zip(ids, mask, strict=True)]


def write_chats(path, chats):
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return path


def write_pairs(path, pairs):
    path.write_text("".join(json.dumps({"chosen": a, "rejected": b}) + "\n" for a, b in pairs))
    return path
