"""A traced template gives what Jinja gives, whatever the template asks of a text."""

import json
import random
from datetime import date

import pytest

from tests.chats.material import said
from tokenflow.chats.exchange import Style
from tokenflow.chats.rendering import Renderer

TEXTS = ["", " ", "a", "A", " a ", "b", "ab", "a,b", "a,b,", "<t>x</t>y", "<", "1", "é\n", "role"]
TRACED = [
    "{{ c }}",
    "{{ ('[' ~ c ~ 1)|trim|upper }}",
    "{{ 'yes' if c else 'no' }}{{ c or 'none' }}{{ c|default('x', true) }}",
    "{{ c.split('</t>')[-1].lstrip() if '</t>' in c else c }}",
    "{{ c[:c|length - 1] if c|length > 1 else c[::-1] }}",
    "{% for part in c.split(',') %}{{ loop.index }}{{ part }}{% endfor %}",
    "{% macro f(x) %} {{ x }} {% endmacro %}{{ f(c)|trim }}{{ f(c) == ' a ' }}",
    "{% set x %}{{ c }}!{% endset %}{{ x.startswith('a') }}",
    "{% filter upper %}{{ c }}{% endfilter %}",
    "{{ m|tojson }}{{ m }}{{ [c, 'b']|sort|join }}{{ [c, 'a']|max }}",
    "{{ c in ['a', 'b'] }}{{ 'b' > c }}{{ c is string }}{{ c is lower }}{{ c.role is defined }}",
    "{{ c|int + 1 }}{{ c|e + '<' }}{{ '<' + c|safe }}{{ c[1] is defined }}",
    "{% set ns = namespace(x=c) %}{% set ns.x = ns.x + ns.x %}{{ ns.x|replace('a', c) }}",
    "{{ [m]|selectattr('content', 'eq', 'a')|map(attribute='content')|map('upper')|join }}",
    "{{ c.split(',')[1].strip() }}",  # fails for some
]
UNTRACED = [
    "{{ c in 'abc' }}",
    "{{ m[c] }}{{ {c: 1} }}",
    "{{ '%s' % c }}",
    "{{ '{}'.format(c) }}",
    "{{ '-'.join([c, c]) }}",
    "{{ [c, 'a']|map('string')|sort }}",
    "{{ m.values()|sort }}",
    "{{ namespace(x=c) }}",
    "{% autoescape true %}{{ c }}{% endautoescape %}",
]


def outcome(rendered):
    return vars(rendered) | {"bad": {row: str(error) for row, error in rendered.bad.items()}}


def both_ways(template, rows, train_on):
    style = Style({"default": template}, {}, ["</s>"], ("", ""), date(2025, 1, 1), train_on)
    tracing, plain = Renderer(style), Renderer(style, traces=False)
    assert outcome(tracing.render(rows)) == outcome(plain.render(rows))
    return tracing.filled


@pytest.mark.parametrize("body", TRACED + UNTRACED)
def test_any_use_of_a_text(body):
    rows = [json.dumps(said(text)).encode() for text in random.Random(0).choices(TEXTS, k=120)]
    filled = both_ways("{% set m = messages[0] %}{% set c = m.content %}" + body, rows, "all")
    assert bool(filled) == (body in TRACED)


def test_a_failure_that_depends_on_a_text_is_not_traced():
    template = (
        "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
        "{{ '<assistant>' if add_generation_prompt and messages[-1].content.index('a') >= 0 }}"
    )
    chats = [said(text, "b", roles=["system", "assistant"]) for text in "xxxxa"]
    both_ways(template, [json.dumps(own).encode() for own in chats], "assistant")


def test_the_order_of_keys_is_part_of_a_skeleton():
    [message] = said("a")
    rows = [json.dumps([own]).encode() for own in [message] * 5 + [dict(sorted(message.items()))]]
    assert both_ways("{{ messages|tojson }}", rows, "all")


@pytest.mark.parametrize("prompt", ["", "<t>", "a"])
@pytest.mark.parametrize("end", ["", "<end>\n", " ", "</s>,"])
@pytest.mark.parametrize("earlier", ["m.content", "m.content.split('</t>')[-1]|trim"])
def test_replies_are_found_in_patterns_as_in_texts(prompt, end, earlier):
    template = (
        "{% for m in messages %}<{{ m.role }}>{{ m.content if loop.last else " + earlier + " }}"
        "{{ "
        + repr(end)
        + " }}{% endfor %}{{ '<assistant>"
        + prompt
        + "' if add_generation_prompt }}"
    )
    chance = random.Random(0)
    rows = [json.dumps(said(*chance.choices(TEXTS, k=4))).encode() for _ in range(80)]
    assert both_ways(template, rows, "assistant")
