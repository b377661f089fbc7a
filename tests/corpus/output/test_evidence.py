"""The output folder holds data alone, and the evidence has a place wherever the output is."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.corpora import contents, evidence_of, read_jsonl, results, texts_in, write_jsonl
from support.offline import run_offline

import maybeset as ms
from maybeset.storage import system

GOLDEN = Path(__file__).parents[2] / "golden/outputs/version-1.tar.gz"
EVIDENCE = {"removed.log", "edited.log", "errors.log", "report.html", "report.json"}
DATATROVE = """
from datatrove.pipeline.readers import JsonlReader, ParquetReader
for reader in JsonlReader("clean/jsonl"), ParquetReader("clean/parquet"):
    print(*(document.text for document in reader.run()))
"""


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "in/a.jsonl", ["a", "b", "a"])


@pytest.mark.system
def test_other_tools_read_the_output_and_nothing_else(tmp_path, source):
    pq.write_table(pa.table({"text": ["a", "b", "a"]}), tmp_path / "a.parquet")
    ms.dedup(source, tmp_path / "clean/jsonl")
    ms.dedup(tmp_path / "a.parquet", tmp_path / "clean/parquet")
    assert os.listdir(tmp_path / "clean/jsonl") == ["a.jsonl"]
    assert pl.read_parquet(tmp_path / "clean/parquet")["text"].to_list() == ["a", "b"]
    for pattern in (f"{tmp_path}/clean/jsonl/**/*.jsonl", f"{tmp_path}/clean/**/*.jsonl"):
        assert pl.read_ndjson(pattern).rows() == [("1", "a"), ("2", "b")]
        assert duckdb.read_json(pattern).fetchall() == [("1", "a"), ("2", "b")]
    done = run_offline([sys.executable, "-c", DATATROVE], cwd=tmp_path)
    assert done.stdout == "a b\na b\n", done.stderr


def test_the_evidence_is_beside_the_output_however_that_is_named(tmp_path, source):
    (out := tmp_path / "deep/out").mkdir(parents=True)
    (tmp_path / "link").symlink_to(out)
    for name in (".", "../out/", tmp_path / "link", f"file://{out}"):
        assert (
            str(evidence_of(out)).encode() in cli.run("dedup", source, "-o", name, cwd=out).stderr
        )
    assert os.listdir(out) == ["a.jsonl"] and contents(evidence_of(out)).keys() == EVIDENCE


def test_a_file_url_makes_a_new_folder(tmp_path, source):
    report = ms.dedup(source, (tmp_path / "new é/out").as_uri(), state=(tmp_path / "s").as_uri())
    assert report["evidence"] == str(tmp_path / "new é/.maybeset/out")
    assert texts_in(tmp_path / "new é/out") == ["a", "b"] and (tmp_path / "s/state.json").exists()
    with pytest.raises(ValueError, match="would overwrite an input"):
        ms.dedup((tmp_path / "new é/out/a.jsonl").as_uri(), tmp_path / "new é/out")


@pytest.mark.parametrize("output", ["out", "-"])
def test_the_evidence_goes_where_it_is_told(tmp_path, source, output):
    write_jsonl(tmp_path / "logs/work/mine.jsonl", ["mine"])
    for _ in range(2):
        done = cli.run("dedup", source, "-o", output, "--evidence", "logs", cwd=tmp_path)
    assert b"Evidence: logs/report.html" in done.stderr
    assert contents(tmp_path / "logs").keys() == EVIDENCE | {"work/mine.jsonl"}
    assert read_jsonl(tmp_path / "logs/removed.log")[0]["duplicate_of"]["row"] == 1
    assert not (tmp_path / ".maybeset").exists()


def test_a_report_of_the_users_is_not_replaced(tmp_path, source):
    mine = write_jsonl(tmp_path / "logs/report.json", ["mine"])
    with pytest.raises(ms.MaybesetError, match="no run of maybeset wrote it"):
        ms.dedup(source, tmp_path / "out", evidence=mine.parent)
    assert read_jsonl(mine)[0]["text"] == "mine" and not (tmp_path / "out").exists()


MOUNTS = {
    "another file system": ("mount -t tmpfs tmpfs top/out", "top/.maybeset/out"),
    "the same, mounted twice": ("mount --bind elsewhere top/out", "top/.maybeset/out"),
    "a read-only parent": (
        "mount --bind top top && mount -o remount,ro,bind top && mount --bind elsewhere top/out",
        "home/maybeset/out-*",
    ),
}


@pytest.mark.system
@pytest.mark.parametrize(("mount", "evidence"), MOUNTS.values(), ids=MOUNTS)
def test_an_output_that_is_a_mount_point(tmp_path, source, mount, evidence):
    (tmp_path / "top/out").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    script = f'{mount} && "$@" && "$@" && ls -A top/out && cat top/out/*'
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *cli.COMMAND, "dedup", "in", "-o", "top/out"],
        cwd=tmp_path,
        env=os.environ | {"XDG_STATE_HOME": str(tmp_path / "home")},
        capture_output=True,
    )
    kept = source.read_bytes().splitlines(keepends=True)[:2]
    assert done.stdout == b"".join([b"a.jsonl\n", *kept]), done.stderr
    [folder] = tmp_path.glob(evidence)
    assert contents(folder).keys() == EVIDENCE


def test_a_moved_output_is_known_again(tmp_path, source):
    ms.dedup(source, tmp_path / "out")
    ms.dedup(write_jsonl(source, ["c"]), (tmp_path / "out").rename(tmp_path / "renamed"))
    assert texts_in(tmp_path / "renamed") == ["c"]
    (tmp_path / "far").mkdir()
    far = (tmp_path / "renamed").rename(tmp_path / "far/out")
    with pytest.raises(ms.MaybesetError, match="give that run's --evidence"):
        ms.dedup(write_jsonl(source, ["d"]), far)
    ms.dedup(source, far, evidence=tmp_path / ".maybeset/renamed")
    assert texts_in(far) == ["d"]


def test_the_report_of_a_deleted_output_does_not_vouch_for_a_failed_run(tmp_path, source):
    ms.dedup(source, tmp_path / "out")
    (tmp_path / "out").rename(tmp_path / "gone")
    source.write_text("{")
    with pytest.raises(ms.InputError):
        ms.dedup(source, tmp_path / "out")
    assert not (tmp_path / ".maybeset/out/report.json").exists()


@pytest.fixture
def old(tmp_path):
    """0.1.0 wrote `out` from `in`, and `daily` with `state` from in/1.jsonl on standard input."""
    subprocess.run(["tar", "-xzf", GOLDEN, "-C", tmp_path], check=True)  # It keeps nanoseconds.
    return tmp_path


def test_an_output_of_the_first_release_is_taken_over(old):
    (old / "in/1.jsonl").write_text("{")
    before = (old / "out/.maybeset/removed.jsonl").read_bytes()
    with pytest.raises(ms.InputError):
        ms.dedup(old / "in/1.jsonl", old / "out")
    assert before and (old / ".maybeset/out/removed.log").read_bytes() == before
    report = ms.dedup(write_jsonl(old / "in/1.jsonl", ["new"]), old / "out")
    assert sorted(os.listdir(old / "out")) == ["1.jsonl", "2.jsonl"]
    assert (texts_in(old / "out"), report["leftovers"]) == (["new", "c"], ["2.jsonl"])


def test_what_a_state_of_the_first_release_delivered_is_safe(old):
    arguments = "dedup", "--format", "jsonl", "-o", "daily"
    assert "this run has none" in cli.error_of(*arguments, cwd=old)
    assert "what the state kept" in cli.error_of(*arguments, "--state", "state", cwd=old)
    assert (old / "daily/stdin").read_bytes() == (old / "in/1.jsonl").read_bytes()


@pytest.mark.parametrize("busy", ["out/.maybeset", "state"])
def test_a_run_of_the_first_release_keeps_this_one_out(old, busy):
    fcntl.flock(fd := os.open(old / busy, os.O_RDONLY), fcntl.LOCK_EX)
    with pytest.raises(ms.MaybesetError, match="in use"):
        ms.dedup(old / "in", old / "out", state=old / "state")
    os.close(fd)


@pytest.mark.parametrize("lock", [".maybeset/out/maybeset.lock", "state/state.lock"])
def test_a_lock_on_the_file_alone_keeps_a_run_out(tmp_path, source, lock):
    """That is all that another host's run shows over NFS."""
    ms.dedup(source, tmp_path / "out", state=tmp_path / "state")
    with open(tmp_path / lock, "r+b") as file:
        (fcntl.lockf if system.LINUX_FORMS else fcntl.flock)(file, fcntl.LOCK_EX)
        assert "in use" in cli.error_of(
            "dedup", source, "-o", "out", "--state", "state", cwd=tmp_path
        )


