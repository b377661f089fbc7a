import json
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli
from support.corpora import contents, documents, results, texts_in, write_jsonl, write_shards

import maybeset as ms
from maybeset.corpus import job
from maybeset.corpus.run import driver
from maybeset.corpus.state import history
from maybeset.corpus.state.parts import locked
from maybeset.lsm import index_files, shards
from maybeset.storage.permissions import ANYONE

GOLDEN = Path(__file__).parents[2] / "golden/states"
SETTINGS = {
    "exact": {},
    "near": {"mode": "near", "threshold": 0.5},
    "paragraph": {"mode": "paragraph"},
    "ngram": {"mode": "ngram"},
    "substring": {"mode": "substring", "min_words": 8},
    "approximate": {"mode": "ngram", "approximate": 0.1},
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "MIN_MEMORY_BYTES", 0)


def day(name, texts=None, **options):
    """Writes the day's input, unless it is to stay as it is, and gives the run's report."""
    if texts is not None:
        write_jsonl(f"{name}.jsonl", texts, name)
    return ms.dedup(f"{name}.jsonl", name, **{"state": "state", "workers": 1, **options})


def drop_points(monkeypatch):
    monkeypatch.setattr(history, "point_at", lambda folder, parts: None)
    monkeypatch.setattr(index_files, "_PIECE_BYTES", 2048)


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize("name", [*SETTINGS, "exact pruned", "near pruned"])
def test_any_runs_and_undos_give_the_bytes_of_the_remaining_runs(monkeypatch, name, split):
    """Indexes spill, merge and perhaps split along the way."""
    if name.endswith("pruned"):
        drop_points(monkeypatch)
    if split:
        monkeypatch.setattr(shards, "SPLIT_DIGESTS", 900 if "exact" in name else 200)
        monkeypatch.setattr(shards, "SPLIT_MEMORY_BYTES", 0)
    monkeypatch.setattr("os.fsync", lambda fd: None)
    rng, size = random.Random(f"{name} {split}"), 700 if "exact" in name else 70
    options = {**SETTINGS[name.split()[0]], "memory": "20kB" if "exact" in name else "140kB"}
    texts, remembered = documents(7, 4 * size), []
    for step in ["run", "run", "run", "undo", "run", "redo", "undo", "run", "redo"]:
        if step == "run":
            day(today := f"day{rng.random()}", rng.sample(texts, size), **options)
            remembered.append((today, results(Path(today))))
            continue
        count = rng.randint(1, len(remembered) - (step == "undo"))
        undone = [run["inputs"][0]["file"] for run in ms.undo_runs("state", count)]
        assert undone == [f"{today}.jsonl" for today, _ in remembered[-count:]]
        if step == "undo":
            del remembered[-count:]
            continue
        for today, then in remembered[-count:]:
            day(today, **options)
            assert results(Path(today)) == then
    assert len(ms.list_runs("state")) == len(remembered)
    for today, then in remembered:
        ms.dedup(f"{today}.jsonl", f"fresh-{today}", state="fresh", **options)
        assert contents(Path(f"fresh-{today}"))[f"{today}.jsonl"] == then[f"{today}.jsonl"]


@pytest.mark.parametrize("name", [*SETTINGS, "near pruned"])
def test_undo_gives_the_room_back(monkeypatch, name):
    def size_bytes():
        return sum(len(data) for file, data in contents(Path("state")).items() if "/" in file)

    if name.endswith("pruned"):
        drop_points(monkeypatch)
    texts, options = documents(1, 400), {**SETTINGS[name.split()[0]], "memory": "140kB"}
    day("one", texts[:100], **options)
    before = size_bytes()
    day("two", texts[100:], **options)
    assert size_bytes() > 1.5 * before
    ms.undo_runs("state")
    assert size_bytes() <= before * (1.1 if name.endswith("pruned") else 1)
    ms.undo_runs("state")
    assert size_bytes() == 0 and ms.list_runs("state") == []
    assert day("two", mode="paragraph", min_words=3)["kept"] > 200


