import os
import select
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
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

import maybeset as ms

GOLDEN = Path(__file__).parents[2] / "golden/states"
SETTINGS = {
    "exact": {},
    "near": {"mode": "near", "threshold": 0.5},
    "paragraph": {"mode": "paragraph"},
    "ngram": {"mode": "ngram"},
    "approximate": {"mode": "ngram", "approximate": 0.1},
}


@pytest.fixture
def days(tmp_path):
    texts = documents(3, 400)
    return (
        write_shards(tmp_path / "monday", texts[:200], 2),
        write_shards(tmp_path / "tuesday", texts[200:], 2),
        texts,
    )


@pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)
def test_two_runs_equal_one_and_an_input_given_again_gives_the_same(tmp_path, days, options):
    monday, tuesday, texts = days
    ms.dedup(write_jsonl(tmp_path / "all.jsonl", texts), tmp_path / "once", **options)
    for name, day in (("a", monday), ("b", tuesday), ("a2", monday), ("b2", tuesday)):
        ms.dedup(day, tmp_path / name, state=tmp_path / "state", **options)
    assert texts_in(tmp_path / "a") + texts_in(tmp_path / "b") == texts_in(tmp_path / "once")
    for name in "ab":
        first, again = results(tmp_path / name), results(tmp_path / f"{name}2")
        if "approximate" in options:  # Given again, an input costs no new mistakes.
            for files in (first, again):
                del files["evidence/report.json"], files["evidence/report.html"]
        assert first == again


def test_evidence_reaches_back_to_a_file_that_is_gone(tmp_path):
    old = write_jsonl(tmp_path / "old.jsonl", ["x", "seen"], "old-")
    ms.dedup(old, tmp_path / "a", state=tmp_path / "state")
    old.unlink()
    ms.dedup(
        write_jsonl(tmp_path / "new.jsonl", ["seen"]), tmp_path / "b", state=tmp_path / "state"
    )
    [removed] = read_jsonl(tmp_path / ".maybeset/b/removed.log")
    assert removed["duplicate_of"] == {"file": str(old), "row": 2, "id": "old-2"}


def test_an_input_is_its_resolved_path_and_its_content(tmp_path):
    def run(*arguments, **options):
        return cli.run("dedup", "--state", "state", *arguments, cwd=tmp_path, **options).stdout

    (tmp_path / "today.txt").write_text("a\nb\n")
    (tmp_path / "link.txt").symlink_to("today.txt")
    assert run("today.txt") == run("link.txt") == run("today.txt", "today.txt") == b"a\nb\n"
    (tmp_path / "today.txt").write_text("b\nc\n")
    assert run("today.txt") == b"c\n"
    assert (run(stdin=b"c\nd\n"), run(stdin=b"c\nd\n")) == (b"d\n", b"")


def test_other_settings_are_refused_with_both_values(tmp_path, days):
    ms.dedup(days[0], tmp_path / "a", state=tmp_path / "state", mode="near")
    with pytest.raises(ms.IncompatibleError, match=r"threshold 0\.8, not 0\.7"):
        ms.dedup(days[1], tmp_path / "b", state=tmp_path / "state", mode="near", threshold=0.7)
    with pytest.raises(ms.IncompatibleError, match="mode near, not exact"):
        ms.dedup(days[1], tmp_path / "b", state=tmp_path / "state")


def test_a_reference_must_be_given_again(tmp_path, days):
    options = {"state": tmp_path / "state"}
    reports = [ms.dedup(days[1], tmp_path / "a", against=days[0], **options) for _ in range(2)]
    assert reports[0] == reports[1]
    with pytest.raises(ms.IncompatibleError, match="--against"):
        ms.dedup(days[1], tmp_path / "a", **options)


def test_a_reference_may_move(tmp_path, days):
    first = ms.dedup(days[1], tmp_path / "a", against=days[0], state=tmp_path / "state")
    moved = days[0].rename(tmp_path / "moved")
    again = ms.dedup(days[1], tmp_path / "a", against=moved, state=tmp_path / "state")
    assert again["files"] == first["files"]


def test_old_verdicts_are_not_given_for_another_question(tmp_path):
    path, options = write_jsonl(tmp_path / "a.jsonl", ["a", "b"]), {"state": tmp_path / "state"}
    ms.dedup(path, tmp_path / "out", **options)
    with pytest.raises(ms.IncompatibleError, match="as jsonl in utf-8, not as lines in utf-8"):
        ms.dedup(path, tmp_path / "out", format="lines", **options)
    held_out = write_jsonl(tmp_path / "test.jsonl", ["b"])
    with pytest.raises(ms.IncompatibleError, match=r"without --against .*test\.jsonl"):
        ms.dedup(path, tmp_path / "out", against=held_out, **options)
    assert ms.dedup(path, tmp_path / "out", **options)["kept"] == 2


@pytest.mark.parametrize("second", ["monday", "tuesday"], ids=["grown", "same name"])
def test_the_only_copy_of_remembered_records_is_not_replaced(tmp_path, second):
    def run(day, out):
        ms.dedup(tmp_path / day, tmp_path / out, state=tmp_path / "state")
        return texts_in(tmp_path / out)

    write_jsonl(tmp_path / "monday/part.jsonl", ["a"])
    assert run("monday", "out") == run("monday", "out") == ["a"]
    write_jsonl(tmp_path / second / "part.jsonl", ["a", "b"])
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    with pytest.raises(ms.MaybesetError, match=r"part\.jsonl holds what the state kept"):
        run(second, "moved")
    assert texts_in(moved) == ["a"]
    (moved / "part.jsonl").unlink()
    assert run(second, "moved") == run(second, "moved") == ["b"]


