"""The forms of the system's calls that macOS gets. `.ci/posix` runs every other test with them."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest
from support.containers import is_sealed
from support.corpora import write_jsonl
from support.processes import FORK, forked, in_child

import maybeset as ms
from maybeset.storage import system

F_GETPATH, F_FULLFSYNC = 50, 51


@pytest.fixture(autouse=True)
def posix_forms(monkeypatch):
    monkeypatch.setattr(system, "LINUX_FORMS", False)


def add_command(monkeypatch, name, number, answer):
    """Gives fcntl a command that only macOS has."""
    real = fcntl.fcntl
    monkeypatch.setattr(fcntl, name, number, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda fd, it, *rest: answer(fd) if it == number else real(fd, it, *rest)
    )


def test_a_run_needs_nothing_that_only_linux_has(tmp_path):
    code = """if True:
        import fcntl, mmap, os, select
        del os.sched_getaffinity, os.posix_fadvise, fcntl.F_SETPIPE_SZ, mmap.MADV_HUGEPAGE
        del select.poll
        from maybeset.cli.main import main
        main()"""
    lines = b"".join(b"%d\n" % number for number in range(300_000))
    command = [sys.executable, "-c", code, "dedup", "-o", tmp_path / "out"]
    subprocess.run(command, input=lines * 2, env=os.environ | {"MAYBESET_POSIX": "1"}, check=True)
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [lines]


def test_a_folders_lock_outlasts_the_closing_of_another_opening(tmp_path):
    def refused():
        with pytest.raises(ms.MaybesetError, match="another"):
            ms.SeenSet(tmp_path)

    with ms.SeenSet(tmp_path):
        refused()
        (tmp_path / "seen-set.lock").read_bytes()
        in_child(refused)
    with ms.SeenSet(tmp_path) as seen:
        assert seen.add("a")


def test_a_child_of_a_handle_that_lags_behind_joins_the_successor(tmp_path):
    path = tmp_path / "window.mset"
    with ms.WindowFilter.open(path, window=600, capacity=100) as lagging:
        first = path.stat()
        with ms.WindowFilter.open(path) as growing:
            growing.update(range(20_000))
        assert not os.path.samestat(first, path.stat())
        in_child(lambda: lagging.add("child"))
        assert "child" in lagging and 19_999 in lagging


def test_a_child_forked_while_the_file_is_away_has_locks_of_its_own(tmp_path):
    path, away = tmp_path / "shared.mset", tmp_path / "away.mset"
    steps = FORK.Barrier(2, timeout=30)

    def write():
        with pytest.raises(ms.MaybesetError, match="moved"):
            shared.add("early")
        steps.wait()
        steps.wait()
        shared.add("late")
        steps.wait()
        steps.wait()
        shared.close()

    shared = ms.BloomFilter.open(path, 1000)
    path.rename(away)
    in_child(shared.close)
    assert not is_sealed(away)
    with forked(write) as child:
        steps.wait()
        away.rename(path)
        steps.wait()
        steps.wait()
        shared.close()
        assert not is_sealed(path)
        steps.wait()
        child.join(30)
    assert is_sealed(path)
    assert ms.load(path).contains_many(["early", "late"]).tolist() == [False, True]


def test_what_is_promised_to_last_leaves_the_disks_cache(tmp_path, monkeypatch):
    emptied = []
    add_command(monkeypatch, "F_FULLFSYNC", F_FULLFSYNC, lambda fd: emptied.append(os.fstat(fd)))

    def was_emptied_for(path):
        return any(os.path.samestat(path.stat(), status) for status in emptied)

    ms.BloomFilter(10).save(tmp_path / "f.mset")
    assert was_emptied_for(tmp_path / "f.mset") and was_emptied_for(tmp_path)
    with ms.BloomFilter.open(tmp_path / "f.mset") as shared:
        emptied.clear()
        shared.flush()
        assert was_emptied_for(tmp_path / "f.mset")

    paths, synced = [tmp_path / str(number) for number in range(300)], []
    for path in paths:
        path.touch()
    emptied.clear()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, len(emptied))))
    system.sync_files(list(map(str, paths)))
    assert sorted(synced) == sorted((path.stat().st_ino, 0) for path in paths) and len(emptied) == 1


def test_a_cache_that_cannot_be_emptied_is_an_error_unless_there_is_none(tmp_path, monkeypatch):
    def fail(fd):
        raise OSError(number, os.strerror(number))

    add_command(monkeypatch, "F_FULLFSYNC", F_FULLFSYNC, fail)
    number = errno.ENOTSUP
    ms.BloomFilter(10).save(tmp_path / "f.mset")
    number = errno.EIO
    with pytest.raises(OSError, match="Input/output error"):
        ms.BloomFilter(10).save(tmp_path / "g.mset")
    assert os.listdir(tmp_path) == ["f.mset"]


def test_a_folder_has_its_stored_spelling(tmp_path, monkeypatch):
    add_command(monkeypatch, "F_GETPATH", F_GETPATH, lambda fd: b"/Users/Data".ljust(1024, b"\0"))
    assert system.real_path(tmp_path) == "/Users/Data"
    assert system.real_path(tmp_path / "new/a.txt") == "/Users/Data/new/a.txt"


@pytest.mark.parametrize("names", [("a.jsonl", "A.jsonl"), ("\xe9.jsonl", "e\u0301.jsonl")])
def test_outputs_that_could_be_one_file_are_refused(tmp_path, names):
    inputs = [write_jsonl(tmp_path / str(at) / name, ["a"]) for at, name in enumerate(names)]
    with pytest.raises(ValueError, match="would both be written"):
        ms.dedup(inputs, tmp_path / "out")


def test_the_finders_file_leaves_a_folder_empty(tmp_path):
    (tmp_path / ".DS_Store").touch()
    with ms.SeenSet(tmp_path) as seen:
        assert seen.add("a")
