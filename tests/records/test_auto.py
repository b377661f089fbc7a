"""`--field auto`: one conversation is the same in every layout and format."""

import csv
import json
import random
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, reading
from support import nested as random_records
from support.corpora import read_jsonl, sentence

import maybeset as ms
from maybeset.records import in_memory
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.formats import nested

AUTO = ("auto",)


def turns(*pairs, keys=("role", "content")):
    return [dict(zip(keys, pair, strict=True)) for pair in pairs]


def layouts(instruction, given, answer):
    asked = f"{instruction}\n\n{given}"
    question, reply = turns(("user", asked), ("assistant", answer))
    alpaca = {"instruction": instruction, "input": given, "output": answer}
    return [
        {"messages": [question, reply]},
        {"conversations": turns(("human", asked), ("gpt", answer), keys=("from", "value"))},
        alpaca,
        {"instruction": asked, "input": "", "output": answer},
        {"prompt": asked, "completion": answer},
        {"prompt": [question], "completion": [reply]},
        {**alpaca, "text": f"### Task:\n{instruction}\n### Input:\n{given}\n### Reply:\n{answer}"},
        {"prompt": asked, "messages": [{**question, "id": "7"}, {**reply, "tool_calls": None}]},
        {"messages": [*turns(("system", ""), ("User", [{"type": "text", "text": asked}])), reply]},
    ]


def write(path, records):
    path.parent.mkdir(exist_ok=True)
    names = list(dict.fromkeys(key for record in records for key in record))
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            rows = [[record.get(name, "") for name in names] for record in records]
            cells = [[c if isinstance(c, str) else json.dumps(c) for c in row] for row in rows]
            csv.writer(file).writerows([list(map(str.title, names)), *cells])
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({n: [record.get(n) for record in records] for n in names}), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def values_of(path, records, purpose=Purpose.COMPARE):
    return reading.run(reading.source_of(write(path, records), purpose, fields=AUTO))


@pytest.mark.parametrize("purpose", [Purpose.COMPARE, Purpose.WORDS, Purpose.PARTS])
def test_a_conversation_is_the_same_in_each_layout_and_format(tmp_path, purpose):
    records = layouts('Say "é".', "One\ntwo", "Done.")
    plain = write(tmp_path / "plain.jsonl", records[:1])
    expected = reading.run(reading.source_of(plain, purpose, fields=("messages",)))
    for name in "in.jsonl", "in.json", "in.csv", "in.parquet":
        # In a table, a column such as `prompt` has one type.
        chosen = records if "json" in name else records[:5] + records[6:8]
        result = values_of(tmp_path / name, chosen, purpose)
        assert (result.values, result.texts) == (
            expected.values * len(chosen),
            expected.texts * len(chosen),
        ), name
    (piece,) = in_memory.pieces(records, ReadOptions(purpose, AUTO))
    assert list(piece.values) == expected.values * len(records)


