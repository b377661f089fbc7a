"""Several steps in one run: their records, evidence, state and file of options."""

import gc
import gzip
import json
import random
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from support import cli
from support.corpora import (
    contents,
    documents,
    read_jsonl,
    results,
    texts_in,
    write_jsonl,
    write_shards,
)
from support.engines import on_engine
from support.near import prose
from support.pipelines import Case, pages, records_in, save

import maybeset as ms
from maybeset.corpus.run import driver, file_tasks, launch
from maybeset.corpus.steps.judges import Judges
from maybeset.steps import Decontaminate, Exact, Near, Paragraph, Substring

QUESTION = prose("question", 30)


class Stop(Exception):
    pass


def stopping_after(calls):
    left = iter(range(calls))

    def stop(_):
        if next(left, None) is None:
            raise Stop

    return stop


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", range(24))
def test_the_records_are_those_of_the_commands_in_turn(tmp_path, monkeypatch, seed):
    """Each attempt has its own executor and workers, and all but the last are stopped."""
    case = Case.random(rng := random.Random(seed), tmp_path)
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", rng.choice([0, 0, 20]))
    if rng.random() < 0.3:  # No text stays in memory between judging and writing.
        monkeypatch.setattr(file_tasks, "task_bytes", lambda *_: 1)
    for day in case.days:
        out = tmp_path / f"{day.name}-out"
        for calls in [*(rng.randrange(25) for _ in range(rng.randrange(3))), 10**9]:
            options = {"workers": rng.choice([1, 2, 5]), "progress": stopping_after(calls)}
            engine = rng.choice(["streaming", "sharded"])
            with suppress(Stop):
                run = case.pipeline.run
                report = on_engine(engine, run, day, out, **options, **case.options(tmp_path))
        case.require_as_in_turn(day, out, report, tmp_path / "turns")


def four_steps():
    write_jsonl("evals.jsonl", [QUESTION])
    passage = f"It is {prose(4, 60)}."
    texts = [prose(1), "old", prose(1) + " more", f"Quiz: {QUESTION}", passage]
    texts.append(f"{prose(5, 60)}.\n{passage}")
    urls = ["a.org/1", "A.org/1", "a.org/2", "a.org/3", "a.org/4", "a.org/5"]
    records = [
        {"url": f"https://{url}", "text": text} for url, text in zip(urls, texts, strict=True)
    ]
    save(Path("in/a.jsonl"), records[:2])
    save(Path("in/b.jsonl"), records[2:])
    url = Exact(field="url", normalize="url")
    steps = url, Near(keep="longest"), Decontaminate(against="evals.jsonl"), Substring()
    return ms.Pipeline(steps)


def test_the_evidence_names_each_step_and_the_original_rows():
    report = four_steps().run("in", "out", count_field="copies")
    removed = read_jsonl(".maybeset/out/removed.log")
    assert [(line["step"], line["file"], line["row"]) for line in removed] == [
        (2, "in/a.jsonl", 1),
        (1, "in/a.jsonl", 2),
        (3, "in/b.jsonl", 2),
    ]
    assert removed[0]["duplicate_of"] == {"file": "in/b.jsonl", "row": 1}
    assert [(e["step"], e["row"]) for e in read_jsonl(".maybeset/out/edited.log")] == [(4, 4)]
    assert [leak["step"] for leak in read_jsonl(".maybeset/out/leaked.log")] == [3]
    assert [step["records"] for step in report["steps"]] == [6, 5, 4, 3]
    assert [record["copies"] for record in read_jsonl("out/b.jsonl")] == [3, 1, 1]
    page = Path(".maybeset/out/report.html").read_text()
    assert page.index("exact on url") < page.index("Benchmarks with leaks")


def test_a_dry_run_reports_the_same_and_writes_no_output():
    dry, real = (four_steps().run("in", "out", dry_run=dry_run) for dry_run in (True, False))
    assert dry["files"] == real["files"] and dry["removed"] == 3
    four_steps().run("in", "never", dry_run=True)
    assert not Path("never").exists()


def test_finished_steps_are_not_repeated(monkeypatch):
    pipeline = four_steps()

    def stop(now):
        if now.steps == range(2, 4):
            raise Stop

    with pytest.raises(Stop):
        pipeline.run("in", "out", progress=stop)
    judged, judge = set(), Judges.judge
    monkeypatch.setattr(Judges, "judge", lambda own, cases: (judged.add(own), judge(own, cases)))
    seen = []
    pipeline.run("in", "out", progress=seen.append)
    assert len(judged) == 2 and {now.steps for now in seen if now.records} == {range(2, 4)}
    resumed = results(Path("out"))
    pipeline.run("in", "out")
    assert resumed == results(Path("out"))


