"""A compared field that one input has under another name stops the run."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import maybeset as ms

FIELDS = ["question", "answer"]
NAMED = r"b\.\w+ has records with 'query' and without 'question'"


def quiz(key, start=0, count=4, **more):
    return [
        {key: f"Question {n}?", "answer": "AB"[n % 2], **more} for n in range(start, start + count)
    ]


def save(path, records):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path
    table = pd.DataFrame(records)
    if path.suffix == ".csv":
        table.rename(columns=str.title).to_csv(path, index=False)
    elif path.suffix == ".json":
        table.to_json(path, orient="records")
    else:
        table.to_parquet(path)
    return path


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_the_error_names_the_file_and_its_field(tmp_path, suffix, order):
    inputs = [
        save(tmp_path / "a.jsonl", quiz("question")),
        save(tmp_path / f"b.{suffix}", quiz("query", 4)),
    ]
    for _ in range(2):  # The second run resumes.
        with pytest.raises(ms.InputError, match=NAMED):
            ms.dedup(inputs[::order], tmp_path / "out", field=FIELDS, state=tmp_path / "state")
        assert not (tmp_path / "out" / inputs[1].name).exists()
    assert ms.dedup(inputs, tmp_path / "both", field=[*FIELDS, "query"])["kept"] == 8


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_shard_that_only_lacks_an_optional_field_runs(tmp_path, suffix):
    notes = [{"topic": f"t{n}"} for n in range(4)]
    full = [record | note for record, note in zip(quiz("question", hint="h"), notes, strict=True)]
    lacking = [
        record | note | {"id": f"b{n}", "score": n, "generator": "one model"}
        for n, (record, note) in enumerate(zip(quiz("question", 4), notes, strict=True))
    ]
    inputs = save(tmp_path / f"a.{suffix}", full), save(tmp_path / f"b.{suffix}", lacking)
    assert ms.dedup(inputs, tmp_path / "out", field=[*FIELDS, "hint"])["kept"] == 8


def test_it_is_found_among_many_small_files_and_within_one(tmp_path):
    for number in range(60):
        save(tmp_path / f"in/{number}a.jsonl", quiz("question", 4 * number))
    save(tmp_path / "in/33b.jsonl", quiz("query", 1000))
    with pytest.raises(ms.InputError, match=NAMED):
        ms.dedup(tmp_path / "in", tmp_path / "out", field=FIELDS)
    joined = save(tmp_path / "b.jsonl", quiz("question") + quiz("query", 4))
    with pytest.raises(ms.InputError, match=NAMED):
        ms.dedup(joined, tmp_path / "joined", field=FIELDS, mode="near")


def test_an_input_that_renames_a_field_of_the_references(tmp_path):
    old, new = (
        save(tmp_path / "a.jsonl", quiz("question")),
        save(tmp_path / "b.jsonl", quiz("query")),
    )
    with pytest.raises(ms.InputError, match=r"b\.jsonl has records with 'query' and without"):
        ms.dedup(new, tmp_path / "out", field=FIELDS, against=old)


def test_a_nested_field_and_decontamination(tmp_path):
    for name, key in ("a", "question"), ("b", "query"):
        save(tmp_path / f"in/{name}.jsonl", [{"qa": record} for record in quiz(key)])
    benchmark = save(
        tmp_path / "test.jsonl",
        [{"question": "Which river runs through the town of Hereford in England?"}],
    )
    with pytest.raises(ms.InputError, match=r"with 'qa\.query' and without 'qa\.question'"):
        ms.decontaminate(
            tmp_path / "in", tmp_path / "out", against=benchmark, field=["qa.question", "qa.answer"]
        )


@pytest.mark.parametrize("batch", [list, pa.Table.from_pylist])
def test_records_in_memory(batch):
    with ms.Deduper(field=FIELDS) as deduper:
        assert deduper.add_many(batch(quiz("question"))).all()
        with pytest.raises(ValueError, match=r"with 'query' and without 'question'.*`field`"):
            deduper.add_many(batch(quiz("query", 4)))
        assert deduper.add_many(batch(quiz("question", 4))).all()
    with pytest.raises(ValueError, match="with 'query' and without 'question'"):
        ms.duplicates(quiz("question") + quiz("query", 4), FIELDS)


def test_a_state_of_0_2_0_still_takes_the_files_that_it_has_judged(tmp_path):
    with tarfile.open(Path(__file__).parent.parent / "golden/states/renamed-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    report = ms.dedup(tmp_path / "in", tmp_path / "out", field=FIELDS, state=tmp_path / "state")
    assert (report["records"], report["kept"]) == (8, 0)
