"""States of version 3, which a cluster of two nodes wrote for `documents(9, 120)` in four files."""

import shutil
from pathlib import Path

import pytest
from support.corpora import documents, read_jsonl, texts_in, write_jsonl, write_shards

import maybeset as ms
from maybeset.steps import Exact, Near, Ngram, Paragraph, Substring

GOLDEN = Path(__file__).parents[2] / "golden/states"
PIPELINES = {
    "pipeline-3": [
        Exact(normalize="text"),
        Near(keep="longest"),
        Paragraph(),
        Substring(min_words=8),
    ],
    "approximate-3": [Ngram(approximate=0.001)],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_it_goes_on_as_a_new_state_of_the_same_texts_does(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(GOLDEN / f"{name}.tar.gz", "stored", filter="data")
    ms.check_state("stored")
    pipeline, texts = ms.Pipeline(PIPELINES[name]), documents(9, 240)
    pipeline.run(write_shards(Path("in"), texts[:120], 4), "first", state="new")
    write_jsonl("later.jsonl", texts[120:])
    for state in "stored", "new":
        pipeline.run("later.jsonl", f"{state}-out", state=state)
    assert texts_in(Path("stored-out")) == texts_in(Path("new-out"))
    removed = read_jsonl(".maybeset/stored-out/removed.log")
    assert removed == read_jsonl(".maybeset/new-out/removed.log")
    if name == "pipeline-3":
        causes = {line["duplicate_of"]["file"] for line in removed if line["duplicate_of"]}
        assert causes >= {f"in/0{number}.jsonl" for number in range(4)}