def test_one_state_serves_all_steps_and_undoes_them_together():
    pipeline, rng = (
        ms.Pipeline([Exact(field="url"), Near(keep="longest"), Paragraph()]),
        random.Random(0),
    )
    records = pages(rng, 200)
    for day in range(2):
        save(Path(f"day{day}/a.jsonl"), records[100 * day : 100 * day + 100])
        pipeline.run(f"day{day}", f"out{day}", state="state")
    first = contents(Path("out1"))
    pipeline.run("day1", "again", state="state")
    assert contents(Path("again")) == first
    ms.undo_runs("state", 2)
    pipeline.run("day1", "alone", state="state")
    pipeline.run("day1", "fresh")
    assert contents(Path("alone")) == contents(Path("fresh")) != first
    with pytest.raises(ms.IncompatibleError, match="was made with"):
        ms.Pipeline(pipeline.steps[:2]).run("day0", "other", state="state")


def test_an_optional_field_may_be_in_the_references_alone():
    save(Path("old.jsonl"), [{"q": "a"}, {"q": "b", "hint": "x"}])
    save(Path("in.jsonl"), [{"q": "a"}, {"q": "b"}])
    assert ms.dedup("in.jsonl", "out", field=["q", "hint"], against="old.jsonl")["kept"] == 1


def test_references_that_no_step_would_use_are_refused():
    with pytest.raises(ValueError, match="no step takes --against"):
        ms.Pipeline([Decontaminate(against="evals")]).run(
            write_jsonl("in.jsonl", ["a"]), against="b"
        )


def test_a_reference_may_name_its_own_field():
    save(Path("old.csv"), [{"link": "a", "body": "x"}])
    save(Path("in.jsonl"), [{"url": url, "text": text} for url, text in ["ay", "bx", "cz"]])
    steps = [Exact(field="url", against_field="link"), Exact(against_field="body")]
    report = ms.Pipeline(steps).run("in.jsonl", "out", against="old.csv")
    assert texts_in(Path("out")) == ["z"] and report["in_reference"] == 2


@pytest.mark.parametrize("order", [1, -1])
def test_no_step_lets_unchecked_text_past_decontamination(order):
    write_jsonl("evals.jsonl", [QUESTION])
    Path("in").mkdir()
    rows = [{"text": "one"}, {"text": "two"}, {"text": "one"}]
    Path("in/a.json").write_text(json.dumps({"note": QUESTION, "data": rows, "by": "us"}))
    notes = pa.DictionaryArray.from_arrays([0], ["fine", QUESTION])
    pq.write_table(pa.table({"text": ["three"], "note": notes}), "in/b.parquet", compression="none")
    ms.Pipeline([Exact(), Decontaminate(against="evals.jsonl")][::order]).run(
        "in", "out", records="data"
    )
    assert json.loads(Path("out/a.json").read_text()) == {
        "note": None,
        "data": rows[:2],
        "by": "us",
    }
    assert pq.read_table("out/b.parquet")["note"].chunk(0).dictionary.to_pylist() == ["fine"]


def test_a_record_that_an_earlier_step_removes_need_not_be_readable():
    save(Path("in.jsonl"), [{"url": "a", "text": "x"}, {"url": "a"}, {"url": "b"}])
    pipeline = ms.Pipeline([Exact(field="url"), Near()])
    with pytest.raises(ms.InputError, match="line 3"):
        pipeline.run("in.jsonl", "out")
    report = pipeline.run("in.jsonl", "out", on_error="skip")
    assert [(error["line"], error["step"]) for error in report["errors"]] == [(3, 2)]


def test_decontamination_after_a_cut_is_refused():
    with pytest.raises(ValueError, match=r"step 3 .* follows step 2 \(substring\)"):
        ms.Pipeline([Near(), Substring(), Decontaminate(against="evals")])


PACKERS = {
    "jsonl.gz": lambda data: gzip.compress(data, 9),
    "jsonl.zst": zstandard.ZstdCompressor(19).compress,
}


