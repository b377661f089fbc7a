import subprocess

import numpy as np
import pytest
from support.cli import COMMAND, error_of, run
from support.keys import lines

import maybeset as ms


def saved(path, structure, keys=()):
    structure.update(list(keys))
    structure.save(path)
    return path


@pytest.mark.parametrize("kind", [ms.CuckooFilter, ms.CountingBloomFilter])
def test_add_and_remove_work_on_copies(kind, tmp_path):
    path = saved(tmp_path / "f", kind(100, 1e-6), ["cat"])
    (tmp_path / "keys.txt").write_text("cat\ndog\n")
    run("add", path, tmp_path / "keys.txt")
    run("remove", path, "--key", "cat", "-k", "dog")
    assert ms.load(path).contains_many(["cat", "dog"]).tolist() == [True, False]
    before = path.read_bytes()
    assert "'dog'" in error_of("remove", path, stdin=b"cat\ndog\n")
    assert path.read_bytes() == before


def test_a_change_that_fails_leaves_the_file_as_it_was(tmp_path):
    path = saved(tmp_path / "f", ms.BloomFilter(100))
    before = path.read_bytes()
    assert "--kind scalable" in error_of("add", path, stdin=lines(range(1000)))
    assert "line 2" in error_of("add", path, stdin=b"cat\n\xff\n")
    assert "counting or cuckoo" in error_of("remove", path, "-k", "cat")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
    with ms.BloomFilter.open(path):
        assert "open for writing" in error_of("add", path, "-k", "cat")
    ms.FuseFilter([]).save(path)
    assert "cannot add" in error_of("add", path, "-k", "cat")


def test_commands_at_once_lose_nothing(tmp_path):
    path = saved(tmp_path / "f", ms.CuckooFilter(5_000_000, 1e-6), range(1000))
    changes = [("remove", 0), ("add", 1000), ("add", 2000), ("add", 3000)]
    waiting = subprocess.Popen([*COMMAND, "add", path], stdin=subprocess.PIPE)
    processes = [
        subprocess.Popen([*COMMAND, verb, path], stdin=subprocess.PIPE) for verb, _ in changes
    ]
    for process, (_, first) in zip(processes, changes, strict=True):
        process.stdin.write(lines(range(first, first + 1000)))
    for process in processes:
        process.stdin.close()
    assert [process.wait(120) for process in processes] == [0] * 4
    waiting.communicate(b"4000\n")
    assert np.flatnonzero(ms.load(path).contains_many(range(5000))).tolist() == [*range(1000, 4001)]


@pytest.mark.parametrize("kind", [ms.BloomFilter, ms.CuckooFilter, ms.TopK])
def test_merge_joins_files_also_into_one_of_them(kind, tmp_path):
    a, b = saved(tmp_path / "a", kind(100), ["cat"]), saved(tmp_path / "b", kind(100), ["dog"])
    run("merge", a, b, "-o", a)
    assert ms.load(a) == ms.load(saved(b, kind(100), ["cat", "dog"]))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (ms.BloomFilter(100), ms.BloomFilter(200), "100 and 200"),
        (ms.BloomFilter(100), ms.CountMinSketch(), "with a CountMinSketch"),
        (ms.BloomFilter(100), ms.BloomFilter(100), "do not fit"),
        (ms.ScalableBloomFilter(), ms.ScalableBloomFilter(), "cannot be merged"),
    ],
)
def test_merge_says_why_it_cannot(first, second, message, tmp_path):
    a, b = saved(tmp_path / "a", first, range(100)), saved(tmp_path / "b", second, range(100, 200))
    assert message in error_of("merge", a, b, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
