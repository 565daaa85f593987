"""Rows of every shape, from every kind of input, are the same conversations."""

import csv
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tokenflow
from tests.chats.material import said
from tokenflow import sources
from tokenflow.chats import rows, shapes
from tokenflow.chats.messages import BadChatError
from tokenflow.errors import DataError
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger


def call(name, arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def parsed(row):
    return shapes.parse(json.dumps(row).encode())


def read(inputs, folder, task_bytes=1 << 20, **settings):
    """Each row with its place."""
    reading = Reading(**{"chat": True} | settings)
    corpus = sources.find(inputs, reading, str(folder))
    return [
        (text, batch.place(row)[1])
        for task in sources.plan(corpus.files, task_bytes)
        for part in task
        for batch in sources.read(part, reading, Ledger())
        for text, row in zip(batch.texts.to_bytes(), batch.rows.tolist(), strict=True)
    ]


PLAIN = [{"role": "system", "content": "S"}, *said("a", "b", "c\nd", "e")]
SPEAKERS = ["human", "gpt", "human", "gpt"]


@pytest.mark.parametrize(
    "row",
    [
        PLAIN,
        {"messages": json.dumps(PLAIN), "id": 3},
        {"Messages ": repr(PLAIN), "images": []},
        {"messages": [m | {"content": [{"type": "text", "text": m["content"]}]} for m in PLAIN]},
        {"messages": [m | {"tool_calls": None} for m in PLAIN], "tools": None},
        {
            "system": "S",
            "conversations": [
                {"from": who, "value": m["content"]}
                for who, m in zip(SPEAKERS, PLAIN[1:], strict=True)
            ],
        },
        {"system": "S", "history": [["a", "b"]], "instruction": "c", "input": "d", "output": "e"},
        {"prompt": PLAIN[:-1], "completion": PLAIN[-1:]},
    ],
)
def test_every_shape_gives_the_same_messages(row):
    assert [own.messages for own in parsed(row)] == [PLAIN]


@pytest.mark.parametrize(
    "row",
    [
        {"chosen": said("q", "yes"), "rejected": said("q", "no")},
        {"prompt": "q", "chosen": said("q", "yes"), "rejected": said("q", "no")},
        {"prompt": said("q"), "chosen": said("q", "yes")[1:], "rejected": said("q", "no")[1:]},
        {"prompt": "q", "chosen": "yes", "rejected": "no"},
        {"chosen": "qyes", "rejected": "qno"},
        {"instruction": "q", "chosen": "yes", "rejected": "no"},
        {
            "conversations": said("q"),
            "chosen": {"from": "gpt", "value": "yes"},
            "rejected": {"from": "gpt", "value": "no"},
        },
    ],
)
def test_a_pair_is_two_conversations_with_one_prompt(row):
    assert [(own.messages, own.context) for own in parsed(row)] == [
        (said("q", "yes"), 1),
        (said("q", "no"), 1),
    ]


def test_messages_as_the_datasets_library_saves_them():
    chat = said("a", "b", "it's } {", "\"} {' \\" * 20)
    for messages in (str(np.array(chat)), {key: [own[key] for own in chat] for key in chat[0]}):
        assert parsed({"messages": messages})[0].messages == chat


def test_nan_is_a_missing_value_and_a_number_is_text():
    for row in (
        {"instruction": "q", "input": math.nan, "output": 4, "system": math.nan},
        {"prompt": "q", "completion": 4, "messages": math.nan},
        [own | {"tool_calls": math.nan, "weight": math.nan} for own in said("q", 4)],
    ):
        assert parsed(row)[0].messages == said("q", "4")


@pytest.mark.parametrize("result", [[], {"type": "rain"}, [{"type": "text", "size": 3}], True])
def test_a_tools_result_is_json_whatever_its_keys(result):
    assert parsed(said(result, roles=["tool"]))[0].messages[0]["content"] == json.dumps(result)


def test_empty_reasoning_does_not_hide_the_other_spelling():
    message = {"role": "assistant", "reasoning_content": "", "reasoning": "Hm."}
    assert parsed([message])[0].messages[0]["reasoning_content"] == "Hm."


def test_tool_calls_have_objects_as_arguments():
    expected = {"role": "assistant", "content": "", "tool_calls": [call("f", {"x": 1})]}
    for message in (
        {"role": "assistant", "content": None, "tool_calls": [call("f", '{"x": 1}')]},
        {"from": "function_call", "value": '{"name": "f", "arguments": {"x": 1}}'},
    ):
        assert parsed([message])[0].messages == [expected]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (said("a", roles=["narrator"]), "unknown_role"),
        (said([{"type": "image_url", "image_url": "x"}]), "not_text"),
        (said([{"type": "image_url", "image_url": "x"}], roles=["tool"]), "not_text"),
        ({"instruction": "q", "output": math.nan}, "malformed"),
        ({"messages": {"role": ["user"], "content": []}}, "malformed"),
        ({"messages": PLAIN, "images": ["a.png"]}, "not_text"),
        ([{"role": "user", "text": "a"}], "malformed"),
        ([{"role": "assistant", "tool_calls": [call("f", "{oops")]}], "malformed"),
        ([{"role": "assistant", "content": "a", "weight": 0.5}], "malformed"),
        *((row, "malformed") for row in ({"text": "a"}, {"messages": []}, {"messages": 3}, 7)),
    ],
)
def test_a_bad_row_has_its_kind(row, kind):
    with pytest.raises(BadChatError) as caught:
        parsed(row)
    assert caught.value.kind == kind


