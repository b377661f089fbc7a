"""No shape of a benchmark or of a corpus lets an item pass `decontaminate` unchecked."""

import csv
import io
import json
import random
import re
from itertools import permutations
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.corpora import read_jsonl, sentence, write_jsonl

import maybeset as ms
from maybeset.corpus.steps.benchmarks import Item, Items, benchmark_reading
from maybeset.records.any_table import AnyTable
from maybeset.records.inputs import discover

CASES = Path(__file__).parents[2] / "cases/benchmarks"
QUESTION = "In which hills does the river Lenn rise before flowing south?"


def cleaned(tmp_path, corpus, against, **options):
    return ms.decontaminate(corpus, tmp_path / "out", against=against, **options)


def items_of(tmp_path, content, name="bench.json", chosen=()):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return Items.read(discover([tmp_path / name], benchmark_reading(chosen)), chosen, 1)


@pytest.mark.parametrize(
    ("corpus", "against", "removed", "items"),
    [
        ("leaks.jsonl", "nested.json", 3, 3),
        ("leaks.jsonl", "by_column.json", 3, 3),
        ("leaks.jsonl", "turns.jsonl", 3, 3),
        ("leaks.jsonl", "canary.json", 3, 3),
        ("leaks.jsonl", "two_questions.csv", 2, 2),
        ("solution_corpus.jsonl", "solution.jsonl", 1, 1),
        ("escaped_corpus.jsonl", "escaped.jsonl", 2, 1),
        ("beside_messages_corpus.jsonl", "quoted_twice.jsonl", 1, 1),
        ("canary_corpus.jsonl", "canary.json", 1, 3),
        ("stock_phrase_corpus.jsonl", "stock_phrase.jsonl", 0, 1),
    ],
)
@pytest.mark.parametrize("field", [(), "auto"])
def test_cases(tmp_path, corpus, against, removed, items, field):
    report = cleaned(tmp_path, CASES / corpus, CASES / against, field=field)
    assert (report["removed"], report["benchmarks"][0]["items"]) == (removed, items)


def test_a_name_within_a_short_thai_question_removes_nothing():
    [page], [item] = read_jsonl(CASES / "thai_corpus.jsonl"), read_jsonl(CASES / "thai.jsonl")
    texts = [page["text"], f"{item['question']} {item['answer']}"]
    assert ms.contaminated(texts, [item])["is_contaminated"].to_pylist() == [False, True]


def test_a_part_of_a_short_question_needs_its_answer():
    item = {"question": "Tell me how to split a long list of names into pages of equal size"}
    part = "You can split a long list of names into pages of equal size"
    texts = [part, f"{part}: slice it", item["question"]]
    marks = ms.contaminated(texts, [item | {"answer": "slice it"}])
    assert marks["is_contaminated"].to_pylist() == [False, True, True]


def test_each_question_takes_its_own_answer_and_the_passage(tmp_path):
    questions = [
        {"id": "a", "question": "Who rows?", "answers": [{"text": "Ann", "answer_start": 0}]},
        {"id": "b", "question": "Where to?", "choices": ["north", "south"], "answer": "B"},
    ]
    items = items_of(
        tmp_path, {"data": [{"paragraphs": [{"context": "Ann rows.", "qas": questions}]}]}
    )
    assert list(items) == [
        Item("Who rows?", "Ann", [], "Ann rows."),
        Item("Where to?", "south", ["north", "south"], "Ann rows."),
    ]
    assert items.name(1) | {"file": ""} == {
        "file": "",
        "row": 1,
        "id": "b",
        "path": "paragraphs[0].qas[1].question",
    }
    assert items.benchmarks[0].question_paths == ["paragraphs[].qas[].question"]
    turns = {"turns": ["Name a red fruit", "Name a green one"], "reference": ["cherry", "lime"]}
    assert [item.answer for item in items_of(tmp_path, [turns])] == ["cherry", "lime"]
    rows = "Which bird swims best,owl,penguin,B\nWhich bird sees best,owl,hen,A\n"
    assert [item.answer for item in items_of(tmp_path, rows, "b.csv")] == ["penguin", "owl"]


@pytest.mark.parametrize(
    ("record", "question", "answer"),
    [
        ({"question": "Do owls swim?", "answer": False}, "Do owls swim?", "no"),
        (
            {"premise": "The ice had melted", "question": "cause", "label": 1},
            "The ice had melted",
            "1",
        ),
        (
            {"input": "[1, 2, 3]", "output": "3", "code": "f = lambda x: max(x)"},
            "f = lambda x: max(x)",
            "3",
        ),
        (
            {"task": "x", "history": [{"user": "Name a fruit", "bot": "A fig"}]},
            "Name a fruit",
            "A fig",
        ),
        ({"input": "Pick a fruit", "target_scores": {"oak": 0, "fig": 1}}, "Pick a fruit", "fig"),
    ],
)
def test_names_are_read_with_the_fields_beside_them(tmp_path, record, question, answer):
    assert [item[:2] for item in items_of(tmp_path, [record] * 2)] == [(question, answer)] * 2