@pytest.mark.parametrize("mode", ["near", "ngram"])
def test_a_dry_run_leaves_the_bytes_of_a_state(tmp_path, days, mode):
    options = {"state": tmp_path / "state", "mode": mode, "memory": "1MB"}
    ms.dedup(days[0], tmp_path / "out", **options)
    before = contents(tmp_path / "state")
    write_jsonl(days[1] / "00.jsonl", documents(9, 3000))
    report = ms.dedup(days[1], tmp_path / "out", dry_run=True, **options)
    assert contents(tmp_path / "state") == before
    assert report["leftovers"] == ["00.jsonl", "01.jsonl"]


def test_neither_a_dry_run_nor_a_failed_run_is_remembered(tmp_path):
    def run(name, texts, **options):
        path = write_jsonl(tmp_path / f"{name}.jsonl", texts)
        return ms.dedup(path, tmp_path / name, state=tmp_path / "state", **options)["kept"]

    assert run("a", ["a"]) == 1
    assert run("b", ["a", "b"], dry_run=True) == 1
    (tmp_path / "bad.jsonl").write_text('{"text": "b"}\n' * 400_000 + "{")
    with pytest.raises(ms.MaybesetError):
        ms.dedup(tmp_path / "bad.jsonl", tmp_path / "bad", state=tmp_path / "state")
    assert run("c", ["a", "b"]) == 1


@pytest.mark.parametrize("mode", ["near", "paragraph"])
def test_a_damaged_state_is_refused_or_changes_no_record(tmp_path, days, mode):
    def run(state):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        ms.dedup(
            [days[0] / "00.jsonl", days[1] / "01.jsonl"], tmp_path / "out", state=state, mode=mode
        )
        return texts_in(tmp_path / "out")

    ms.dedup(days[0] / "00.jsonl", tmp_path / "a", state=tmp_path / "state", mode=mode)
    expected = run(shutil.copytree(tmp_path / "state", tmp_path / "whole"))
    refused = 0
    for name, data in contents(tmp_path / "state").items():
        middle = len(data) // 2
        flipped = (
            data[:middle] + bytes(byte ^ 0x41 for byte in data[middle:][:1]) + data[middle + 1 :]
        )
        for damaged in (data[:middle], flipped):
            shutil.rmtree(tmp_path / "copy", ignore_errors=True)
            (shutil.copytree(tmp_path / "state", tmp_path / "copy") / name).write_bytes(damaged)
            try:
                assert run(tmp_path / "copy") == expected
            except ms.CorruptFileError:
                refused += 1
    assert refused >= 8


@pytest.mark.parametrize("name", [*SETTINGS, "near-shards-2", "paragraph-shards-2"])
def test_a_stored_state_still_knows_its_documents(tmp_path, name):
    """Each was made from the first 12 of these texts, as JSON Lines on standard input. Those
    of version 2 had their indexes split from the start."""
    texts, options = documents(5, 30), SETTINGS[name.removesuffix("-shards-2")]
    ms.dedup(
        write_jsonl(tmp_path / "first.jsonl", texts[:12]),
        tmp_path / "a",
        state=tmp_path / "new",
        **options,
    )
    later = [text.replace("\n", "\n\n", 1) for text in texts[:12]] + texts[6:]
    path = write_jsonl(tmp_path / "later.jsonl", later)
    shutil.unpack_archive(GOLDEN / f"{name}.tar.gz", tmp_path / "stored", filter="data")
    reports = [
        ms.dedup(path, tmp_path / f"{s}-out", state=tmp_path / s, **options)
        for s in ("new", "stored")
    ]
    assert reports[0]["files"] == reports[1]["files"] and reports[0]["removed"] >= 6
    assert texts_in(tmp_path / "new-out") == texts_in(tmp_path / "stored-out")


@pytest.mark.parametrize("channel", ["pipe", "socket"])
@pytest.mark.parametrize("taken_bytes", [0, 4, 8])
def test_a_state_commits_only_what_the_reader_has_taken(tmp_path, channel, taken_bytes):
    (tmp_path / "in.txt").write_text("cat\ndog\n")
    ours, theirs = os.pipe() if channel == "pipe" else (s.detach() for s in socket.socketpair())
    with open(tmp_path / "in.txt") as lines:
        command = [*cli.COMMAND, "dedup", "--state", tmp_path / "state"]
        process = subprocess.Popen(command, stdin=lines, stdout=theirs)
    os.close(theirs)
    select.select([ours], [], [])
    assert os.read(ours, taken_bytes) == b"cat\ndog\n"[:taken_bytes]
    os.close(ours)
    assert process.wait() == (0 if taken_bytes == 8 else 141)
    again = cli.run("dedup", "--state", tmp_path / "state", stdin=b"cat\ndog\n").stdout
    assert again == (b"" if taken_bytes == 8 else b"cat\ndog\n")