def test_two_runs_with_other_evidence_do_not_share_an_output(tmp_path, source):
    def second(now):
        with pytest.raises(ms.MaybesetError, match="in use"):
            ms.dedup(source, tmp_path / "out", evidence=tmp_path / "other")

    assert ms.dedup(source, tmp_path / "out", progress=second)["kept"] == 2


@pytest.mark.parametrize("complete", [True, False])
def test_a_dry_run_touches_neither_the_output_nor_its_evidence(tmp_path, source, complete):
    ms.dedup(source, out := tmp_path / "out")
    if not complete:
        (evidence_of(out) / "report.json").unlink()
    before = results(out)
    report = ms.dedup(write_jsonl(source, ["x"] * 5), out, dry_run=True)
    assert {k: v for k, v in results(out).items() if "/dry-run/" not in k} == before
    assert report == json.loads(Path(report["evidence"], "report.json").read_bytes())
    assert len(read_jsonl(evidence_of(out) / "dry-run/removed.log")) == 4


@pytest.mark.parametrize("options", [{}, {"approximate": 0.01}])
@pytest.mark.parametrize("state", [None, "sate", "other"])
def test_a_delivery_is_not_replaced_without_its_state(tmp_path, source, state, options):
    elsewhere = write_jsonl(tmp_path / "b.jsonl", ["z"])
    ms.dedup(elsewhere, tmp_path / "b", state=tmp_path / "other", **options)
    ms.dedup(source, tmp_path / "out", state=tmp_path / "state", **options)
    write_jsonl(source, ["tomorrow"])
    before = contents(tmp_path)
    with pytest.raises(ms.MaybesetError, match=f"delivered with --state {tmp_path}/state"):
        ms.dedup(source, tmp_path / "out", state=state and tmp_path / state, **options)
    assert contents(tmp_path) == before and not (tmp_path / "sate").exists()


