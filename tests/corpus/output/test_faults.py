"""Bad input, a full disk and dangerous outputs: a clear error, and nothing lost."""

import gzip
import os
import random
import subprocess

import pytest
from support import cli
from support.corpora import contents, read_jsonl, results, sentence, texts_in, write_jsonl

import maybeset as ms
from maybeset.storage.manifest import sole_user

GOOD = b'{"text": "a"}\n{"text": "b"}\n'


def visible(folder):
    return [name for name in results(folder) if not name.startswith("evidence/.maybeset-work/")]


@pytest.mark.parametrize(
    "bad", [b'{"text": "c"', b'{"body": "c"}', b'{"text": "\xff"}', b'{"text": "c"} x']
)
def test_a_bad_record_stops_the_run_and_no_output_appears(tmp_path, bad):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.jsonl").write_bytes(GOOD)
    (tmp_path / "in/2.jsonl").write_bytes(GOOD + b"\n" + bad + b"\n" + GOOD)
    message = cli.error_of("dedup", tmp_path / "in", "-o", tmp_path / "out")
    assert "2.jsonl, line 4: " in message
    assert visible(tmp_path / "out") == []


def test_the_line_is_right_far_into_a_file(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(GOOD * 400_000 + b"{\n")
    with pytest.raises(ms.MaybesetError, match="line 800001: "):
        ms.dedup(tmp_path / "in.jsonl", tmp_path / "out")
    assert results(tmp_path / "out") == {}


@pytest.mark.parametrize(("on_error", "left"), [("keep", b"oops\noops\n"), ("skip", b"")])
def test_records_passed_over_are_listed(tmp_path, on_error, left):
    (tmp_path / "in.jsonl").write_bytes(GOOD + b"oops\noops\n" + GOOD)
    report = ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", on_error=on_error)
    assert (tmp_path / "out/in.jsonl").read_bytes() == GOOD + left
    assert [error["line"] for error in report["errors"]] == [3, 4]
    assert read_jsonl(tmp_path / ".maybeset/out/errors.log") == report["errors"]
    assert report["records"] == report["kept"] + report["removed"] + report["skipped"] == 6
    assert (
        b"in.jsonl, line 4"
        in cli.run("dedup", tmp_path / "in.jsonl", "--on-error", on_error).stderr
    )


def test_a_cut_archive_stops_the_run_whatever_on_error_says(tmp_path):
    packed = gzip.compress(b"".join(b'{"text": "%d"}\n' % n for n in range(5000)))
    (tmp_path / "in.jsonl.gz").write_bytes(packed[:-200])
    message = cli.error_of(
        "dedup", tmp_path / "in.jsonl.gz", "-o", tmp_path / "out", "--on-error", "skip"
    )
    assert "in.jsonl.gz" in message and "line" in message
    assert visible(tmp_path / "out") == []


@pytest.mark.system
def test_a_full_disk_is_an_error_with_the_file_and_line(tmp_path):
    rng = random.Random(0)
    write_jsonl(tmp_path / "in.jsonl", [sentence(rng, 50) for _ in range(3000)])
    (tmp_path / "disk").mkdir()
    run = '{ "$@"; s=$?; find disk -type f ! -name "*.lock"; exit $s; }'
    script = f"mount -t tmpfs -o size=300k tmpfs disk && {run}"
    command = [*cli.COMMAND, "dedup", "in.jsonl", "-o", "disk/out"]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"disk/out/in.jsonl: No space left on device" in done.stderr
    assert b"line 1 of in.jsonl" in done.stderr


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [*cli.COMMAND, "dedup"], input=b"a\n", stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 2 and b"standard output: No space left" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in", "-o", "in"], "within the input"),
        (["in", "-o", "in/clean"], "within the input"),
        (["in", "-o", "link/clean"], "within the input"),
        (["in", "-o", "out", "--state", "in/state"], "within the input"),
        (["in/a.jsonl", "-o", "in"], "would overwrite an input"),
        (["in/a.jsonl", "-o", "link"], "would overwrite an input"),
        (["in/a.jsonl", "--against", "other/a.jsonl", "-o", "other"], "would overwrite an input"),
        (["in/a.jsonl", "-o", "other"], "exists"),
        (["in/a.jsonl", "-o", "other/a.jsonl"], "must be a folder"),
        (["in", "other", "-o", "out"], "both be written"),
        (["in", "--against", "link"], "also --against"),
        (["in", "--state", "other"], "folder of its own"),
        (["in", "--state", "other/a.jsonl"], "must be a folder"),
        (["in", "-o", "out", "--state", ".maybeset/out/.maybeset-work/s"], "state elsewhere"),
        (["nowhere", "-o", "out"], "nowhere"),
        (["in", "--mode", "near", "--approximate", "0.01"], "not for mode near"),
        (["in", "--mode", "near", "--threshold", "0.2"], "0.4 to 1"),
        (["in", "--threshold", "0.9"], "not for mode exact"),
        (["in", "--mode", "ngram", "--field", "a", "--field", "b"], "one field"),
        (["in", "--memory", "lots"], "such as 512MB"),
        (["in", "--memory", "512"], "at least 1 MB"),
        (["in", "--workers", "0"], "at least 1"),
    ],
)
def test_what_is_refused_changes_nothing(tmp_path, arguments, cause):
    write_jsonl(tmp_path / "in/a.jsonl", ["a", "a"])
    write_jsonl(tmp_path / "other/a.jsonl", ["mine"])
    (tmp_path / "link").symlink_to("in")
    before = contents(tmp_path)
    assert cause in cli.error_of("dedup", *arguments, cwd=tmp_path)
    assert contents(tmp_path) == before


