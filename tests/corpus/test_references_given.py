"""`against` as an iterator of paths, and as many files."""

import glob

from support.corpora import write_jsonl
from support.near import prose

import maybeset as ms
from maybeset.corpus.run.replay import EarlierInputs
from maybeset.steps import Exact

TEXTS = [prose("known", 30), prose("new", 30)]


def test_an_iterator_of_paths_serves_every_run(tmp_path):
    write_jsonl(tmp_path / "known/a.jsonl", TEXTS[:1])
    source = write_jsonl(tmp_path / "in.jsonl", TEXTS)
    pipeline = ms.Pipeline([Exact(against=(tmp_path / "known").glob("*.jsonl"))])
    assert [pipeline.run(source, tmp_path / out)["removed"] for out in "ab"] == [1, 1]


def test_an_iterator_of_paths_is_not_taken_for_texts(tmp_path):
    pattern = str(write_jsonl(tmp_path / "known/a.jsonl", TEXTS[:1]).with_name("*.jsonl"))
    copies = ms.duplicates(TEXTS, against=glob.iglob(pattern))["is_duplicate"]
    leaks = ms.contaminated(TEXTS, glob.iglob(pattern))["is_contaminated"]
    assert copies.to_pylist() == leaks.to_pylist() == [True, False]


def test_the_references_that_a_state_knows_are_listed_once(tmp_path, monkeypatch):
    for at in range(5):
        write_jsonl(tmp_path / f"known/{at}.jsonl", [f"text {at}"])
    source = write_jsonl(tmp_path / "in.jsonl", ["text 1", "other"])
    options = {"against": tmp_path / "known", "state": tmp_path / "state"}
    ms.dedup(source, tmp_path / "out", **options)
    lists, contents = [], EarlierInputs.contents
    monkeypatch.setattr(
        EarlierInputs, "contents", lambda *given: lists.append(contents(*given)) or lists[-1]
    )
    assert ms.dedup(source, tmp_path / "out", **options)["in_reference"] == 1
    assert len({id(own) for own in lists if len(own) == 5}) == 1