@pytest.mark.parametrize("engine", ["streaming", "sharded"])
@pytest.mark.parametrize("suffix", [*PACKERS, "parquet"])
def test_a_file_that_loses_nothing_is_copied_as_it_is(engine, suffix):
    texts = [prose(number, 100) for number in range(6000)]
    Path("in").mkdir()
    for name, own in ("a", texts[:3000]), ("b", [*texts[3000:], texts[0]]):
        if suffix == "parquet":
            pq.write_table(pa.table({"text": own}), f"in/{name}.parquet", row_group_size=500)
        else:
            packed = PACKERS[suffix](
                write_jsonl("plain", own[-400:] if name == "a" else own).read_bytes()
            )
            Path(f"in/{name}.{suffix}").write_bytes(packed)
    given = contents(Path("in"))
    on_engine(engine, ms.dedup, "in", "out")
    assert contents(Path("out"))[f"a.{suffix}"] == given[f"a.{suffix}"]
    if suffix != "parquet":
        on_engine(engine, ms.dedup, "in", "out", compression_level=1)
        assert contents(Path("out"))[f"a.{suffix}"] != given[f"a.{suffix}"]


@pytest.mark.parametrize("engine", ["streaming", "sharded"])
def test_a_file_whose_last_block_alone_loses_a_record_is_whole(engine):
    texts = [prose(number, 400) for number in range(3000)]
    Path("in.jsonl.gz").write_bytes(
        gzip.compress(write_jsonl("a", [*texts, texts[0]]).read_bytes(), 1)
    )
    on_engine(engine, ms.dedup, "in.jsonl.gz", "out")
    assert [record["text"] for record in records_in(Path("out"))["in.jsonl.gz"]] == texts


FILE = """
[[step]]
mode = "exact"
field = "url"
normalize = "url"

[[step]]
mode = "near"
keep = "longest"

[[step]]
mode = "decontaminate"
against = "../evals.jsonl"

[[step]]
mode = "substring"
"""


@pytest.mark.parametrize("saved", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_the_command_runs_a_file_of_steps(saved):
    four_steps().run("in", "expected")
    Path("plans").mkdir()
    Path("plans/p.toml").write_bytes(saved.encode())
    done = cli.run("run", "plans/p.toml", "in", "-o", "out")
    assert b"Step 3, decontaminate: 1 of 4 removed" in done.stderr
    assert contents(Path("out")) == contents(Path("expected"))
    piped = cli.run(
        "run",
        "plans/p.toml",
        "--format",
        "jsonl",
        stdin=b"".join(v for _, v in sorted(contents(Path("in")).items())),
    )
    assert piped.stdout == b"".join(v for _, v in sorted(contents(Path("out")).items()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"near"', "near", "line 8"),
        ('"near"', '"neer"', "step 2: mode must be one of"),
        ('mode = "near"', "", "step 2: it needs a mode"),
        ("keep", "kepp", "step 2: there is no option 'kepp'; did you mean 'keep'"),
        ('keep = "longest"', 'threshold = "0.8"', "step 2: threshold = '0.8'"),
        ('keep = "longest"', "threshold = 8", "step 2: threshold must be from"),
        ('keep = "longest"', "min_words = 8", "step 2: --min-words is not for mode near"),
        ('keep = "longest"', 'state = "s"', "step 2: 'state' is an option of the whole run"),
        ('"exact"\nfield = "url"\nnormalize = "url"', '"ngram"', "decontaminate first"),
        ('against = "../evals.jsonl"', "", "step 3"),
        ("[[step]]", "[[steps]]", "'steps' is not within a step"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_work(old, new, message):
    Path("p.toml").write_text(FILE.replace(old, new))
    with pytest.raises(ms.InputError, match=message):
        ms.Pipeline.load("p.toml")


def test_duplicates_takes_references_as_a_table_or_a_path():
    texts = documents(0, 5)
    for against in [texts[1], texts[0]], write_jsonl("old.jsonl", [texts[1], texts[0]]):
        marks = ms.duplicates([texts[0], "new", "new"], against=against)
        assert marks["duplicate_of"].to_pylist() == [-1, None, 1]


@pytest.mark.parametrize("streams", [True, False])
def test_a_finished_run_holds_no_disk(tmp_path, monkeypatch, streams):
    """A deleted file takes its room for as long as it is mapped."""
    monkeypatch.setattr(launch, "streams", lambda job: streams)
    write_shards(tmp_path / "in", documents(0, 200), 2)
    steps = Exact(keep="longest"), Paragraph(min_count=3), Near(keep="longest"), Substring()
    gc.disable()
    try:
        ms.Pipeline(steps).run(tmp_path / "in", tmp_path / "out", count_field="n", memory="4MB")
        mapped = Path("/proc/self/maps").read_text().splitlines()
    finally:
        gc.enable()
    assert [line for line in mapped if str(tmp_path) in line] == []
