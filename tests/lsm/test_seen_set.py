import multiprocessing
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.keys import NOT_KEYS, SPELLINGS, urls
from support.racing import race

import maybeset as ms

TINY = "20kB"  # Spills every 700 keys.


def test_keys_follow_the_common_rule():
    seen = ms.SeenSet()
    for first, *others in SPELLINGS:
        assert seen.add(first)
        assert all(key in seen for key in others)
        assert seen.contains_many([first, *others]).all()
    for key in NOT_KEYS:
        with pytest.raises(TypeError, match="not a key"):
            seen.add(key)
    with pytest.raises(TypeError, match="one key, not a batch"):
        seen.update("cat")
    assert len(seen) == len(SPELLINGS)


@pytest.mark.parametrize(
    "form", [iter, np.array, pa.array, pd.Series, lambda k: pa.chunked_array([k])]
)
def test_every_kind_of_batch_is_taken(form):
    keys, seen = urls(0, 3000), ms.SeenSet(memory=TINY)
    assert seen.add_many(form(keys[:1000] * 2)).tolist() == [True] * 1000 + [False] * 1000
    with seen.unseen(form(keys * 2)) as fresh:
        assert fresh == keys[1000:]
        assert {type(key) for key in fresh} <= {str, np.str_}
    assert seen.contains_many(form(keys)).all()


def test_single_keys_spill_and_merge():
    seen = ms.SeenSet(memory=TINY)
    assert all(map(seen.add, range(20_000)))
    assert not any(map(seen.add, range(20_000)))
    assert [key for key in range(19_000, 30_000) if key in seen] == list(range(19_000, 20_000))
    assert 1 <= seen.stats.runs <= 9
    assert seen.stats.memory_bytes <= 20_000 < 16 * len(seen) <= seen.stats.disk_bytes


def test_a_bad_key_stops_a_batch_and_says_how_far_it_came():
    seen = ms.SeenSet(memory=TINY)
    with pytest.raises(TypeError, match="at position 1001") as caught:
        seen.add_many([*range(1000), 0, None, "later"])
    assert caught.value.consumed == 1001
    assert caught.value.answers.tolist() == [True] * 1000 + [False]
    assert len(seen) == 1000


def test_a_failed_unseen_block_marks_nothing(tmp_path):
    with ms.SeenSet(tmp_path) as seen:
        with pytest.raises(ConnectionError), seen.unseen(["a", "b"]):
            raise ConnectionError
        with seen.unseen(["b", b"b", "a"]) as fresh:
            assert fresh == ["b", "a"]
            fresh.clear()
        assert (len(seen), seen.stats.uncommitted) == (2, 0)


def test_unseen_yields_the_first_item_for_each_new_key():
    seen, rows = ms.SeenSet(), [{"id": id, "row": n} for n, id in enumerate([1, 2, "1", None, 3])]
    seen.add(2)
    with pytest.raises(TypeError, match="None is not a key"), seen.unseen(rows, lambda r: r["id"]):
        pass
    with seen.unseen(iter(rows), key=lambda row: row["id"], skip_nulls=True) as fresh:
        assert fresh == [rows[0], rows[4]] and fresh[0] is rows[0]
    with seen.unseen(("a", "B", "b"), key=str.lower) as fresh:
        assert fresh == ["a", "B"]
    with seen.unseen(np.eye(2)[[0, 1, 0]], key=np.ndarray.tobytes) as fresh:
        assert len(fresh) == 2
    with seen.unseen(pa.array(["a", None, "c"]), skip_nulls=True) as fresh:
        assert fresh == ["c"]
    assert len(seen) == 8


def test_of_racing_adds_exactly_one_is_new(tmp_path):
    keys = np.arange(30_000)
    with ms.SeenSet(tmp_path, "200kB") as seen:

        def with_commits():
            return [seen.commit() or seen.add_many(piece) for piece in np.split(keys, 20)]

        answers = race(
            lambda: [seen.add(key) for key in keys.tolist()],
            lambda: seen.add_many(keys),
            lambda: seen.add_many(keys[::-1].tolist())[::-1],
            lambda: np.concatenate(with_commits()),
        )
    assert (np.sum(answers, axis=0) == 1).all()
    assert ms.SeenSet(tmp_path).contains_many(keys).all()