TABLE = [
    {
        "id": n,
        "messages": [
            *said(f"é{n}"),
            {"role": "assistant", "content": "", "tool_calls": [call("f", {f"x{n % 2}": n})]},
        ],
    }
    for n in range(200)
]


def saved(kind, folder):
    path = folder / f"chats.{kind}"
    if kind in ("jsonl", "txt"):
        path.write_text("".join(json.dumps(row) + "\r\n\n" for row in TABLE), "utf-8-sig")
    elif kind == "json":
        path.write_text("[\n" + ",\n".join(map(json.dumps, TABLE)) + "]")
    elif kind == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(
                [("id", "messages"), *((r["id"], json.dumps(r["messages"])) for r in TABLE)]
            )
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(TABLE), path, row_group_size=30)
    elif kind == "arrow":
        pyarrow.feather.write_feather(pa.Table.from_pylist(TABLE), path, chunksize=30)
    else:
        return {"list": TABLE, "table": pa.Table.from_pylist(TABLE)}[kind]
    return path


@pytest.mark.parametrize("column", ["text", "messages"])
@pytest.mark.parametrize(
    "kind", ["jsonl", "txt", "json", "csv", "parquet", "arrow", "list", "table"]
)
def test_every_format_gives_the_same_chats_and_their_places(kind, column, tmp_path):
    texts, places = zip(
        *read(saved(kind, tmp_path), tmp_path, 5000, text_column=column), strict=True
    )
    expected = Ragged.from_bytes(json.dumps(row["messages"]).encode() for row in TABLE)
    assert (
        rows.canonical(Ragged.from_bytes(texts)).to_bytes() == rows.canonical(expected).to_bytes()
    )
    lines = dict.fromkeys(["jsonl", "txt"], range(1, 400, 2)) | dict.fromkeys(
        ["json", "csv"], range(2, 202)
    )
    assert [*places] == (
        [f"line {n}" for n in lines[kind]] if kind in lines else [f"row {n}" for n in range(1, 201)]
    )


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "list"])
def test_chats_read_as_text_name_the_flag(kind, tmp_path):
    with pytest.raises(DataError, match="pass --chat"):
        read(saved(kind, tmp_path), tmp_path, chat=False)


def test_counting_chats_counts_what_they_say():
    counts = tokenflow.count([{"messages": said("one two", "three")}], chat=True, quiet=True)
    assert (
        counts.to_dict() == tokenflow.count(tokenflow.Text("one two\nthree"), quiet=True).to_dict()
    )