def test_a_day_is_done_over_by_the_command_that_the_summary_names():
    def run(name, **options):
        return cli.run("dedup", f"{name}.jsonl", "-o", name, "--state", "my state", **options)

    day("monday", ["a", "b"], state="my state")
    day("tuesday", ["b", "c", "d", "wrong"], state="my state")
    write_jsonl("tuesday.jsonl", ["b", "c", "d", "right"])
    assert b"maybeset state undo" in run("tuesday", status=2).stderr
    shutil.rmtree("tuesday")
    said = run("tuesday").stderr.decode()
    assert "tuesday.jsonl repeats an earlier version of itself, from run 2 of the state" in said
    assert "lost 2 records to it" in said and texts_in(Path("tuesday")) == ["right"]

    listed = cli.run("state", "list", "my state").stdout.decode().splitlines()
    assert listed[2].startswith("Run 2, 20") and "4 records, 1 removed; output in" in listed[2]
    assert listed[5] == "  tuesday.jsonl: 4 records, 3 removed"
    command = shlex.split(said.split("run again: ")[1].splitlines()[0])
    assert command == ["maybeset", "state", "undo", "my state", "--runs", "2"]
    assert b"Run 3, " in cli.run(*command[1:]).stderr
    assert json.loads(cli.run("state", "list", "my state", "--json").stdout) == ms.list_runs(
        "my state"
    )
    assert "undo_command" not in day("tuesday", state="my state")
    assert texts_in(Path("tuesday")) == ["c", "d", "right"]


@pytest.mark.parametrize("name", ["exact", "near", "paragraph", "approximate"])
def test_new_records_under_an_old_name_are_no_repeat(name):
    def look(texts):
        return day("today", texts, dry_run=True, **SETTINGS[name])

    texts = documents(2, 200)
    day("today", texts[:100], **SETTINGS[name])
    assert "repeated_inputs" not in look(texts[100:])
    fixed = look([*texts[:99], "fixed"])
    assert [own["run"] for own in fixed["repeated_inputs"]] == [1]
    assert fixed["undo_command"] == "maybeset state undo state"


def test_only_a_run_that_adds_an_input_is_listed_and_a_reference_goes_with_its_run():
    day("one", ["a", "a"])
    day("one"), day("two", ["b", "held out"], dry_run=True)
    day("two", against=write_jsonl("test.jsonl", ["held out"]))
    first, second = ms.list_runs("state")
    assert (first["records"], first["removed"], first["output"]) == (
        2,
        1,
        str(Path("one").resolve()),
    )
    assert second["inputs"] == [
        {"file": "test.jsonl", "reference": True, "records": 1, "removed": 0},
        {"file": "two.jsonl", "reference": False, "records": 2, "removed": 1},
    ]
    assert ms.undo_runs("state") == [second]
    assert day("two")["kept"] == 2


@pytest.mark.parametrize("then", ["resume", "start over", "undo"])
def test_a_broken_run_and_its_rerun_are_one(monkeypatch, then):
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", 0)
    day("one", ["a"])
    last = write_shards(Path("in"), ["a", "b", "c", "d"], 2) / "01.jsonl"
    last.write_bytes((whole := last.read_bytes()) + b"{")
    with pytest.raises(ms.InputError):
        ms.dedup("in", "out", state="state")
    assert [run["finished"] for run in ms.list_runs("state")] == [True, False]
    last.write_bytes(whole)
    if then == "start over":
        shutil.rmtree(".maybeset/out/.maybeset-work")
    elif then == "undo":
        ms.undo_runs("state")
    assert ms.dedup("in", "out", state="state")["kept"] == 3
    (run,) = ms.undo_runs("state")
    assert (run["run"], run["finished"], run["records"]) == (2, True, 4)


def test_an_undone_run_s_files_can_be_replaced_also_after_the_state_has_moved():
    day("one", ["a"])
    Path("state").rename("moved")
    ms.undo_runs("moved")
    with pytest.raises(ms.MaybesetError, match="was delivered with"):
        day("one", ["a", "b"], state="another")
    assert day("one", state="moved")["kept"] == 2


