"""Whether a file of one JSON object is a record or holds records, in every command."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from support import cli
from support.reading import read

import maybeset as ms
from maybeset.records.contract import Purpose, Status

GOLDEN = Path(__file__).parent.parent / "golden/states"
TURNS = [{"text": "Hello!"}, {"text": "Hello!"}, {"text": "Bye"}]
CHAT = {"id": 7, "dialog": TURNS}


def saved(path, document, indent=None):
    path.write_text(json.dumps(document, indent=indent) + "\n")
    return path


@pytest.mark.parametrize("lines", [1, 2])
@pytest.mark.parametrize(
    ("name", "key"), [("a.jsonl", "data"), ("a.ndjson", "spans"), ("a.json", "spans"), ("a", "b")]
)
def test_a_long_list_before_the_field_is_part_of_the_record(tmp_path, name, key, lines):
    line = json.dumps({key: [{"text": "x" * 100}] * 45_000, "text": "own"}) + "\n"
    found = read(tmp_path / name, line * lines, fields=("text",))
    assert (found.texts, found.output) == ([b"own"] * lines, line.encode() * lines)


@pytest.mark.parametrize("key", ["dialog", "data"])
@pytest.mark.parametrize(("name", "format"), [("a.jsonl", None), ("a.json", "jsonl")])
def test_json_lines_never_hold_records(tmp_path, name, format, key):
    line = json.dumps({"id": 7, key: TURNS})
    assert read(tmp_path / name, line, format=format).texts == [Status.BAD]
    found = read(tmp_path / name, line, format=format, fields=(f"{key}[].text",))
    assert found.texts == [b"Hello!\nHello!\nBye"]
    assert len(read(tmp_path / name, line, format=format, checks_all=True).texts) == 1


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("checks_all", [False, True])
@pytest.mark.parametrize(
    "document",
    [
        CHAT,
        {"id": 7, "items": TURNS},
        {"text": "own", "data": TURNS},
        {"train": TURNS, "held_out": TURNS},
        {"data": TURNS * 30_000, "text": "own"},
    ],
)
def test_doubt_is_an_error_with_both_ways_out(tmp_path, document, checks_all, indent):
    content = json.dumps(document, indent=indent)
    with pytest.raises(ms.InputError, match=r"a\.json may hold .*--records \w+ .*--format jsonl"):
        read(tmp_path / "a.json", content, checks_all=checks_all)


def test_prose_beside_the_records_is_not_left_unchecked(tmp_path):
    content = json.dumps({"data": TURNS, "note": "one two three four five six seven eight"})
    assert len(read(tmp_path / "a.json", content).texts) == 3
    with pytest.raises(ms.InputError, match="as it has 'note' too"):
        read(tmp_path / "a.json", content, checks_all=True)


def test_both_ways_out_work_for_one_chat_a_file(tmp_path):
    (chats := tmp_path / "chats").mkdir()
    for number in range(40):
        saved(chats / f"{number:02}.json", {"id": number, "dialog": TURNS[: 2 + number % 2]})
    message = cli.error_of("dedup", chats, "-o", tmp_path / "out")
    assert "--records dialog" in message
    assert (
        "--format jsonl to read the object as one record, with --field 'dialog[].text'" in message
    )
    whole = ms.dedup(chats, tmp_path / "whole", format="jsonl", field="dialog[].text")
    assert (whole["records"], whole["kept"]) == (40, 2)
    assert ms.dedup(chats, tmp_path / "turns", records="dialog")["kept"] == 2
    assert json.loads((tmp_path / "turns/01.json").read_text()) == {"id": 1, "dialog": TURNS[2:]}


@pytest.mark.parametrize("checks_all", [False, True])
@pytest.mark.parametrize("rows", [3, 60_000])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "labels", "lists"])
def test_a_table_that_is_not_stored_by_record_is_refused(tmp_path, orient, rows, checks_all):
    table = pd.DataFrame({"text": ["twenty letters or so"] * rows})
    if orient == "labels":
        content = table.rename(index="row {}".format).to_json()
    elif orient == "lists":
        content = json.dumps(table.to_dict("list"))
    else:
        content = table.to_json(orient=orient)
    with pytest.raises(ms.InputError, match='orient="records"'):
        read(tmp_path / "a.json", content, checks_all=checks_all)


@pytest.mark.parametrize("key", ["data", "Rows", "validation", "train_examples"])
def test_a_usual_key_says_where_the_records_are(tmp_path, key):
    content = json.dumps({"authors": [{"name": "a"}], "tasks": ["b"], key: TURNS})
    found = read(tmp_path / "a.json", content, drop={1})
    assert json.loads(found.output) == json.loads(content) | {key: TURNS[::2]}


def test_records_names_one_list_at_any_depth(tmp_path):
    document = {"data": TURNS, "réponse": {"empty": {}, "docs": TURNS}}
    path = saved(tmp_path / "a.json", document, indent=1)
    ms.dedup(path, tmp_path / "out", records="réponse.docs")
    document["réponse"]["docs"] = TURNS[::2]
    assert json.loads((tmp_path / "out/a.json").read_text()) == document
    with pytest.raises(ms.InputError, match=r"no list under 'docs'.* it has 'data', 'réponse'"):
        ms.dedup(path, tmp_path / "other", records="docs")
    with pytest.raises(ValueError, match="no input is read as one"):
        ms.dedup(path, tmp_path / "other", records="data", format="jsonl")


def test_every_command_takes_records(tmp_path):
    path, stored = saved(tmp_path / "a.json", CHAT), tmp_path / "f.mset"
    option = "--records", "dialog"
    assert "--records dialog" in cli.error_of("build", path, "-o", stored)
    cli.run("build", path, "-o", stored, "--capacity", "100", *option)
    cli.run("add", stored, path, *option)
    assert cli.run("check", stored, "-i", path, "--count", *option).stdout.strip() == b"3"
    assert b"Hello!" in cli.run("top", path, *option).stdout
    question = "Which river flows through the middle of the old town of Hereford in England?"
    benchmark = saved(tmp_path / "test.jsonl", {"any_key": [{"question": question}]})
    saved(path, {"id": 7, "dialog": [*TURNS, {"text": question}]})
    cli.run("decontaminate", path, "-o", tmp_path / "out", "--against", benchmark, *option)
    assert json.loads((tmp_path / "out/a.json").read_text()) == CHAT


def test_a_benchmark_holds_items_under_any_key(tmp_path):
    assert len(read(tmp_path / "a.jsonl", json.dumps(CHAT), Purpose.FIELDS).texts) == 3


def test_a_state_refuses_another_list_of_a_file_that_it_knows(tmp_path):
    path = saved(tmp_path / "a.json", {"a": TURNS, "b": TURNS[::-1]})
    ms.dedup(path, tmp_path / "1", records="a", state=tmp_path / "state")
    with pytest.raises(ms.IncompatibleError, match="as the list 'a' of"):
        ms.dedup(path, tmp_path / "2", records="b", state=tmp_path / "state")


def test_a_state_of_0_2_0_finds_its_documents_in_the_files_that_it_read(tmp_path):
    with tarfile.open(GOLDEN / "json-holders-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    state = shutil.copytree(tmp_path / "state", tmp_path / "other")
    report = ms.dedup(tmp_path / "in", tmp_path / "out", state=state)
    assert (report["records"], report["kept"]) == (9, 0)
    chats = tmp_path / "in/0.json", tmp_path / "in/1.json"
    assert (
        ms.dedup(chats, tmp_path / "named", state=tmp_path / "state", records="dialog")["kept"] == 0
    )
    with pytest.raises(ms.InputError, match="--records dialog"):
        ms.dedup(saved(tmp_path / "new.json", CHAT), tmp_path / "next", state=state)