def test_readers_see_committed_keys_throughout_rollbacks():
    seen, keys = ms.SeenSet(memory=TINY), np.arange(3000)
    seen.update(keys)
    seen.commit()

    def churn():
        for _ in range(10):
            seen.update(keys + 3000)
            seen.rollback()
        return len(seen) == 3000

    assert all(
        race(
            churn,
            lambda: all(seen.contains_many(keys).all() for _ in range(100)),
            lambda: all(key % 3000 in seen for key in range(100_000)),
        )
    )


def test_a_second_writer_is_refused_until_the_first_closes(tmp_path):
    code = f"import maybeset; print(len(maybeset.SeenSet({str(tmp_path)!r})))"
    with ms.SeenSet(tmp_path) as seen:
        seen.add("a")
        with pytest.raises(ms.MaybesetError, match="open in another SeenSet"):
            ms.SeenSet(tmp_path)
        other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert "open in another SeenSet" in other.stderr
    assert len(ms.SeenSet(tmp_path)) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_and_changes_nothing():
    seen = ms.SeenSet(memory=TINY)
    seen.update(range(3000))

    def child():
        assert seen.contains_many(range(3000)).all()
        for write in lambda: seen.add("new"), lambda: seen.update(["new"]), seen.commit:
            with pytest.raises(ms.MaybesetError, match="forked process can only read"):
                write()
        seen.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    seen.commit()
    assert seen.add("new")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("ttl", [None, 3600])
def test_a_child_forked_while_a_thread_writes_can_read(ttl):
    seen, keys, done = ms.SeenSet(memory=TINY, ttl=ttl), np.arange(3000), threading.Event()
    seen.update(keys)
    seen.commit()

    def churn():
        while not done.is_set():
            seen.update(np.arange(3000, 9000))
            seen.rollback()

    def child():
        assert seen.contains_many(keys).all() and 7 in seen
        assert len(seen) == seen.contains_many(np.arange(9000)).sum()
        with pytest.raises(ms.MaybesetError, match="forked process can only read"):
            seen.discard(7)

    (thread := threading.Thread(target=churn)).start()
    try:
        for _ in range(15):
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join()
            assert process.exitcode == 0
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("name", ["thesis.txt", "00000001.log", ".env"])
def test_a_folder_of_other_files_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        ms.SeenSet(tmp_path)
    with pytest.raises(NotADirectoryError):
        ms.SeenSet(tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_set_stays_where_it_was_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ms.SeenSet("deep/seen", TINY) as seen:
        monkeypatch.chdir("deep")
        seen.update(range(2000))
    assert len(ms.SeenSet("seen")) == 2000
    assert Path("seen/seen-set.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("closed", [True, False])
def test_a_temporary_set_leaves_nothing(tmp_path, monkeypatch, closed):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = ms.SeenSet(memory=TINY)
    seen.update(range(2000))
    assert list(tmp_path.glob("*/*.run"))
    if closed:
        seen.close()
    else:
        del seen
    assert not list(tmp_path.iterdir())


def test_misuse_is_refused(tmp_path):
    with pytest.raises(ValueError, match="memory must be at least 16 kB, not 256 B"):
        ms.SeenSet(tmp_path / "new", memory=256)
    with pytest.raises(MemoryError):
        ms.SeenSet(tmp_path / "new", memory="1PB")
    assert not (tmp_path / "new").exists()
    seen = ms.SeenSet(tmp_path)
    with pytest.raises(TypeError, match="one writer"):
        pickle.dumps(seen)
    seen.close()
    seen.close()
    assert repr(seen) == "<closed SeenSet>"
    uses = [seen.commit, seen.rollback, seen.__len__, lambda: 1 in seen, lambda: seen.update([1])]
    for use in uses:
        with pytest.raises(ValueError, match="closed"):
            use()


def test_the_golden_set_opens(tmp_path):
    golden = shutil.copytree(Path(__file__).parents[1] / "golden/seen-set", tmp_path / "set")
    with ms.SeenSet(golden) as seen:
        assert seen.contains_many(urls(0, 2000)).tolist() == [True] * 600 + [False] * 1400
        assert seen.stats.runs == 1
