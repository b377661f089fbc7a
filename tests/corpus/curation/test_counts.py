import shutil
from collections import Counter

import pytest
from support.cli import run
from support.corpora import read_jsonl, results, scored, write_jsonl, write_records

import maybeset as ms

MARKS = "is_duplicate", "cluster_id", "cluster_size"


def records_in(folder):
    return [record for path in sorted(folder.iterdir()) for record in read_jsonl(path)]


@pytest.mark.parametrize("seed", range(3))
def test_counts_add_up_to_the_input_across_chained_stages(tmp_path, seed):
    source = write_records(tmp_path / "in", scored(seed, 500), 4)
    stages = {"field": "score"}, {"keep": "min:score"}, {"mode": "near", "keep": "longest"}
    for order, stages_left in ("whole", stages[1:]), ("by score", stages):
        folder = source
        for at, options in enumerate(stages_left):
            out = tmp_path / f"{order}-{at}"
            report = ms.dedup(folder, out, count_field="copies", **options)
            assert sum(record["copies"] for record in records_in(out)) == 500
            folder = out
        assert report["kept"] < 500


def test_a_count_is_the_number_of_copies(tmp_path):
    records = scored(4, 300)
    ms.dedup(write_records(tmp_path / "in", records, 2), tmp_path / "out", count_field="n")
    copies = Counter(record["text"] for record in records if record["text"])
    assert {r["text"]: r["n"] for r in records_in(tmp_path / "out") if r["text"]} == copies


def test_a_mode_that_edits_counts_whole_copies(tmp_path):
    line = "This line is long enough to be cut.\n"
    texts = [line + "A", line + "B", line + "B", line + "A", line + "A"]
    ms.dedup(
        write_jsonl(tmp_path / "in.jsonl", texts),
        tmp_path / "out",
        mode="paragraph",
        count_field="n",
    )
    assert [(r["text"], r["n"]) for r in records_in(tmp_path / "out")] == [(texts[0], 3), ("B", 2)]


@pytest.mark.parametrize("keep", ["first", "max:score"])
@pytest.mark.parametrize("mode", ["exact", "near"])
def test_the_unmarked_rows_are_a_plain_runs_output(tmp_path, mode, keep):
    source = write_records(tmp_path / "in", records := scored(6, 500), 3)
    plain = ms.dedup(source, tmp_path / "plain", mode=mode, keep=keep)
    report = ms.dedup(source, tmp_path / "out", mode=mode, keep=keep, annotate=True)
    rows = records_in(tmp_path / "out")
    marks = [[row.pop(name) for name in MARKS] for row in rows]
    assert rows == records and report["removed"] == plain["removed"] > 0
    unmarked = [
        row for row, (is_duplicate, *_) in zip(rows, marks, strict=True) if not is_duplicate
    ]
    assert unmarked == records_in(tmp_path / "plain")
    sizes = Counter(cluster for _, cluster, _ in marks)
    for at, (is_duplicate, cluster, size) in enumerate(marks):
        assert size == sizes[cluster] and is_duplicate == (cluster != at) and not marks[cluster][0]


def test_matches_of_a_reference_have_a_cluster_below_zero(tmp_path):
    against = write_jsonl(tmp_path / "reference.jsonl", ["x", "a"])
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "b", "a", "b"])
    report = ms.dedup(path, tmp_path / "out", against=against, annotate=True, count_field="n")
    rows = [[row[name] for name in (*MARKS, "n")] for row in records_in(tmp_path / "out")]
    assert rows == [[True, -1, 2, 0], [False, 1, 2, 2], [True, -1, 2, 0], [True, 1, 2, 0]]
    assert report["in_reference"] == 2


def test_the_summary_says_that_nothing_was_removed():
    done = run("dedup", "--format", "jsonl", "--annotate", stdin=b'{"text":"a"}\n' * 2)
    assert done.stdout.count(b"\n") == 2 and b"1 unmarked, 1 marked" in done.stderr


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({"cluster_id": None}, {"annotate": True}, "row 2: it has 'cluster_id' already"),
        ({"n": "many"}, {"count_field": "n"}, "row 2: 'n' is 'many', not a count"),
        ({"n": 0.5}, {"count_field": "n"}, "not a count"),
        ({"n": -1}, {"count_field": "n"}, "not a count"),
    ],
)
def test_an_existing_field_is_never_overwritten(tmp_path, extra, options, message):
    source = write_records(tmp_path / "in", [{"text": "a"}, {"text": "a", **extra}], 1)
    with pytest.raises(ms.InputError, match=message):
        ms.dedup(source, tmp_path / "out", **options)
    assert not list((tmp_path / "out").iterdir())


class Stop(Exception):
    pass


@pytest.mark.parametrize("change", ["nothing", "later input", "option"])
def test_a_run_resumes_only_if_every_input_is_as_it_was(tmp_path, monkeypatch, change):
    monkeypatch.setattr("maybeset.corpus.run.driver.CHECKPOINT_RATIO", 0)
    source = write_records(tmp_path / "in", records := scored(7, 240), 4)
    against = write_jsonl(tmp_path / "reference.jsonl", [records[100]["text"]])
    options = {"mode": "near", "keep": "max:score", "count_field": "n", "against": against}

    def stop(now):
        if not now.steps and now.records > 60:
            raise Stop

    with pytest.raises(Stop):
        ms.dedup(source, tmp_path / "out", progress=stop, **options)
    if change == "later input":
        shutil.copy(source / "00.jsonl", source / "03.jsonl")
    options |= {"annotate": change == "option"}
    seen = []
    ms.dedup(source, tmp_path / "out", progress=seen.append, **options)
    assert bool(seen[0].resumed_files) == (change == "nothing")
    assert seen[-1].done_bytes == seen[-1].total_bytes
    ms.dedup(source, tmp_path / "unbroken", **options)
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("field", "name"), [("auto", "text"), ("auto", "input"), ("meta.body", "meta"), ((), "ID")]
)
def test_a_count_never_takes_the_place_of_what_is_compared(tmp_path, field, name):
    source = write_jsonl(tmp_path / "in.jsonl", [""])
    with pytest.raises(ValueError, match=f"'{name}' is in use"):
        ms.dedup(source, tmp_path / "out", field=field, count_field=name)
