"""`BloomFilter.open`: one file, many writing processes."""

import multiprocessing
import operator
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from contract.kind import OTHER_SECRET, SECRET
from support.containers import is_sealed
from support.processes import FORK, forked, in_child, run_together
from support.racing import race

import maybeset as ms


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shared.mset"


def test_an_existing_file_is_opened_and_never_wiped(path):
    with ms.BloomFilter.open(path, 1000, 0.001, secret=SECRET) as seen:
        assert seen.add("cat")
    stored = path.read_bytes()
    for arguments, secret, message in (
        ((2000,), SECRET, "capacity 1000, not 2000"),
        ((1000, 0.01), SECRET, "error_rate 0.001, not 0.01"),
        ((), None, "secret"),
        ((), OTHER_SECRET, "secret"),
    ):
        with pytest.raises(ms.IncompatibleError, match=message):
            ms.BloomFilter.open(path, *arguments, secret=secret)
    for arguments in ((), (1000,), (1000, 0.001)):
        with ms.BloomFilter.open(path, *arguments, secret=SECRET) as seen:
            assert not seen.add("cat")
    assert path.read_bytes() == stored and os.listdir(path.parent) == [path.name]


def test_other_files_are_refused_and_left_alone(path):
    with pytest.raises(FileNotFoundError):
        ms.BloomFilter.open(path)
    whole = ms.BloomFilter(100).to_bytes()
    for data in (
        b"",
        b"notes",
        whole[:-1],
        whole[:-1] + b"\1",
        ms.ClassicBloomFilter(100).to_bytes(),
    ):
        path.write_bytes(data)
        with pytest.raises((ms.CorruptFileError, ms.IncompatibleError), match=path.name):
            ms.BloomFilter.open(path, 100)
        assert path.read_bytes() == data


def test_a_link_to_a_file_that_is_not_there_yet_is_followed(path):
    (link := path.with_name("link")).symlink_to(path)
    with ms.BloomFilter.open(link, 100) as seen:
        seen.add("cat")
    assert "cat" in ms.load(path)


def test_the_last_close_seals_the_file(path):
    first, second = ms.BloomFilter.open(path, 1000), ms.BloomFilter.open(path)
    mapped = ms.load(path, mmap=True)
    first.add("cat")
    first.flush()
    assert "cat" in second and "cat" in mapped and first == second == ms.load(path)
    first.close()
    for saver in (second, ms.BloomFilter(10)):
        with pytest.raises(ms.MaybesetError, match="open for writing"):
            saver.save(path)
    second.save(snapshot := path.with_name("snapshot.mset"))
    assert is_sealed(snapshot) and not is_sealed(path)
    second.close()
    assert path.read_bytes() == snapshot.read_bytes()


