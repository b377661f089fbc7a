import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import field_rules
from support.reading import read

from maybeset.records import fields
from maybeset.records.contract import MOST_NESTING, Purpose, ReadOptions, Status

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\t\x01 a'), max_size=40)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "a.b", "é", "id"]), inner)
    ),
    max_leaves=6,
)
RECORDS = st.fixed_dictionaries({"a": VALUES}, optional={"é": TEXT, "a.b": VALUES, "id": VALUES})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.jsonl"


def lines(*records, **style):
    return "".join(json.dumps(record, **style) + "\n" for record in records)


def one_by_one(line, options):
    """The value and the text that the standard library and the plain rules give."""
    try:
        record = json.loads(line.decode())
        value, text, status = field_rules.read(record, field_rules.find(record, options), options)
    except (ValueError, fields.UnusableError):
        return Status.BAD, Status.BAD
    return status or value, status or text


@given(
    st.lists(RECORDS, max_size=6),
    st.sampled_from([("a",), ("é",), ("a.b",), ("a[]",), ("a", "é"), ("a", "a.b", "a")]),
    st.booleans(),
)
def test_the_scanner_agrees_with_the_plain_rules(folder, records, paths, ascii):
    content = lines(*records, ensure_ascii=ascii).encode()
    for purpose in Purpose:
        chosen = paths[:1] if purpose in (Purpose.EDIT, Purpose.KEYS) else paths
        options = ReadOptions(purpose, chosen, missing=("a",))
        found = read(folder / "a.jsonl", content, purpose, fields=chosen, missing=("a",))
        expected = [one_by_one(line, options) for line in content.split(b"\n")[:-1]]
        assert found.values == [value for value, _ in expected]
        assert purpose is Purpose.COMPARE or found.texts == [text for _, text in expected]
        assert json.dumps(found.ids) == json.dumps([record.get("id") for record in records])
        assert found.output == content


def test_damaged_lines_are_judged_as_the_standard_library_does(path):
    rng = random.Random(2)
    seeds = [
        r'{"text": "a\n\"\\\/\b\u00e9\ud83d\ude00\ud800 sixteen bytes 日本😀", "n": -1.5e+10}',
        r'{"x":[1,0,-0,2E3,true,false,null,{"text":[]},NaN,-Infinity],"te\u0078t":-0}',
        ' { "text" : 12 , "text" : "b" , "o" : { } }\t',
    ]
    alphabet = b'{}[]",:\\ue0123.-+ \t\r\x00\x1f\x7f\x80\xc3\xed\xffdDnE'
    damaged = [seeds[0].encode()]
    for _ in range(20_000):
        line = bytearray(rng.choice(seeds).encode())
        for _ in range(rng.randint(0, 2)):
            at = rng.randrange(len(line))
            line[at : at + rng.randint(0, 2)] = bytes(rng.choices(alphabet, k=rng.randint(0, 1)))
        damaged.append(bytes(line))
    expected = [one_by_one(line, ReadOptions())[0] for line in damaged]
    found = read(path, b"\n".join(damaged), Purpose.COMPARE)
    assert 5000 < expected.count(Status.BAD) < 15_000
    assert found.values == expected
    assert list(found.problems) == [at + 1 for at, v in enumerate(expected) if v is Status.BAD]


def test_a_file_cut_anywhere_in_its_last_line(path):
    line = r'{"n": -1.5e3, "t": true, "text": "日\ud83d\ude00\n"}'.encode()
    for size in range(1, len(line)):
        assert read(path, line + b"\n" + line[:size]).values == ["日😀\n".encode(), Status.BAD]


