"""`near` from files to files."""

import json

import pytest
from support.corpora import read_jsonl, texts_in, write_jsonl, write_shards
from support.near import families, jaccard, prose

import maybeset as ms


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
    (removal,) = read_jsonl(tmp_path / "tuesday/.maybeset/removed.jsonl")
    assert (removal["id"], removal["duplicate_of"]["id"]) == ("tuesday2", "monday2")
    assert removal["similarity"] == pytest.approx(jaccard(prose(1), texts[1]), abs=0.02)