def test_old_points_go_once_they_cost_more_than_the_state(monkeypatch):
    monkeypatch.setattr(history, "FREE_BYTES", 0)
    for number in range(7):
        day(f"day{number}", [f"text {number}"], approximate=1e-6)
    assert [run["can_undo"] for run in ms.list_runs("state")] == [True, *[False] * 3, *[True] * 3]
    assert max(len(list(shard.iterdir())) for shard in Path("state/exact").iterdir()) <= 8
    before = contents(Path("state"))
    with pytest.raises(ms.MaybesetError, match="cannot forget run 4: it no longer keeps its files"):
        ms.undo_runs("state", 4)
    assert contents(Path("state")) == before
    ms.undo_runs("state", 3)
    assert day("again", ["text 3", "text 4"], approximate=1e-6)["kept"] == 1


def test_what_cannot_be_undone_is_refused_and_nothing_changes():
    assert "holds no state" in cli.error_of("state", "undo", "absent")
    assert not Path("absent").exists()
    texts = documents(1, 300)
    day("one", texts[:30], mode="ngram", memory="140kB")
    (only_for_undo,) = Path("state/lines").glob("*.log")
    day("two", texts[30:], mode="ngram", memory="140kB")
    only_for_undo.write_bytes(only_for_undo.read_bytes()[::-1])
    before = contents(Path("state"))
    with locked(Path("state"), ANYONE):
        assert len(ms.list_runs("state")) == 2
        with pytest.raises(ms.MaybesetError, match="in use by another run"):
            ms.undo_runs("state")
    with pytest.raises(ms.MaybesetError, match="has only 2, not 3"):
        ms.undo_runs("state", 3)
    with pytest.raises(ValueError, match="runs must be"):
        ms.undo_runs("state", 0)
    with pytest.raises(ms.CorruptFileError, match=only_for_undo.name):
        ms.undo_runs("state")
    assert contents(Path("state")) == before


def test_a_private_state_stays_so(monkeypatch):
    drop_points(monkeypatch)
    write_jsonl("one.jsonl", ["a"]).chmod(0o600)
    day("one"), day("two", ["b"])
    ms.undo_runs("state")
    assert not any(path.stat().st_mode & 0o077 for path in Path("state").rglob("*"))


@pytest.mark.parametrize("name", ["exact-days-1", "near-days-1", "paragraph-days-2"])
def test_a_stored_state_forgets_its_days(name):
    """Each was made by three runs, from 12 of these texts on standard input."""
    texts, options = documents(5, 36), SETTINGS[name.split("-")[0]]
    shutil.unpack_archive(GOLDEN / f"{name}.tar.gz", "state", filter="data")
    runs = ms.list_runs("state")
    assert [(run["records"], run["time"] is None) for run in runs] == [(12, name[-1] == "1")] * 3
    assert day("all", texts, **options)["kept"] == 0
    ms.undo_runs("state"), ms.undo_runs("state")
    assert day("last", texts[24:], **options)["removed"] == runs[2]["removed"]
    ms.undo_runs("state", 2)
    assert day("all", **options)["removed"] == 12 + runs[1]["removed"] + runs[2]["removed"]


def test_lines_that_the_first_release_stored_cannot_be_told_apart():
    shutil.unpack_archive(GOLDEN / "paragraph-days-1.tar.gz", "state", filter="data")
    day("later", ["new"], mode="paragraph")
    assert [run["can_undo"] for run in ms.list_runs("state")] == [True, False, False, True]
    ms.undo_runs("state")
    with pytest.raises(ms.MaybesetError, match=r"0\.1\.0 did not record which input each digest"):
        ms.undo_runs("state")
    assert day("again", ["new", *documents(5, 36)], mode="paragraph")["kept"] == 1


@pytest.mark.parametrize(
    "options",
    [{"mode": "ngram"}, {"mode": "near", "pruned": True}, {"approximate": 0.01, "runs": 3}],
    ids=["point", "pruned", "all"],
)
def test_a_kill_at_any_step_leaves_the_state_of_before_or_after(tmp_path, options):
    script = [sys.executable, "-m", "support.undo_crashes", tmp_path, json.dumps(options)]
    done = subprocess.run(script, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    left = json.loads(done.stdout)
    assert left == sorted(left, reverse=True) and set(left) == {3, 3 - options.get("runs", 1)}