def test_appending_to_an_input_is_refused(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["a"])
    with open(path, "ab") as same:
        done = subprocess.run([*cli.COMMAND, "dedup", path], stdout=same, stderr=subprocess.PIPE)
    assert done.returncode == 2 and texts_in(tmp_path) == ["a"]


def test_only_our_own_untouched_output_is_replaced(tmp_path):
    out = tmp_path / "out"
    ms.dedup(write_jsonl(tmp_path / "a.jsonl", ["old"]), out)
    ms.dedup(write_jsonl(tmp_path / "a.jsonl", ["new"]), out)
    assert ms.dedup(write_jsonl(tmp_path / "b.jsonl", ["b"]), out)["leftovers"] == ["a.jsonl"]
    assert texts_in(out) == ["new", "b"]
    write_jsonl(out / "a.jsonl", ["my edit"])
    with pytest.raises(ms.MaybesetError, match="not as an earlier run left it"):
        ms.dedup(tmp_path / "a.jsonl", out)
    assert texts_in(out) == ["my edit", "b"]


def test_a_failed_run_leaves_the_last_good_output(tmp_path):
    ms.dedup(write_jsonl(tmp_path / "a.jsonl", ["old"]), tmp_path / "out")
    before = results(tmp_path / "out")
    (tmp_path / "a.jsonl").write_text("{")
    with pytest.raises(ms.MaybesetError):
        ms.dedup(tmp_path / "a.jsonl", tmp_path / "out")
    assert results(tmp_path / "out") == before


@pytest.mark.parametrize("busy", [".maybeset/out/maybeset.lock", "state/state.lock"])
def test_two_runs_cannot_share_a_folder(tmp_path, busy):
    path = write_jsonl(tmp_path / "a.jsonl", ["a"])
    with sole_user(tmp_path / busy), pytest.raises(ms.MaybesetError, match="in use"):
        ms.dedup(path, tmp_path / "out", state=tmp_path / "state")


def test_a_name_that_is_not_utf8_is_mirrored(tmp_path):
    name = os.fsdecode(b"caf\xe9.jsonl")
    write_jsonl(tmp_path / "in" / name, ["a", "a"])
    ms.dedup(tmp_path / "in", tmp_path / "out")
    assert read_jsonl(tmp_path / ".maybeset/out/removed.log")[0]["file"].endswith(name)
    assert texts_in(tmp_path / "out") == ["a"]