def test_flat_records_give_the_same_items_as_decoded_ones(tmp_path):
    rows = [
        {
            "id": n,
            "question": f"Why {n}?",
            "choices": ["x", "y"],
            "answer": 1,
            "note": "so",
            "type": "t",
        }
        for n in range(3)
    ]
    rows[1]["choices"] = json.dumps(["x", "y"])
    flat = items_of(tmp_path, rows)
    decoded = Items([("", AnyTable(rows, benchmark_reading(())).trees())], ())
    assert [flat.name(n)["row"] for n in range(3)] == [1, 2, 3]
    assert flat.records[0] != decoded.records[0]
    assert [flat.fields(n) for n in range(3)] == [decoded.fields(n) for n in range(3)]


def test_a_passage_that_many_questions_share_is_no_template():
    passage = " ".join(made_up(random.Random(0), 60))
    questions = [{"question": f"What of word{n}?"} for n in range(30)]
    marks = ms.contaminated([passage], [{"passage": passage, "qas": questions}])
    assert marks["is_contaminated"].to_pylist() == [True]


def test_against_field_applies_to_the_benchmarks_that_have_it(tmp_path):
    both = [CASES / "nested.json", CASES / "solution.jsonl"]
    report = cleaned(tmp_path, CASES / "leaks.jsonl", both, against_field="question")
    assert [(b["question_paths"], b["answer_paths"]) for b in report["benchmarks"]] == [
        (["paragraphs[].qas[].question"], []),
        (["text"], ["code"]),
    ]
    with pytest.raises(ms.InputError, match="no record has the field 'query'"):
        cleaned(tmp_path, CASES / "leaks.jsonl", both, against_field="query")


@pytest.mark.parametrize("table", [list, pd.DataFrame, pa.Table.from_pylist])
def test_a_list_of_tables_is_several_benchmarks(table):
    texts = [row["text"] for row in read_jsonl(CASES / "leaks.jsonl")]
    rows = [{"question": q} for q in read_jsonl(CASES / "turns.jsonl")[0]["turns"]]
    marks = ms.contaminated(texts, [table(rows[:2]), table(rows[2:])])
    assert marks["benchmark"].to_pylist() == ["benchmark 1", "benchmark 1", "benchmark 2"]
    assert marks["item"].to_pylist() == [0, 1, 0]


def test_json_lines_from_a_pipe(tmp_path):
    benchmark = json.dumps(read_jsonl(CASES / "escaped.jsonl")[0]).encode() + b"\n"
    corpus = CASES / "escaped_corpus.jsonl"
    assert not cli.run("decontaminate", corpus, "--against", "-", stdin=benchmark).stdout
    against = CASES / "escaped.jsonl"
    assert not cli.run("decontaminate", "--against", against, stdin=corpus.read_bytes()).stdout


@pytest.mark.parametrize(
    "spell",
    [
        ascii,
        lambda text: repr(text.encode()),
        lambda text: json.dumps(json.dumps(json.dumps(text))),
    ],
)
def test_evidence_quotes_escapes_as_they_are_written(tmp_path, spell):
    question = "Où était le phare 𠀋 où nous dînions\nchaque été après la fête du village"
    corpus = write_jsonl(tmp_path / "in.jsonl", [f"{spell('é ' * 9 + question)} fin"])
    (tmp_path / "b.txt").write_text(question.replace("\n", " "))
    assert cleaned(tmp_path, corpus, tmp_path / "b.txt")["removed"] == 1
    [removal] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert removal["match"] == spell(question).lstrip("b").strip("\\'\"")


def _dictionary(texts, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array([0, 1], pa.int8()), texts, ordered=ordered)


COLUMNS = {
    "dictionary": _dictionary,
    "ordered": lambda texts: _dictionary(texts, ordered=True),
    "list_view": lambda texts: pa.array([[t] for t in texts], pa.list_view(pa.string())),
    "large_list_view": lambda texts: pa.array(
        [[t] for t in texts], pa.large_list_view(pa.string())
    ),
    "list": lambda texts: pa.ListArray.from_arrays([0, 1, 2], _dictionary(texts)),
    "fixed": lambda texts: pa.FixedSizeListArray.from_arrays(_dictionary(texts), 1),
    "struct": lambda texts: pa.StructArray.from_arrays([_dictionary(texts)], ["a"]),
    "map": lambda texts: pa.MapArray.from_arrays([0, 1, 2], ["k", "k"], _dictionary(texts)),
    "view": lambda texts: pa.array(texts, pa.string_view()),
}


