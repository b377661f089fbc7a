"""What each purpose makes of a record: its parts, and its named values."""

import json

import pytest
from support.reading import read

from maybeset.records.contract import Purpose, Status


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parts(tmp_path, record, *fields):
    (text,) = read(tmp_path / "a.jsonl", lines(record), Purpose.PARTS, fields=fields).texts
    return [part.decode() for part in text.split(b"\xff")]


def named(text):
    return [tuple(part.decode() for part in leaf.split(b"\xfe")) for leaf in text.split(b"\xff")]


def test_each_field_is_a_part(tmp_path):
    assert parts(tmp_path, {"a": "x", "b": None, "c": 3}, "a", "b", "c") == ["x", "", "3"]
    assert parts(tmp_path, {"a": ["x", 1.5], "b": None}, "b", "a") == ["", "x\n1.5"]
    found = read(tmp_path / "a.csv", "a,b\nx,\n", Purpose.PARTS, fields=("b", "a"))
    assert found.texts == [b"\xffx"]


CHAT = [
    {"role": "developer", "content": "Be brief."},
    {"role": "User", "content": [{"type": "text", "text": "Order 7?"}], "timestamp": "noon"},
    {
        "role": "assistant",
        "reasoning_content": "Look it up.",
        "content": None,
        "finish_reason": "tool_calls",
        "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "find", "arguments": {"id": 7}}}
        ],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "sent"},
    {"from": "human", "value": "Thanks."},
]


@pytest.mark.parametrize("field", ["messages", "messages[]"])
def test_a_chat_has_three_parts(tmp_path, field):
    assert parts(tmp_path, {"messages": CHAT}, field) == [
        "Be brief.",
        "Order 7?\nThanks.",
        "Look it up.\nid\n7\nfind\nsent",
    ]


def test_one_field_of_the_turns_is_sorted_by_speaker_too(tmp_path):
    found = parts(tmp_path, {"m": CHAT, "tag": "t"}, "m[].content", "tag")
    assert found == ["Be brief.", "Order 7?", "sent", "t"]


def test_named_values_of_a_record(tmp_path):
    record = {"id": "q1", "q": "why\n", "n": -1.5, "ok": True, "o": ["a", {"k": ["b", 2]}, None]}
    path, content = tmp_path / "a.jsonl", lines(record, {"n": None})
    options = [("o", "a"), ("o.k", "b"), ("o.k", "2")]
    found = read(path, content, Purpose.FIELDS)
    assert named(found.texts[0]) == [("id", "q1"), ("q", "why\n"), ("n", "-1.5"), *options]
    assert (found.texts[1], found.ids) == (Status.EMPTY, ["q1", None])
    chosen = read(path, content, Purpose.FIELDS, fields=("o", "ok", "q")).texts[0]
    assert named(chosen) == [*options, ("q", "why\n")]
    flat = read(path, lines({"a": 1, "b": None, "c": "x"}), Purpose.FIELDS, fields=("c", "b", "a"))
    assert named(flat.texts[0]) == [("c", "x"), ("a", "1")]


@pytest.mark.parametrize("given", [False, True])
def test_a_long_name_is_cut(tmp_path, given):
    key = "k" * 5000 + "end"
    content, fields = lines({key: [1] * 1000}), (key,) * given
    (text,) = read(tmp_path / "a.jsonl", content, Purpose.FIELDS, fields=fields).texts
    assert named(text) == [(key[-128:], "1")] * 1000


def test_named_values_of_rows_and_lines(tmp_path):
    found = read(tmp_path / "a.csv", 'Quiz\nid;q;a\n1;"x;""y";z\n2;v;w\n', Purpose.FIELDS)
    assert named(found.texts[0]) == [("id", "1"), ("q", 'x;"y'), ("a", "z")]
    assert found.ids == ["1", "2"]
    assert read(tmp_path / "a.txt", "why\n", Purpose.FIELDS).texts == [b"\xfewhy"]