def test_a_system_prompt_and_earlier_rounds_are_turns(tmp_path):
    said = [("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]
    records = [
        {"messages": turns(*said)},
        {"system": "s", "messages": turns(*said)},
        {"system": "s", "conversations": turns(*said[1:])},
        {"system": "s", "history": [["a", "b"]], "instruction": "c", "output": "d"},
    ]
    for name in "in.jsonl", "in.csv", "in.parquet":
        assert len(set(values_of(tmp_path / name, records).values)) == 1


def test_what_differs_stays_apart(tmp_path):
    task = {"instruction": "Rate it.", "output": "good"}
    calls = [[{"function": {"name": "f", "arguments": {"id": n}}}] for n in (1, 2)]
    records = [
        task,
        *({**task, key: "x"} for key in ("input", "system", "text")),
        {**task, "text": "A good film."},
        {**task, "history": [["a", "b"]]},
        {"instruction": "good", "output": "Rate it."},
        {"text": "Rate it.\ngood"},
        {"messages": turns(("user", "Rate it."), ("tool", "good"))},
        *({"messages": [{"role": "assistant", "tool_calls": call}]} for call in calls),
        *({"conversations": [{"speaker": "a", "says": word}]} for word in "xy"),
    ]
    assert len(set(values_of(tmp_path / "in.jsonl", records).values)) == len(records)


@pytest.mark.parametrize("mode", ["exact", "near"])
@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.parquet"])
def test_the_same_turns_about_another_image_or_with_another_verdict_stay(tmp_path, name, mode):
    rng = random.Random(0)
    task = {key: sentence(rng, 200) for key in ("system", "instruction", "output")}
    attached = [{}, {"image": "1.jpg"}, {"image": "2.jpg"}, {"rejected": "no"}, {"context": "a"}]
    attached += [{"label": True}, {"label": False}, {"tools": [{"name": "f"}]}]
    records = [task | more for more in attached]
    copies = [task | {"image": "2.jpg", "source": "b"}, task | {"context": ""}]
    path = write(tmp_path / name, records + copies)
    report = ms.dedup(path, tmp_path / "out", field="auto", mode=mode)
    assert (report["kept"], report["removed"]) == (len(records), len(copies))


def test_text_is_itself_and_nothing_is_empty(tmp_path):
    records = [{"text": "a"}, {"prompt": "p", "text": "a"}, {"text": ""}, {"messages": []}]
    records += [{"prompt": "", "completion": None}, {"messages": turns(("user", ""))}]
    assert values_of(tmp_path / "in.jsonl", records).values == [b"a"] * 2 + [Status.EMPTY] * 4
    page = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 1\r\n\r\na\r\n\r\n"
    assert reading.read(tmp_path / "in.wet", page, fields=AUTO).values == [b"a"]


@pytest.mark.parametrize("seed", range(2))
def test_native_code_agrees_with_the_rule_that_states_of_0_2_0_keep(seed):
    rng, taken = random.Random(seed), 0
    for _ in range(30):
        records = [random_records.mixed_record(rng) for _ in range(50)]
        lines = [random_records.spelled(rng, record).encode() for record in records]
        taken += random_records.compare_json(lines, random_records.auto_options(rng))
    assert taken > 750  # Of 1,500.


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.parquet"])
def test_usual_records_are_read_natively(tmp_path, monkeypatch, name):
    monkeypatch.delattr(nested.nested, "read_objects")
    assert not values_of(tmp_path / name, layouts("a", "b", "c")[2:5]).problems


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.parquet"])
def test_every_pair_of_question_and_answer_is_the_same_conversation(tmp_path, name):
    pairs = ["instruction response", "question response", "question answer", "query response"]
    pairs += ["query answer", "problem solution", "prompt response", "instruction output"]
    chat = turns(("user", "Why?"), ("assistant", "Because."))
    records = [dict(zip(pair.split(), ["Why?", "Because."], strict=True)) for pair in pairs]
    records += [{"conversation": chat}, {"messages": chat}, records[0] | {"context": ""}]
    values = values_of(tmp_path / name, records).values
    assert values == [values[-2]] * len(records) and values[0].startswith(b"\xfe[")


@pytest.mark.parametrize("mode", ["exact", "near"])
@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.parquet"])
def test_whatever_tells_two_questions_or_preferences_apart_counts(tmp_path, name, mode):
    choice = {"question": "Which is true?", "answer": "A"}
    preference = {"prompt": "Name a river.", "chosen": "The Wye.", "rejected": "Paris."}
    records = [
        *(choice | {key: text} for key, text in [("choices", "x"), ("choices", "y"), ("B", "z")]),
        *(choice | {key: "w" + key} for key in ("passage", "system_prompt", "solution", "query")),
        *({"instruction": "Sum up.", "context": text, "response": "No."} for text in "xy"),
        preference,
        *(preference | {key: "Other."} for key in preference),
        {"chosen": "The Wye.", "rejected": "Paris."},
        {"chosen": "Paris.", "rejected": "The Wye."},
    ]
    copies = [record | {"id": "7"} for record in records]
    report = ms.dedup(
        write(tmp_path / name, records + copies), tmp_path / "o", field="auto", mode=mode
    )
    assert (report["kept"], report["removed"]) == (len(records), len(copies))


def _showing(image):
    """The ways in which a record may refer to a picture, by the fields to compare."""
    asked = "What is this?"
    part = {"type": "image_url", "image_url": {"url": image}}
    chat = turns(("user", asked), ("assistant", "A cat."))
    with_part = turns(("user", [{"type": "text", "text": asked}, part]))
    return [
        ("auto", {"text": "a cat", "images": [image]}),
        ("auto", {"text": "a cat", "file_name": image}),
        ("auto", {"conversations": chat, "image": image}),
        ("auto", {"messages": [chat[0] | {"images": [image]}]}),
        ("auto", {"messages": with_part}),
        ("messages", {"messages": with_part}),
        (["text", "image"], {"text": "a cat", "image": image}),
    ]


@pytest.mark.parametrize(
    "options", [{}, {"normalize": "text"}, {"mode": "near"}, {"mode": "near", "ngram": 1}]
)
@pytest.mark.parametrize("way", range(7))
def test_a_reference_to_a_file_is_compared_exactly(tmp_path, way, options):
    url = "https://example.com/" + sentence(random.Random(0), 200).replace(" ", "/")
    images = ["train/aB3x.jpg", "train/Ab3X.jpg", f"{url}/1.jpg", f"{url}/2.jpg", "train/aB3x.jpg"]
    fields, records = zip(*(_showing(image)[way] for image in images), strict=True)
    for name in "in.jsonl", "in.parquet":
        path = write(tmp_path / name, records)
        report = ms.dedup(path, tmp_path / path.suffix[1:], field=fields[0], **options)
        assert (report["kept"], report["removed"]) == (4, 1)
    with ms.Deduper(field=fields[0], **options) as deduper:
        assert deduper.add_many(records).tolist() == [True] * 4 + [False]


def test_near_copies_about_the_same_image_still_go(tmp_path):
    text = sentence(random.Random(0), 100)
    records = [{"text": text + more, "image": "1.jpg"} for more in ("", " more")]
    path = write(tmp_path / "in.csv", records)
    for name, field in ("a", "auto"), ("b", ["text", "image"]):
        assert ms.dedup(path, tmp_path / name, field=field, mode="near")["removed"] == 1


@pytest.mark.parametrize("name", ["exact", "near", "text"])
def test_a_state_of_0_2_0_keeps_its_rule_and_knows_its_documents(tmp_path, name):
    with tarfile.open(Path(__file__).parent.parent / "golden/states/auto-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    options = {"near": {"mode": "near"}, "text": {"normalize": "text"}}.get(name, {})
    state = tmp_path / name
    report = ms.dedup(tmp_path / "in", tmp_path / "out", field="auto", state=state, **options)
    assert (report["records"], report["kept"]) == (6, 0)
    assert "--field auto" in report["old_rule"]


@pytest.fixture
def mix(tmp_path):
    """Five files in five layouts. Each has its own conversation, and one that they share."""
    rng = random.Random(0)
    shared, *own = (layouts(*(sentence(rng, 60) for _ in range(3))) for _ in range(6))
    for at, suffix in enumerate(["jsonl", "json", "csv", "parquet", "jsonl"]):
        write(tmp_path / f"mix/{at}.{suffix}", [shared[at], own[at][at]])
    return tmp_path / "mix", shared[2]


@pytest.mark.parametrize("mode", ["exact", "near"])
def test_a_mixed_folder_is_one_run_and_a_state_remembers_it(tmp_path, mix, mode):
    folder, shared = mix
    options = ["--field", "auto", "--mode", mode, "--state", tmp_path / "state"]
    cli.run("dedup", folder, "-o", tmp_path / "out", *options)
    assert (tmp_path / "out/0.jsonl").read_bytes() == (folder / "0.jsonl").read_bytes()
    assert read_jsonl(tmp_path / "out/4.jsonl") == read_jsonl(folder / "4.jsonl")[1:]
    assert len(pq.read_table(tmp_path / "out/3.parquet")) == 1
    edited = {**shared, "output": shared["output"] + " more"}
    later = write(tmp_path / "later.jsonl", [shared, edited])
    ms.dedup(later, tmp_path / "next", field="auto", mode=mode, state=tmp_path / "state")
    assert read_jsonl(tmp_path / "next/later.jsonl") == [edited] * (mode == "exact")


def test_decontamination_looks_into_every_layout(tmp_path, mix):
    folder, shared = mix
    benchmark = write(tmp_path / "test.jsonl", [{"question": shared["input"]}])
    report = ms.decontaminate(folder, tmp_path / "out", against=benchmark, field="auto")
    assert (report["records"], report["removed"]) == (10, 5)


@pytest.mark.parametrize("mode", ["exact", "near"])
def test_a_deduper_takes_dicts_and_tables(mode):
    records = layouts("a", "b", "c")
    table = pa.Table.from_pylist(records[1:2])
    with ms.Deduper(mode, field="auto") as deduper:
        assert np.flatnonzero(deduper.add_many(records)).tolist() == [0]
        for batch in table, table.to_pandas().to_dict("records"), pd.DataFrame(records[2:5]):
            assert not deduper.add_many(batch).any()
        with pytest.raises(ValueError, match='position 0: `field="auto"` needs text, messages'):
            deduper.add_many([{"body": "a"}])


def test_a_notebook_may_pass_records_or_a_column_of_chats():
    records = layouts("a", "b", "c")
    chats = [records[0]["messages"], records[1]["conversations"]]
    for table in records, chats, pd.Series(chats):
        assert set(ms.duplicates(table, "auto")["cluster_id"].to_pylist()) == {0}
    assert ms.duplicates(["a", "b", "a"], "auto")["cluster_id"].to_pylist() == [0, 1, 0]


def test_copies_are_chosen_and_counted_in_every_format(tmp_path, mix):
    ms.dedup(mix[0], tmp_path / "out", field="auto", keep="longest", count_field="copies")
    assert [record["copies"] for record in read_jsonl(tmp_path / "out/0.jsonl")] == [5, 1]
    with (tmp_path / "out/2.csv").open(newline="") as file:
        assert [row["copies"] for row in csv.DictReader(file)] == ["1"]


@pytest.mark.parametrize("name", ["in.jsonl", "in.json", "in.csv", "in.parquet"])
def test_messages_say_what_would_work(tmp_path, name):
    def error(record, **options):
        with pytest.raises(ms.InputError) as caught:
            ms.dedup(write(tmp_path / name, [record]), tmp_path / "out", **options)
        return str(caught.value)

    alpaca, other = {"instruction": "a", "output": "b"}, {"instruction": "a", "reply": "b"}
    assert "--field auto would" in error(alpaca)
    assert "--field auto" not in error(other) + error(alpaca, mode="paragraph")
    assert "--field auto needs text, messages" in (message := error(other, field="auto"))
    assert "'reply'" in message.lower()
    assert "not as a list of turns" in error({"messages": "[{'role': 'user'}]"}, field="auto")


def test_modes_that_edit_refuse_it(tmp_path, mix):
    with pytest.raises(ValueError, match="edits one string, and --field auto may choose a chat"):
        ms.dedup(mix[0], tmp_path / "out", field="auto", mode="paragraph")


def test_beside_other_fields_it_is_a_name(tmp_path):
    result = reading.read(tmp_path / "in.csv", "auto,text\na,b\n", fields=("auto", "text"))
    assert result.texts == [b"a\nb"]
