import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.corpora import read_jsonl, scored, write_jsonl, write_records

import maybeset as ms

TABLES = {
    "dicts": list,
    "columns": lambda rows: pa.Table.from_pylist(rows).to_pydict(),
    "arrow": pa.Table.from_pylist,
    "structs": pa.array,
    "pandas": lambda rows: pd.DataFrame(rows, index=range(len(rows), 0, -1)),
    "mixed pandas": lambda rows: pd.DataFrame(rows).assign(odd=[1, *"a" * (len(rows) - 1)]),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "datasets": lambda rows: datasets.Dataset.from_list(rows[::-1]).select(range(len(rows))[::-1]),
}
COLUMNS = {
    "list": list,
    "generator": iter,
    "arrow": pa.array,
    "pandas": pd.Series,
    "polars": pl.Series,
    "datasets": lambda items: datasets.Dataset.from_dict({"a": items})["a"],
}
QUESTION = "A train leaves the old station at noon and travels north for three hours. How far?"


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    source = write_records(folder / "in", scored(2, 300), 1)
    ms.dedup(source, folder / "out", mode="near", keep="max:score", annotate=True)
    return pa.Table.from_pylist(read_jsonl(folder / "out/00.jsonl"))


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_marked_as_its_file_would_be(annotated, kind):
    marks = ms.duplicates(TABLES[kind](scored(2, 300)), field="text", mode="near", keep="max:score")
    shared = ["is_duplicate", "cluster_id", "cluster_size"]
    assert marks.select(shared) == annotated.select(shared)
    for row in marks.to_pylist():
        assert row["duplicate_of"] == (row["cluster_id"] if row["is_duplicate"] else None)
        assert row["similarity"] >= 0.8 if row["is_duplicate"] else row["similarity"] is None


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns_of_texts_and_of_chats(kind):
    assert ms.duplicates(COLUMNS[kind](["a", None, "b", "a", None])).to_pydict() == {
        "is_duplicate": [False, False, False, True, False],
        "duplicate_of": [None, None, None, 0, None],
        "similarity": [None, None, None, 1, None],
        "cluster_id": [0, 1, 2, 0, 4],
        "cluster_size": [2, 1, 1, 2, 1],
    }
    answers = "Ninety miles.", "Two miles.", "ninety miles"
    chats = [
        [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": answer}]
        for answer in answers
    ]
    marks = ms.duplicates(COLUMNS[kind](chats), mode="near")
    assert marks["duplicate_of"].to_pylist() == [None, None, 0]
    leaks = ms.contaminated(COLUMNS[kind](chats), against=COLUMNS[kind]([QUESTION]))
    assert leaks["is_contaminated"].to_pylist() == [True] * 3


def test_the_longest_of_a_column_stays():
    text = " ".join(f"word{n}" for n in range(100))
    marks = ms.duplicates(np.array([text, text + " more", text]), mode="near", keep="longest")
    assert marks["duplicate_of"].to_pylist() == [1, None, 1]


def test_no_rows_give_no_rows():
    assert len(ms.duplicates([], keep="max:score")) == len(ms.contaminated([], [QUESTION])) == 0


@pytest.mark.parametrize("kind", [*TABLES, "path", "paths", "named"])
def test_leaks_name_their_benchmark_and_item(tmp_path, kind):
    items = [
        {"question": f"What is the capital city of the land that we call number {n}x{n}?"}
        for n in "q"
    ]
    items.append({"question": QUESTION})
    path = write_records(tmp_path, items, 1) / "00.jsonl"
    others = {"path": path, "paths": [str(path)], "named": {"maths": items}}
    against = others[kind] if kind in others else TABLES[kind](items)
    corpus = pd.DataFrame({"prompt": ["Hello there", f"Solve this. {QUESTION} Thanks."]})
    name = "maths" if kind == "named" else str(path) if kind in others else "benchmark"
    assert ms.contaminated(corpus, against=against).to_pylist() == [
        {"is_contaminated": False, "benchmark": None, "item": None, "overlap": None},
        {"is_contaminated": True, "benchmark": name, "item": 1, "overlap": 1.0},
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([{"body": "a"}], {}, "at position 0: no field 'text': the record has 'body'"),
        ([{"a": "x"}], {"field": ["a", "b"]}, "no record has the field 'b'"),
        (["a"], {"keep": "max:score"}, "no row has a value in 'score'"),
        ([{"text": "a", "s": 1}, {"text": "a", "s": "x"}], {"keep": "min:s"}, "at position 1"),
        (["a"], {"mode": "paragraph"}, "mode must be one of exact, near"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        ms.duplicates(table, **options)


@pytest.mark.parametrize("kind", ["dicts", "arrow", "pandas", "polars", "datasets", "texts"])
def test_dedup_points_a_table_to_these_calls(tmp_path, kind):
    table = TABLES.get(kind, lambda rows: [QUESTION])([{"text": "a"}])
    with pytest.raises((TypeError, ms.InputError), match=r"maybeset\.duplicates or maybeset\.cont"):
        ms.dedup(table, tmp_path / "out")


def test_a_column_of_paths_is_still_paths(tmp_path):
    path = write_jsonl(tmp_path / "my file.jsonl", ["a", "a"])
    assert ms.dedup(pd.Series([str(path)]), tmp_path / "out")["removed"] == 1


@pytest.mark.parametrize("more", [[], ["What is the boiling point of water at sea level?"]])
def test_a_dict_may_name_lists_of_texts(more):
    other = "Name the longest river that flows through three countries of South America."
    leaks = ms.contaminated([other, QUESTION], {"maths": [QUESTION], "rivers": [other, *more]})
    assert leaks["benchmark"].to_pylist() == ["rivers", "maths"]


def test_a_dict_may_hold_columns_but_no_paths():
    leaks = ms.contaminated([QUESTION], {"question": [QUESTION], "answer": ["7"]})
    assert leaks["benchmark"].to_pylist() == ["benchmark"]
    with pytest.raises(TypeError, match="give paths in a list"):
        ms.contaminated([QUESTION], {"maths": "maths.jsonl"})
