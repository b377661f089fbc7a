"""`near` from files to files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import cli
from support.corpora import read_jsonl, texts_in, write_jsonl, write_shards
from support.near import families, jaccard, prose

import maybeset as ms

CASES = Path(__file__).parents[2] / "cases"
STATES = Path(__file__).parents[2] / "golden/states"


@pytest.mark.parametrize(
    ("name", "fields", "kept"),
    [
        ("signs.jsonl", [], 2),
        ("shared_passage.jsonl", ["prompt", "completion"], 2),
        ("reasoning.jsonl", ["messages"], 2),
        ("system_context.jsonl", ["messages"], 2),
        ("titles.csv", ["title"], 1),
    ],
)
def test_what_differs_stays_and_what_does_not_goes(name, fields, kept):
    assert ms.dedup(CASES / name, mode="near", field=fields, dry_run=True)["kept"] == kept


def test_the_evidence_gives_the_least_similar_field(tmp_path):
    passage, answer = prose("passage", 500), prose("answer", 60)
    answers = [answer, prose("other", 60), answer + " and so on", None, ""]
    source = tmp_path / "in.jsonl"
    source.write_text("".join(json.dumps({"q": passage, "a": a}) + "\n" for a in answers))
    ms.dedup(source, tmp_path / "out", mode="near", field=["q", "a"])
    removals = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert [(r["row"], r["duplicate_of"]["row"]) for r in removals] == [(3, 1), (5, 4)]
    assert removals[0]["similarity"] == pytest.approx(jaccard(answer, answers[2]), abs=0.02)


def test_files_and_the_deduper_keep_the_same_texts(tmp_path):
    texts = families(60)
    ms.dedup(write_shards(tmp_path / "in", texts, 3), tmp_path / "out", mode="near")
    with ms.Deduper("near") as deduper:
        keep = deduper.add_many(texts)
    assert texts_in(tmp_path / "out") == [t for t, kept in zip(texts, keep, strict=True) if kept]


def test_two_chats_under_one_long_system_prompt_stay(tmp_path):
    prompt = prose("system", 800)
    said = [prose(0, 30), prose(1, 30), prose(0, 30) + "!"]
    assert jaccard(f"{prompt} {said[0]}", f"{prompt} {said[1]}") > 0.9
    chats = [
        {"messages": [{"role": "system", "content": prompt}, {"role": "user", "content": words}]}
        for words in said
    ]
    source = tmp_path / "chats.jsonl"
    source.write_text("".join(json.dumps(chat) + "\n" for chat in chats))
    ms.dedup(source, tmp_path / "out", mode="near", field="messages")
    assert read_jsonl(tmp_path / "out/chats.jsonl") == chats[:2]


@pytest.mark.parametrize("texts", [[], [prose(0), prose(1), "cat"]])
def test_input_without_duplicates_is_copied(tmp_path, texts):
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    ms.dedup(source, tmp_path / "out", mode="near")
    assert (tmp_path / "out/in.jsonl").read_bytes() == source.read_bytes()


def test_evidence_reaches_back_through_a_state(tmp_path):
    days = {"monday": [prose(0), prose(1)], "tuesday": [prose(2), prose(1) + " and one more line"]}
    for day, texts in days.items():
        source = write_jsonl(tmp_path / f"{day}.jsonl", texts, day)
        ms.dedup(source, tmp_path / day, mode="near", state=tmp_path / "state")
    (removal,) = read_jsonl(tmp_path / ".maybeset/tuesday/removed.log")
    assert (removal["id"], removal["duplicate_of"]["id"]) == ("tuesday2", "monday2")
    assert removal["similarity"] == pytest.approx(jaccard(prose(1), texts[1]), abs=0.02)


def stored_state(tmp_path, version):
    """Made from chats.jsonl on standard input. Version 1 kept one of each of its three pairs."""
    shutil.unpack_archive(
        STATES / f"near-chats-{version}.tar.gz", tmp_path / "state", filter="data"
    )
    return {"mode": "near", "field": "messages", "state": tmp_path / "state"}


@pytest.mark.parametrize(("version", "causes"), [(1, [1, 1, 3, 3, 5, 5]), (2, [1, 2, 3, 4, 5, 6])])
def test_a_stored_state_knows_every_chat_by_its_own_rule(tmp_path, version, causes):
    options, source = stored_state(tmp_path, version), tmp_path / "in.jsonl"
    respaced = (STATES / "chats.jsonl").read_text().replace('"content": "', '"content": " ')
    source.write_text(respaced + json.dumps({"messages": "something new"}) + "\n")
    for name in "first", "replayed":
        report = ms.dedup(source, tmp_path / name, **options)
        removals = read_jsonl(tmp_path / ".maybeset" / name / "removed.log")
        assert [removal["duplicate_of"]["row"] for removal in removals] == causes
        assert (report["kept"], report["settings"]["rules_version"]) == (1, version)
        page = (tmp_path / ".maybeset" / name / "report.html").read_text()
        assert f"maybeset 0.{version}.0" in report["old_rule"] and report["old_rule"] in page


def test_the_summary_says_that_a_state_keeps_the_old_rule(tmp_path):
    state = stored_state(tmp_path, 1)["state"]
    options = "--mode", "near", "--field", "messages", "--state", state
    done = cli.run("dedup", STATES / "chats.jsonl", *options)
    assert done.stdout == b"" and b"keeps the near rule of maybeset 0.1.0" in done.stderr


@pytest.mark.parametrize("make", [list, pa.Table.from_pylist, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("shared_passage.jsonl", ["prompt", "completion"]),
        ("reasoning.jsonl", "messages"),
        ("system_context.jsonl", "messages"),
    ],
)
def test_the_deduper_matches_records_part_by_part(make, name, fields):
    records = read_jsonl(CASES / name)
    respelled = json.loads(json.dumps(records).replace("the ", "THE ").replace("?", ""))
    for mode, kept in ("near", False), ("exact", True):
        with ms.Deduper(mode, field=fields) as deduper:
            assert deduper.add_many(make(records + records)).tolist() == [True, True, False, False]
            assert deduper.add_many(make(respelled)).tolist() == [kept, kept]


@pytest.mark.parametrize("make", [list, pa.Table.from_pylist])
def test_the_deduper_remembers_nothing_of_records_that_it_cannot_read(make):
    with ms.Deduper("near", field="body") as deduper:
        with pytest.raises(ValueError, match=r"at position 0: no field 'body'.*'text'"):
            deduper.add_many(make([{"text": "cat"}]))
        with pytest.raises(ValueError, match="at position 5000"):
            deduper.add_many([{"body": "cat"}] * 5000 + ["cat"])
        records = [{"body": "cat"}, {"body": None}, {"body": None}, {"body": "Cat."}]
        assert deduper.add_many(make(records)).tolist() == [True, True, True, False]
        assert len(deduper.add_many(make([]))) == 0


@pytest.mark.parametrize("make", [list, pa.Table.from_pylist])
def test_a_record_may_lack_a_field_but_not_every_record(make):
    with ms.Deduper("near", field=["q", "a"]) as deduper:
        with pytest.raises(ValueError, match="no record has the field 'a'"):
            deduper.add_many(make([{"q": "cat", "answer": "dog"}]))
        assert deduper.add_many(make([{"q": "cat", "a": "dog"}, {"q": "cat"}])).all()
        assert not deduper.add_many(make([{"q": "Cat"}])).any()
