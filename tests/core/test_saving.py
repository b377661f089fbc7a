"""A save leaves the old file or the new one."""

import os
import resource
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest
from support.processes import FORK, forked, in_child

import maybeset as ms


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.mset"


def holding(keys, capacity=100):
    seen = ms.BloomFilter(capacity)
    seen.update(keys)
    return seen


def test_a_kill_during_a_save_leaves_a_whole_file(path):
    versions = [holding(np.arange(at, at + 1000), 2_000_000) for at in (0, 1000)]
    versions[0].save(path)
    for attempt in range(12):
        started = FORK.Event()

        def save_for_ever(started=started):
            started.set()
            while True:
                for version in reversed(versions):
                    version.save(path)

        with forked(save_for_ever):
            assert started.wait(30)
            time.sleep(0.001 * attempt)
        assert ms.load(path) in versions


@pytest.mark.parametrize(
    ("step", "survivor"), [("fsync", "old"), ("replace", "old"), ("unlink", "new")]
)
def test_a_kill_at_each_step_of_a_save(path, step, survivor):
    holding(["old"]).save(path)

    def save():
        setattr(os, step, lambda *_: signal.raise_signal(signal.SIGKILL))
        holding(["new"]).save(path)

    with forked(save) as child:
        child.join(60)
        assert child.exitcode == -signal.SIGKILL
    assert ms.load(path) == holding([survivor])


def test_a_write_that_fails_keeps_the_old_file_and_leaves_no_draft(path):
    holding(["old"]).save(path)

    def save():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        with pytest.raises(OSError, match=path.name):
            holding(["new"], 100_000).save(path)

    in_child(save)
    assert ms.load(path) == holding(["old"]) and os.listdir(path.parent) == [path.name]


def test_a_save_follows_links_and_keeps_permissions(path):
    holding(["old"]).save(path)
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    holding(["new"]).save(link)
    assert link.is_symlink() and "new" in ms.load(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_errors_name_the_path_that_was_given(path):
    with pytest.raises(FileNotFoundError, match=r"seen\.mset/inner\.mset'"):
        holding([]).save(path / "inner.mset")
    with pytest.raises(FileNotFoundError, match=path.name):
        ms.load(path)
    os.mkfifo(path)
    for target in (path, path.parent):
        with pytest.raises(ValueError, match="not a regular file"):
            holding([]).save(target)


def test_verify_false_skips_the_checksum_and_nothing_else(path):
    data = holding(["cat"]).to_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert ms.load(path, mmap=True, verify=False).capacity == 100
    path.write_bytes(data[:-64])
    with pytest.raises(ms.CorruptFileError):
        ms.load(path, mmap=True, verify=False)


def test_a_file_loads_from_a_pipe():
    code = "import maybeset; assert 'cat' in maybeset.load('/dev/stdin')"
    subprocess.run([sys.executable, "-c", code], input=holding(["cat"]).to_bytes(), check=True)


def test_load_checks_the_kind_that_it_is_given(tmp_path):
    (saved := ms.BloomFilter(10)).save(path := tmp_path / "f.mset")
    assert ms.load(path, kind=ms.BloomFilter) == saved
    with pytest.raises(ms.IncompatibleError, match="holds a bloom, not a cuckoo"):
        ms.from_bytes(saved.to_bytes(), kind=ms.CuckooFilter)
    with pytest.raises(TypeError, match="kind must be a class"):
        ms.load(path, kind="bloom")