def test_dropping_the_filter_or_exiting_seals_the_file(path):
    ms.BloomFilter.open(path, 1000).add("cat")
    assert is_sealed(path)
    code = (
        "import maybeset, sys; sys.kept = maybeset.BloomFilter.open(sys.argv[1]); sys.kept.add(7)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert is_sealed(path) and ms.load(path).contains_many(["cat", 7]).all()


def test_a_copy_is_private_and_a_union_is_shared(path):
    with ms.BloomFilter.open(path, 1000) as seen, ms.BloomFilter.open(path) as again:
        private = seen.copy()
        private.add("cat")
        assert "cat" not in again
        seen |= private
        seen |= again
        assert "cat" in again
        again.clear()
        assert "cat" not in seen


def rename_another_over(path):
    ms.BloomFilter(1000).save(other := path.with_name("other"))
    other.rename(path)


@pytest.mark.parametrize(
    "lose", [rename_another_over, os.unlink, lambda at: at.rename(f"{at}.old")]
)
def test_writers_are_told_when_the_file_has_lost_its_name(path, lose):
    with ms.BloomFilter.open(path, 1000) as seen:
        seen.add("cat")
        lose(path)
        for write in (
            lambda: seen.add("dog"),
            lambda: seen.update(["dog"]),
            lambda: seen.add_many(np.arange(5000)),
            lambda: operator.ior(seen, ms.BloomFilter(1000)),
            seen.clear,
            seen.flush,
        ):
            with pytest.raises(ms.MaybesetError, match=f"{path.name} was replaced"):
                write()
        assert "cat" in seen.copy() and "dog" not in seen


def test_opening_and_closing_leaks_no_descriptor(path):
    before, closed = len(os.listdir("/proc/self/fd")), []
    for _ in range(3):
        with ms.BloomFilter.open(path, 1000) as seen:
            closed.append(seen)
        with pytest.raises(ms.IncompatibleError):
            ms.BloomFilter.open(path, 1)
    assert len(os.listdir("/proc/self/fd")) <= before


def test_processes_race_to_create_fill_and_close_one_file(path):
    count = 200_000
    wins = np.frombuffer(FORK.RawArray("b", 4 * count), np.bool_).reshape(4, count)

    def write(row):
        with ms.BloomFilter.open(path, 2 * count, 1e-6) as seen:
            wins[row, :3000] = [seen.add(key) for key in range(3000)]
            rest = np.arange(3000, count)
            wins[row, 3000:] = seen.add_many(rest if row % 2 else rest.tolist())
            seen.update(np.arange(count + row, 2 * count, 4))

    run_together(*(partial(write, row) for row in range(4)))
    assert (wins.sum(axis=0) == 1).all()
    assert is_sealed(path) and ms.load(path).contains_many(np.arange(2 * count)).all()


def test_forked_children_exclude_each_other_through_an_inherited_filter(path):
    keys = np.arange(1_000_000)
    wins = np.frombuffer(FORK.RawArray("b", 2 * len(keys)), np.bool_).reshape(2, -1)
    with ms.BloomFilter.open(path, len(keys)) as seen:
        run_together(*(lambda row=row: np.copyto(row, seen.add_many(keys)) for row in wins))
        in_child(seen.close)
        assert not is_sealed(path)
        assert wins.sum(axis=0).max() == 1 and seen.contains_many(keys).all()
    assert is_sealed(path)


def test_spawned_workers_write_through_a_pickle(path):
    keys = np.arange(200_000)
    with ms.BloomFilter.open(path, len(keys), 1e-9, secret=SECRET) as seen:
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            wins = pool.map(seen.add_many, [keys] * 4, 1)
        assert (np.sum(wins, axis=0) == 1).all() and seen.contains_many(keys).all()
    assert is_sealed(path)


def test_threads_race_through_two_handles(path):
    keys = np.arange(50_000)
    with ms.BloomFilter.open(path, len(keys), 1e-9) as first, ms.BloomFilter.open(path) as second:
        wins = race(*(partial(seen.add_many, keys) for seen in (first, second) * 2))
    assert (np.sum(wins, axis=0) == 1).all()


def test_the_capacity_is_shared(path):
    with ms.BloomFilter.open(path, 1000) as seen:
        in_child(lambda: seen.update(range(1000)))
        with pytest.raises(ms.FilterFullError):
            seen.update(range(1000, 2000))


def test_opposite_unions_of_two_files_do_not_deadlock(path):
    with ms.BloomFilter.open(path, 10**5) as one, ms.BloomFilter.open(f"{path}2", 10**5) as two:
        one.add("cat"), two.add("dog")
        run_together(
            lambda: [operator.ior(one, two) for _ in range(200)],
            lambda: [operator.ior(two, one) for _ in range(200)],
        )
        assert one == two and "dog" in one


def test_a_killed_writer_loses_no_key_and_blocks_nobody(path):
    added = FORK.RawValue("q", 0)

    def write():
        seen = ms.BloomFilter.open(path, 2_000_000)
        while True:
            start = added.value % 1_000_000
            seen.update(np.arange(start, start + 5000))
            added.value += 5000

    for _ in range(5):
        before = added.value
        with forked(write) as child:
            while added.value == before and child.is_alive():
                time.sleep(0.001)
        keys = np.arange(min(added.value, 1_000_000))
        assert not is_sealed(path) and ms.load(path).contains_many(keys).all()
        with pytest.raises(ms.MaybesetError, match="writer died"):
            ms.BloomFilter(10).save(path)
    with ms.BloomFilter.open(path) as seen:
        seen.add("after")
    assert is_sealed(path) and len(keys) and ms.load(path).contains_many(keys).all()


def test_a_mapping_that_is_closed_under_a_batch_raises(path):
    seen, keys = ms.BloomFilter.open(path, 10**6), np.arange(10**6)

    def write():
        with pytest.raises(ValueError, match="closed"):
            while True:
                seen.update(keys)

    race(write, lambda: (time.sleep(0.01), seen.close()))
    assert is_sealed(path) and ms.load(path).capacity == 10**6