@pytest.mark.parametrize("field", [(), "text"])
@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_no_column_keeps_a_byte_of_removed_text(tmp_path, kind, suffix, field):
    texts = [QUESTION, "a clean page about gardens"]
    table, path = pa.table({"text": texts, "copy": COLUMNS[kind](texts)}), tmp_path / f"in.{suffix}"
    if suffix == "parquet":
        pq.write_table(table, path, compression="none")
        table = pq.read_table(path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write(table)
    cleaned(tmp_path, path, CASES / "nested.json", field=field)
    output = tmp_path / "out" / path.name
    assert b"river Lenn" not in output.read_bytes()
    kept = pq.read_table(output) if suffix == "parquet" else pa.ipc.open_file(output).read_all()
    assert (kept.schema, kept.to_pylist()) == (table.schema, table.to_pylist()[1:])


def test_whole_files_are_checked_or_left_out(tmp_path):
    files = {
        "clean.txt": b"a stray \0 byte",
        "leak.txt": b"a stray \0 byte. " + QUESTION.encode(),
        "wide.txt": QUESTION.encode("utf-16-le"),
        "paper.pdf": b"%PDF-1.4 " + QUESTION.encode(),
    }
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    report = cleaned(tmp_path, tmp_path / "in", CASES / "nested.json", whole_files=True)
    assert [report[count] for count in ("kept", "removed", "binary", "skipped")] == [1, 1, 2, 2]
    assert {p.name: p.read_bytes() for p in (tmp_path / "out").iterdir()} == {
        "clean.txt": files["clean.txt"]
    }


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("options", [{}, {"records": "data"}, {"field": "text"}])
def test_the_other_members_of_a_holder_are_checked(tmp_path, options, indent):
    holder = {
        "description": QUESTION,
        "data": [{"text": QUESTION}, {"text": "clean"}],
        "license": "free for everyone",
    }
    (tmp_path / "in.json").write_text(json.dumps(holder, indent=indent))
    assert cleaned(tmp_path, tmp_path / "in.json", CASES / "nested.json", **options)["removed"] == 2
    kept = holder | {"description": None, "data": holder["data"][1:]}
    assert (tmp_path / "out/in.json").read_text() == json.dumps(kept, indent=indent)


def made_up(rng, count, letters="bcdfghjklmnpqrstvwz"):
    return ["".join(rng.choices(letters, k=6)) for _ in range(count)]


def random_question(rng):
    """Returns a question and its answer. One in ten is too short to be found."""
    if rng.random() < 0.1:
        return " ".join(made_up(rng, 3)), "no"
    words = made_up(rng, rng.randint(9, 20), rng.choice(["bcdfghjklmnp", "бвгджзклмн", "éèàñøßk"]))
    return "".join(word + rng.choice(" \n\t   ") for word in words) + "?", made_up(rng, 1)[0]


def random_group(rng, pairs, depth=0):
    """Returns an object that holds the questions in some nesting."""
    name = rng.choice(["question", "Question", "problem", "prompt", "input", "query"])
    asked = [question for question, _ in pairs]
    if len(pairs) == 1 and rng.random() < 0.7:
        return {name: asked[0], "answer": pairs[0][1]}
    match rng.randrange(6 if depth > 2 else 11):
        case 0:
            return {rng.choice(["questions", "turns", "prompts"]): asked}
        case 1:
            return {f"question_{n}": question for n, question in enumerate(asked)}
        case 2:
            said = [(("user", question), ("assistant", answer)) for question, answer in pairs]
            return {"messages": [{"role": r, "content": c} for both in said for r, c in both]}
        case 3:
            return {"question": {str(n): question for n, question in enumerate(asked)}}
        case 4:
            return {"question": asked, "answer": [answer for _, answer in pairs]}
        case 5:
            return dict(pairs) if min(map(len, asked)) > 50 else {"questions": asked}
    cut = rng.randint(1, len(pairs))
    groups = [random_group(rng, own, depth + 1) for own in (pairs[:cut], pairs[cut:]) if own]
    inner = rng.choice([groups, {f"k{rng.getrandbits(40)}": group for group in groups}])
    beside = rng.choice(
        [{}, {"title": "A short note here"}, {"context": " ".join(made_up(rng, 12))}]
    )
    key = rng.choice(["data", "paragraphs", "qas", "things", "examples"])
    return beside | {key: json.dumps(inner) if rng.random() < 0.2 else inner}


def random_document(rng, text):
    for _ in range(rng.randrange(4)):
        text = rng.choice(
            [
                [text, "more"],
                {"body": text},
                [{"role": "tool", "content": text}],
                json.dumps(text, ensure_ascii=rng.random() < 0.7),
                {text: 1} if isinstance(text, str) else text,
            ]
        )
    return {"text": "a clean page", rng.choice(["text", "meta", "problem"]): text}


def write_randomly(rng, folder, records):
    """Writes the records in some format, and returns the path."""
    folder.mkdir()
    kind = rng.choice(["jsonl", "part", "json", "holder", "csv", "parquet", "arrow"])
    path = folder / {"part": "part-00000", "holder": "a.json"}.get(kind, f"a.{kind}")
    options = {"ensure_ascii": rng.random() < 0.5}
    if kind in ("jsonl", "part"):
        path.write_text("".join(json.dumps(record, **options) + "\n" for record in records))
    elif kind in ("json", "holder"):
        document = records if kind == "json" else {"version": 1, "data": records}
        path.write_text(json.dumps(document, indent=rng.choice([None, 1]), **options))
    else:
        cells = [{"id": f"r{n}", "text": json.dumps(r, **options)} for n, r in enumerate(records)]
        table = pa.Table.from_pylist(cells)
        table = table.set_column(1, "text", table["text"].dictionary_encode())
        if kind == "csv":
            (writer := csv.DictWriter(text := io.StringIO(), ["id", "text"])).writeheader()
            writer.writerows(cells)
            path.write_text(text.getvalue())
        elif kind == "parquet":
            pq.write_table(table, path, compression="none")
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write(table)
    return path


@pytest.mark.parametrize("seed", range(80))
def test_every_planted_question_is_removed_or_counted(tmp_path, seed):
    rng = random.Random(seed)
    groups = [
        [random_question(rng) for _ in range(rng.randint(1, 5))] for _ in range(rng.randint(1, 4))
    ]
    groups[0].append((QUESTION, "far"))
    questions = [question for group in groups for question, _ in group]
    records = [random_group(rng, own) for own in groups]
    benchmark = write_randomly(rng, tmp_path / "b", records)
    # Each page has a mark, so that no spelling of it can hide in the output.
    pages = [f"mark{n}x {question}" for n, question in enumerate(questions)] + ["markcleanx"]
    corpus = write_randomly(rng, tmp_path / "c", [random_document(rng, page) for page in pages])
    report = cleaned(tmp_path, corpus, benchmark, field=rng.choice([(), "auto"]))
    [counts], output = report["benchmarks"], (tmp_path / "out" / corpus.name).read_bytes()
    short = [n for n, question in enumerate(questions) if len(question.split()) < 8]
    assert [n for n in range(len(questions)) if b"mark%dx" % n in output and n not in short] == []
    assert b"markcleanx" in output
    # A short question is looked for if it has a passage or a title beside it.
    assert (counts["items"], counts["leaked"]) == (len(questions), len(questions) - len(short))
    assert counts["too_short"] == len(short) or re.search("context|title", str(records))


@pytest.mark.parametrize("keys", list(permutations(["title", "body", "explanation"])))
def test_a_question_without_a_telling_name_is_found_in_any_position(tmp_path, keys):
    texts = {
        "title": "Rivers of the north",
        "body": QUESTION,
        "explanation": "Pupils often name the plain here, since maps begin where boats can go, "
        "but the source lies much further up, among springs that dry out in summer.",
    }
    items = [{key: sentence(random.Random(key), 9) for key in keys}, {k: texts[k] for k in keys}]
    (against := tmp_path / "eval.jsonl").write_text("\n".join(map(json.dumps, items)))
    write_jsonl(corpus := tmp_path / "corpus.jsonl", [QUESTION, texts["title"]])
    report = cleaned(tmp_path, corpus, against, rephrased=True)
    (counts,) = report["benchmarks"]
    assert (counts["items"], counts["leaked"], report["removed"]) == (2, 1, 1)


def test_an_unnamed_instruction_of_many_items_is_no_question(tmp_path):
    guide = "Read the text with care and then choose the best of all the answers below."
    items = [{"body": sentence(random.Random(n), 15), "guide": guide} for n in range(11)]
    (against := tmp_path / "eval.jsonl").write_text("\n".join(map(json.dumps, items)))
    write_jsonl(corpus := tmp_path / "corpus.jsonl", [items[3]["body"], guide])
    (counts,) = cleaned(tmp_path, corpus, against)["benchmarks"]
    assert (counts["items"], counts["leaked"], counts["hits"]) == (11, 1, 1)
