import os
import shutil

import pytest
from support.corpora import documents, results, texts_in, write_jsonl, write_shards

import maybeset as ms


@pytest.fixture
def corpus(tmp_path):
    return write_shards(tmp_path / "in", documents(4, 240), 4)


class Stop(Exception):
    pass


def interrupt(function, corpus, out, past=60, **options):
    """Stops a run once it is past its first input."""

    def progress(now):
        if now.records > past:
            raise Stop

    with pytest.raises(Stop):
        function(corpus, out, progress=progress, **options)


def resumed_files(function, corpus, out, **options):
    seen = []
    function(corpus, out, progress=seen.append, **options)
    return seen[0].resumed_files


@pytest.mark.parametrize("change", ["nothing", "later input", "input", "mode", "draft", "work"])
def test_finished_work_is_used_only_if_it_still_holds(tmp_path, corpus, change):
    interrupt(ms.dedup, corpus, tmp_path / "out", mode="paragraph")
    mode, work = (
        "ngram" if change == "mode" else "paragraph",
        tmp_path / ".maybeset/out/.maybeset-work",
    )
    if change.endswith("input"):
        write_jsonl(corpus / ("00.jsonl" if change == "input" else "02.jsonl"), ["changed"])
    elif change == "draft":
        (work / "0.part").write_bytes(b"")
    elif change == "work":
        shutil.rmtree(work / "state")
    resumed = resumed_files(ms.dedup, corpus, tmp_path / "out", mode=mode)
    assert resumed == (change in ("nothing", "later input"))
    ms.dedup(corpus, tmp_path / "unbroken", mode=mode)
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")


def test_a_moved_output_folder_resumes_with_its_evidence(tmp_path, corpus):
    interrupt(ms.dedup, corpus, tmp_path / "out")
    (tmp_path / ".maybeset/out").rename(tmp_path / ".maybeset/moved")
    assert resumed_files(ms.dedup, corpus, (tmp_path / "out").rename(tmp_path / "moved")) == 1
    ms.dedup(corpus, tmp_path / "unbroken")
    assert results(tmp_path / "moved") == results(tmp_path / "unbroken")


def test_damaged_work_is_in_the_way_only_once(tmp_path, corpus):
    interrupt(ms.dedup, corpus, tmp_path / "out")
    (tmp_path / ".maybeset/out/.maybeset-work/state/ledger/ids").write_bytes(b"")
    with pytest.raises(ms.CorruptFileError):
        ms.dedup(corpus, tmp_path / "out")
    assert resumed_files(ms.dedup, corpus, tmp_path / "out") == 0


def test_a_later_input_of_another_format_may_be_added(tmp_path):
    lines = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in lines:
        path.write_text("a\n")
    interrupt(ms.dedup, lines, tmp_path / "out", past=1)
    records = write_jsonl(tmp_path / "c.jsonl", ["a", "c"])
    assert ms.dedup([*lines, records], tmp_path / "out")["kept"] == 2


def test_the_old_output_of_a_removed_file_goes_after_a_resume_too(tmp_path):
    (pages := tmp_path / "pages").mkdir()
    for name in "ab":
        (pages / name).write_text(name)
    ms.dedup(pages, tmp_path / "out", whole_files=True)
    (tmp_path / "reference").write_text("a")
    options = {"whole_files": True, "against": tmp_path / "reference"}
    interrupt(ms.dedup, pages, tmp_path / "out", past=1, **options)
    assert resumed_files(ms.dedup, pages, tmp_path / "out", **options) == 1
    assert sorted(os.listdir(tmp_path / "out")) == ["b"]


def test_a_pipe_is_not_remembered_until_the_run_ends(tmp_path, corpus):
    def piped():
        reading, writing = os.pipe()
        os.write(writing, b"only here\n")
        os.close(writing)
        return f"/dev/fd/{reading}"

    options = {"state": tmp_path / "state"}
    interrupt(ms.dedup, [piped(), corpus], tmp_path / "out", **options)
    assert ms.dedup([piped(), corpus], tmp_path / "out", **options)["files"][0]["kept"] == 1


def test_a_state_knows_only_of_delivered_records(tmp_path, corpus):
    interrupt(ms.dedup, corpus, tmp_path / "out", state=tmp_path / "state")
    copy = write_jsonl(tmp_path / "copy.jsonl", texts_in(corpus))
    ms.dedup(copy, tmp_path / "rest", state=tmp_path / "state")
    delivered = texts_in(tmp_path / "out") + texts_in(tmp_path / "rest")
    assert texts_in(tmp_path / "out") and delivered == list(dict.fromkeys(texts_in(corpus)))


@pytest.mark.parametrize("function", [ms.dedup, ms.decontaminate])
def test_a_run_against_references_resumes(tmp_path, corpus, function):
    against = write_jsonl(tmp_path / "reference.jsonl", texts_in(corpus)[::20])
    interrupt(function, corpus, tmp_path / "out", against=against)
    assert resumed_files(function, corpus, tmp_path / "out", against=against) == 1
    assert function(corpus, tmp_path / "unbroken", against=against)["removed"] >= 12
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")