def test_a_state_that_has_moved_still_delivers(tmp_path, source):
    ms.dedup(source, tmp_path / "out", state=tmp_path / "state")
    moved = (tmp_path / "state").rename(tmp_path / "moved")
    assert ms.dedup(source, tmp_path / "out", state=moved)["kept"] == 2


@pytest.mark.parametrize("first", ["out", "renamed later"])
def test_a_decontaminated_output_holds_nothing_of_an_earlier_run(tmp_path, source, first):
    item = "how many apples are left if three of the nine are eaten before noon"
    against = write_jsonl(tmp_path / "test.jsonl", [item])
    ms.dedup(write_jsonl(tmp_path / "old.jsonl", [item]), tmp_path / first)
    (tmp_path / first).rename(tmp_path / "out")
    with pytest.raises(ms.MaybesetError, match=r"holds old\.jsonl from an earlier run"):
        ms.decontaminate(source, tmp_path / "out", against=against, progress=pytest.fail)
    (tmp_path / "out/old.jsonl").unlink()
    assert ms.decontaminate(source, tmp_path / "out", against=against)["leftovers"] == []


@pytest.mark.parametrize(
    ("pattern", "options", "refused"),
    [
        ("**/*.jsonl", {"output": "out"}, True),
        ("*/*.jsonl", {"output": "out"}, False),
        ("i*/a.jsonl", {"output": "."}, True),
        ("in/*.jsonl", {"output": "in/out"}, False),
        ("in/*", {"output": "in/out"}, True),
        ("in/**/*.jsonl", {"output": "in/x/y"}, True),
        ("in/**/*.jsonl", {"output": "in/.out"}, False),
        ("in/**/*.jsonl", {"output": "out", "evidence": "in/logs"}, False),
        ("in/**/*.json*", {"output": "out", "evidence": "in/logs"}, True),
        ("in/**/*.json*", {"output": "out", "state": "in/state"}, True),
        ("in/*", {"output": "out", "state": "in/state"}, True),
        ("in", {"output": "out", "evidence": "in/logs"}, True),
        ("in", {"output": "out", "evidence": "out/logs"}, True),
    ],
)
def test_nothing_is_written_where_the_input_would_take_it_in(
    tmp_path, source, monkeypatch, pattern, options, refused
):
    monkeypatch.chdir(tmp_path)
    if refused:
        with pytest.raises(ValueError, match=r"within the|overwrite an input"):
            ms.dedup(pattern, **options)
        assert [*tmp_path.rglob("*")] == [source.parent, source]
    else:
        assert ms.dedup(pattern, **options) == ms.dedup(pattern, **options)


def test_many_files_in_many_folders_are_published(tmp_path):
    for number in range(300):
        write_jsonl(tmp_path / f"in/{number % 3}/x/{number}.jsonl", [str(number)])
    for _ in range(2):
        ms.dedup(tmp_path / "in", tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "in")
    (tmp_path / "out/1/x/7.jsonl").write_text("mine")
    with pytest.raises(ms.MaybesetError, match=r"1/x/7\.jsonl exists"):
        ms.dedup(tmp_path / "in", tmp_path / "out")
