"""Generated conversations. Each text ends in a word that occurs once."""

import json
import random
from itertools import count, groupby

CHATML = (
    "{% for m in messages %}"
    "{% if m.content == 'boom' %}{{ raise_exception('No booms.') }}{% endif %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
STARTS = ["", "", "Sure. ", " ", "\n", "\n\n", "é 中文 🙂 ", "<b>", "[1] ", '{"a": 1} ', "e\u0301 "]
ENDS = ["", "", ".", " ", "\n", "!\n\n"]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Looks <something> up.",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string", "description": "Where"}},
                "required": ["city"],
            },
        },
    }
    for name in ("get_weather", "get_time")
]


def conversation(seed, rounds=2, system=False, reasoning=False, calls=False, odd=STARTS):
    chance, numbers = random.Random(seed), count()

    def text():
        return f"{chance.choice(odd)}Some text w{next(numbers)}w{chance.choice(ENDS)}"

    messages = [{"role": "system", "content": text()}] * system
    for round in range(rounds):
        messages.append({"role": "user", "content": text()})
        if calls and round < len(TOOLS):
            function = {"name": TOOLS[round]["function"]["name"], "arguments": {"city": text()}}
            call = {"id": f"call0000{round}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "content": text(), "tool_call_id": call["id"]})
        thought = {"reasoning_content": text()} if reasoning else {}
        messages.append({"role": "assistant", "content": text(), **thought})
    return messages


def said(*texts, roles=("user", "assistant")):
    return [{"role": roles[n % len(roles)], "content": text} for n, text in enumerate(texts)]


def trained(tok, ids, mask):
    """The text of each run of trained tokens."""
    runs = groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    return [tok.decode([int(id) for id, _ in run]) for is_trained, run in runs if is_trained]


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
