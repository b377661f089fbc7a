"""Records that lack a field, and those that decontamination cannot read."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.corpora import read_jsonl

import maybeset as ms
from maybeset.errors import InputError

ITEM = "A baker sells twelve loaves each morning and nine each evening, so how many in a week?"
FORMATS = ["jsonl", "json", "csv", "parquet"]


def save(path, records):
    path.parent.mkdir(exist_ok=True)
    names = list(dict.fromkeys(name for record in records for name in record))
    if path.suffix == ".parquet":
        pq.write_table(pa.table({name: [r.get(name) for r in records] for name in names}), path)
    elif path.suffix == ".csv":
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([names, *([r.get(n) for n in names] for r in records)])
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def items(tmp_path):
    return save(tmp_path / "benchmark.jsonl", [{"question": ITEM, "answer": "147"}])


@pytest.mark.parametrize("mode", ["exact", "near"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_field_that_a_file_lacks_is_empty(tmp_path, suffix, mode):
    save(tmp_path / f"in/a.{suffix}", [{"q": "one"}, {"q": "two"}])
    save(tmp_path / "in/b.jsonl", [{"q": "one", "hint": ""}, {"q": "two", "hint": "x"}, {}])
    report = ms.dedup(tmp_path / "in", tmp_path / "out", field=["q", "hint"], mode=mode)
    assert (report["removed"], report["empty"], report["unreadable"]) == (1, 1, 0)
    assert read_jsonl(tmp_path / "out/b.jsonl") == [{"q": "two", "hint": "x"}, {}]


@pytest.mark.parametrize("typo", ["hnit", "meta.hnit"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_field_that_no_record_has_leaves_nothing_behind(tmp_path, monkeypatch, suffix, typo):
    monkeypatch.setattr("maybeset.corpus.run.driver.CHECKPOINT_SECONDS", 0)
    for name in "abc":
        save(tmp_path / f"in/{name}.{suffix}", [{"q": name, "hint": "x"}])
    out, state = tmp_path / "out", tmp_path / "state"
    with pytest.raises(InputError, match=f"no record has the field '{typo}'"):
        ms.dedup(tmp_path / "in", out, field=["q", typo], state=state, on_error="keep")
    assert not list(out.glob(f"*.{suffix}"))
    assert ms.dedup(tmp_path / "in", out, field=["q", "hint"], state=state)["kept"] == 3


def test_references_need_the_fields(tmp_path, items):
    corpus = save(tmp_path / "a.jsonl", [{"q": "one", "hint": "x"}])
    with pytest.raises(InputError, match=r"benchmark\.jsonl has none of the fields"):
        ms.dedup(corpus, tmp_path / "out", field=["q", "hint"], against=items)
    with pytest.raises(InputError, match=r"'anwser'.*--against-field"):
        ms.decontaminate(corpus, against=items, against_field=["question", "anwser"])
    with pytest.raises(InputError, match="line 1: no field 'hnit'"):
        ms.decontaminate(corpus, tmp_path / "out", against=items, field="hnit")


@pytest.mark.parametrize("others", [{}, {"text": None}, {"text": ""}])
@pytest.mark.parametrize("suffix", FORMATS)
def test_all_strings_are_checked(tmp_path, items, suffix, others):
    records = [{"kind": "text", "prompt": "Hello"}, {"kind": "sum", "prompt": ITEM}]
    records = [record | others for record in records]
    records += [{"text": "Not only this counts", "prompt": ITEM}, {"text": ITEM}] * bool(others)
    corpus = save(tmp_path / f"a.{suffix}", records)
    report = ms.decontaminate(corpus, tmp_path / "out", against=items)
    assert (report["records"], report["removed"]) == ((4, 3) if others else (2, 1))
    assert report["empty"] == report["unreadable"] == 0


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_nested_strings_are_checked(tmp_path, items, suffix):
    chats = [{"messages": [{"role": "user", "content": said}]} for said in (ITEM, "Hello")]
    report = ms.decontaminate(
        save(tmp_path / f"a.{suffix}", chats), tmp_path / "out", against=items
    )
    assert (report["kept"], report["removed"]) == (1, 1)


def test_a_record_with_some_or_none_of_the_fields_is_checked(tmp_path, items):
    clean = {"instruction": "Name a colour", "input": ""}
    corpus = save(tmp_path / "a.jsonl", [clean, {"instruction": ITEM}, {"other": ITEM}])
    ms.decontaminate(corpus, tmp_path / "out", against=items, field=["instruction", "input"])
    assert read_jsonl(tmp_path / "out/a.jsonl") == [clean]


@pytest.mark.parametrize("on_error", ["keep", "skip"])
def test_what_cannot_be_read_does_not_pass_as_clean(tmp_path, items, on_error):
    (corpus := tmp_path / "a.jsonl").write_text(f'{{"text": "fine"}}\n{{"text": "{ITEM}\n')
    report = ms.decontaminate(corpus, tmp_path / "out", against=items, on_error=on_error)
    assert (report["kept"], report["skipped"], report["errors"][0]["line"]) == (1, 1, 2)
    assert read_jsonl(tmp_path / "out/a.jsonl") == [{"text": "fine"}]


@pytest.mark.parametrize("on_error", ["keep", "skip"])
def test_one_field_that_no_record_has_is_an_error_too(tmp_path, on_error):
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / f"in/{name}.jsonl").write_text('{"text": "a"}\n')
    options = {"field": "txet", "on_error": on_error, "state": tmp_path / "state"}
    with pytest.raises(ms.InputError, match=r"no record could be read: .*line 1: no field 'txet'"):
        ms.dedup(tmp_path / "in", tmp_path / "out", **options)
    assert not list((tmp_path / "out").iterdir())
    (tmp_path / "in/c.jsonl").write_text('{"txet": "a"}\n')
    assert ms.dedup(tmp_path / "in", tmp_path / "out", **options)["unreadable"] == 2
