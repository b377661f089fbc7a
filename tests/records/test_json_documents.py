"""JSON files that are one document: arrays, objects that hold the records, and single objects."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli
from support.reading import read, run, source_of

import maybeset as ms
from maybeset.errors import InputError
from maybeset.records.contract import Purpose, Status
from maybeset.records.formats.text import chunks

TEXTS = st.text('ab"\\,[]{}\né😀', min_size=1, max_size=8)
RECORDS = [{"text": "cat"}, {"text": "dog"}, {"text": "cat"}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.json"


@settings(max_examples=150)
@given(
    st.lists(TEXTS, min_size=1, max_size=6),
    st.sets(st.integers(0, 5)),
    st.sampled_from([None, 0, 2]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([7, 1 << 20]),
)
def test_whichever_records_go(folder, texts, drop, indent, held, encoding, block_bytes):
    def document(texts):
        records = [{"text": text, "more": [{"n": 1}]} for text in texts]
        whole = {"canary": "]", "examples": records, "tags": ["a"]} if held else records
        return json.dumps(whole, indent=indent, ensure_ascii=False) + "\n"

    content = document(texts).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "BLOCK_BYTES", block_bytes)
        found = read(folder / "a.json", content, drop=drop, encoding=encoding)
    assert (found.texts, found.input_bytes) == ([text.encode() for text in texts], len(content))
    if kept := [text for at, text in enumerate(texts) if at not in drop]:
        assert found.output == document(kept).encode(encoding)
    else:
        assert json.loads(found.output.decode(encoding)) == json.loads(document([]))
        assert read(folder / "a.json", found.output, encoding=encoding).texts == []


def test_odd_spacing_and_edits_keep_their_bytes(path):
    content = '[{"text":"a"}\r\n,{"text" : "b", "n": 1.50}\r\n,{"text":"c"}\r\n]'
    found = read(path, content, Purpose.EDIT, drop={0}, edits={1: b"new\n"})
    assert found.output == b'[{"text" : "new\\n", "n": 1.50}\r\n,{"text":"c"}\r\n]'


def test_a_long_line_is_streamed_and_never_split(tmp_path):
    records = [{"text": f"{number} " + "x" * 1000} for number in range(9000)]
    (path := tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), 1))
    found = run(source_of(path), drop=range(5000))
    assert found.blocks > 2
    assert gzip.decompress(found.output).decode() == json.dumps(records[5000:])
    (path := tmp_path / "b.json").write_text(json.dumps(records[:50], indent=1))
    assert len(source_of(path).split(1000)) == 1


def test_every_array_of_a_benchmark_holds_items(path):
    content = json.dumps({"tags": ["x"], "train": [{"q": "a"}], "test": [{"q": "b"}, {"q": "c"}]})
    found = read(path, content, Purpose.FIELDS, drop={0, 1})
    assert found.texts == [b"q\xfea", b"q\xfeb", b"q\xfec"]
    assert json.loads(found.output) == {"tags": ["x"], "train": [], "test": [{"q": "c"}]}
    assert read(path, '{"questions": ["a", "b"]}', Purpose.FIELDS).texts == [
        b"\xfea",
        b"\xfeb",
    ]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "item",
    [
        {"question": "why", "examples": [{"text": "a"}, {"text": "b"}]},
        {"messages": [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]},
        {"stem": "one two three four five six seven eight", "ways": [{"a": "b"}, {"a": "c"}]},
    ],
)
def test_an_item_with_a_list_is_one_item(path, item, indent):
    assert len(read(path, json.dumps(item, indent=indent), Purpose.FIELDS).texts) == 1


def test_objects_over_several_lines(path):
    first, second = (json.dumps(record, indent=2) + "\n" for record in RECORDS[:2])
    assert read(path, first).texts == [b"cat"]
    assert read(path, first).output == first.encode()
    assert read(path, first, drop={0}).output is None
    assert read(path, first + second, drop={0}).output == second.encode()


def test_lines_stay_lines(path):
    assert read(path, '[{"a": "x"}]\n', fields=("[].a",)).texts == [b"x"]
    assert read(path, '{"text": [\n{"text": "a"}\n{"text": "b"}\n').texts[1:] == [b"a", b"b"]
    assert read(path, '[1,\n{"text": "a"}\n{"text": "b"}\n').texts[1:] == [b"a", b"b"]
    assert read(path, '{"data": [{"text": "a"}]}\n' * 2).texts == [Status.BAD] * 2


def test_a_malformed_record_is_passed_over(path):
    found = read(path, '[\n{"text": "a"},\n{"text":\n nul},\n7,\n{"text": "b"}\n]', drop={1, 2})
    assert found.texts == [b"a", Status.BAD, Status.BAD, b"b"]
    assert found.problems[3].startswith("record 2: not valid JSON")
    assert found.output == b'[\n{"text": "a"},\n{"text": "b"}\n]'


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        ("", "line 3, after record 1: .*expected ',' or ']', and found the end of the file"),
        (',{"text": "b', "line 3, after record 1: the JSON value that begins here does not end"),
        (",]", 'expected a value, and found "]"'),
        ('{"text": "b"}]', "expected ',' or ']'"),
        ("]\n[]", "line 4.*more follows the end"),
    ],
)
def test_a_broken_document_is_an_error(path, end, cause):
    with pytest.raises(InputError, match=cause):
        read(path, '[\n{"text": "a"}\n' + end)


def test_commands(path, tmp_path):
    path.write_text(content := json.dumps(RECORDS, indent=2) + "\n")
    expected = (json.dumps(RECORDS[:2], indent=2) + "\n").encode()
    assert ms.dedup(path, tmp_path / "out")["removed"] == 1
    assert (tmp_path / "out/a.json").read_bytes() == expected
    assert cli.run("dedup", "--field", "text", stdin=content.encode()).stdout == expected
    assert "give -o" in cli.error_of("dedup", path, tmp_path / "out/a.json")
    cli.run("build", "-o", tmp_path / "f.mset", stdin=b"dog\n")
    piped = "check", tmp_path / "f.mset", "--format", "json"
    assert json.loads(cli.run(*piped, stdin=content.encode()).stdout) == RECORDS[1:2]