def test_what_is_equal_and_what_is_not(path):
    same = '{"text":"é/"}\n{"id":1, "text": "\\u00e9\\/"}\n'
    assert read(path, same).values == ["é/".encode()] * 2
    assert (
        len(set(read(path, '{"text":{"a":1,"b":[2.50]}}\n{"text":{"b":[2.5],"a":1}}').values)) == 1
    )
    differing = [7, "7", 7.5, [7], ["7"], "[7]", True, "true", {"7": 7}]
    assert len(set(read(path, lines(*({"text": v} for v in differing))).values)) == len(differing)
    pairs = [("ab", "c"), ("a", "bc"), ("abc", ""), ("abc", None), ("", "abc")]
    content = lines(*({"q": q, "a": a} for q, a in pairs))
    assert len(set(read(path, content, fields=("q", "a")).values)) == len(pairs)


def test_empty_records_and_blank_lines(path):
    content = "\ufeff\r\n" + lines(*({"text": v} for v in (None, "", [], "?", "NA", 0))) + " \n"
    found = read(path, content, missing=("?",), drop=range(6))
    assert found.texts == [Status.EMPTY] * 4 + [b"NA", b"0"]
    assert (found.lines, found.output) == (8, "\ufeff\r\n \n".encode())


def test_problems_name_the_line_and_the_cure(path, small_blocks):
    content = b'{"text":"a"}\n\n{"text":"b\n{"body":1,"url":2}\n{"text":"\xe9"}\n"text"\n'
    found = read(path, content)
    assert found.output == content
    assert list(found.problems) == [3, 4, 5, 6]
    assert "Unterminated string starting at column 9" in found.problems[3]
    assert "has 'body', 'url'; choose with --field" in found.problems[4]
    assert "--encoding" in found.problems[5]
    assert "the record is a string" in found.problems[6]


def test_nesting_has_a_limit_and_digits_have_none(path):
    def nested(levels):
        return '{"text":' + "[" * (levels - 1) + '"a"' + "]" * (levels - 1) + "}\n"

    content = nested(MOST_NESTING) + nested(MOST_NESTING + 1) + nested(10**6)
    found = read(path, content + '{"text":[' + "1" * 9999 + "]}", Purpose.DIALOGUE)
    assert found.texts == [b"a", Status.BAD, Status.BAD, b"1" * 9999]
    assert "limit of 128 levels" in found.problems[3]


def test_chats(path):
    turns = [("system", "Be kind"), ("user", "Hi"), ("assistant", [{"type": "text", "text": "Yo"}])]
    chat = {"messages": [{"role": role, "content": said} for role, said in turns]}
    shared = {"messages": [{"from": "system", "value": "S"}, {"from": "human", "value": "Hi"}]}
    prompt = {"messages": chat["messages"][:1]}

    def texts(purpose, field, *records):
        return read(path, lines(*records), purpose, fields=(field,)).texts

    assert texts(Purpose.DIALOGUE, "messages", chat, shared) == [b"Hi\nYo", b"Hi"]
    assert texts(Purpose.DIALOGUE, "messages[].content", chat, prompt) == [b"Hi\nYo", b"Be kind"]
    assert texts(Purpose.WORDS, "messages[].value", shared, chat) == [b"S\nHi", Status.BAD]


def test_keys(path):
    content = lines(*({"text": v} for v in ("07", 7, -(10**30), 1.5, True, ["a"], None)))
    expected = [b"07", b"7", b"-1" + b"0" * 30, *[Status.BAD] * 3, Status.EMPTY]
    assert read(path, content, Purpose.KEYS).texts == expected


@given(TEXT, st.sampled_from(["", "\ud800"]), st.sampled_from(["old", "öld"]))
def test_an_edit_changes_one_field_in_its_own_style(folder, text, surrogate, old):
    form = '{ "n":1.50, "m":{"body" :%s,"x":"\\u00e9"}}\r\n'
    content = form % '"a"' + form % f'"{old}"' + form % '"b"'
    text = text.replace("\x7f", "") + surrogate
    edits = {1: text.encode("utf-8", "surrogatepass"), 2: b"dropped anyway"}
    found = read(
        folder / "a.jsonl", content, Purpose.EDIT, fields=("m.body",), edits=edits, drop={0, 2}
    )
    expected = form % json.dumps(text, ensure_ascii=old.isascii())
    assert found.output == expected.encode("utf-8", "backslashreplace")
