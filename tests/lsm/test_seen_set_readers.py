"""`read_only=True` beside a writer."""

import multiprocessing
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import maybeset as ms

TINY = "20kB"
# Commit `n` holds the keys from 100 * n to 300 * n.
WRITER = """
import sys
import numpy as np
import maybeset as ms

with ms.SeenSet(sys.argv[1], "20kB") as seen:
    for n in range(120):
        seen.update(np.arange(300 * n, 300 * n + 300))
        seen.discard_many(np.arange(100 * n, 100 * n + 100))
        seen.commit()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_reader_sees_whole_commits_of_a_busy_writer_in_another_process(tmp_path):
    ms.SeenSet(tmp_path).close()
    reader, commits = ms.SeenSet(tmp_path, "50MB", read_only=True), [0]
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path]) as writer:
        while writer.poll() is None:
            for each in reader, ms.SeenSet(tmp_path, "50MB", read_only=True):
                held = np.flatnonzero(each.contains_many(np.arange(36_000)))
                commits.append(n := len(held) // 200)
                assert np.array_equal(held, np.arange(100 * n, 300 * n))
    assert writer.returncode == 0 and commits == sorted(commits)
    assert len(reader) == 24_000


def test_a_reader_changes_nothing_whatever_it_is_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    writer = ms.SeenSet(folder := tmp_path / "set")
    writer.update(range(5000))
    writer.commit()
    writer.add("uncommitted")
    (folder / "00000099.run").write_text("the writer's unfinished work")
    before = contents(folder)
    with ms.SeenSet(folder, TINY, read_only=True) as reader:  # The log does not fit its table.
        assert reader.contains_many(range(6000)).sum() == len(reader) == 5000
        assert 7 in reader and "uncommitted" not in reader
        writes = [
            *(lambda call=call: call(7) for call in (reader.add, reader.discard)),
            *(lambda call=call: call([7]) for call in (reader.update, reader.discard_many)),
            reader.unseen([7]).__enter__,
            reader.commit,
            reader.rollback,
        ]
        for write in writes:
            with pytest.raises(ms.MaybesetError, match="read_only=True"):
                write()
        assert list(tmp_path.iterdir()) == [folder]
    assert contents(folder) == before
    with pytest.raises(ValueError, match="closed"):
        len(reader)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_reader_goes_on_following(tmp_path):
    context, writer = multiprocessing.get_context("fork"), ms.SeenSet(tmp_path)
    reader, committed = ms.SeenSet(tmp_path, TINY, read_only=True), context.Event()

    def child():
        assert committed.wait(30) and reader.contains_many(range(3000)).all()

    (process := context.Process(target=child)).start()
    writer.update(range(3000))
    writer.commit()
    committed.set()
    process.join()
    assert process.exitcode == 0 and len(reader) == 3000


def test_what_a_reader_refuses(tmp_path):
    with pytest.raises(ValueError, match="needs the path"):
        ms.SeenSet(read_only=True)
    with pytest.raises(FileNotFoundError):
        ms.SeenSet(folder := tmp_path / "set", read_only=True)
    assert not folder.exists()
    with ms.SeenSet(folder, ttl=60) as writer:
        writer.add("cat")
    with pytest.raises(ValueError, match=r"has ttl=60\.0, not 5\.0"):
        ms.SeenSet(folder, ttl=5, read_only=True)
    reader = ms.SeenSet(folder, ttl=60, read_only=True)
    next(folder.glob("*.log")).write_bytes(b"")
    with pytest.raises(ms.CorruptFileError, match="cut short"):
        ms.SeenSet(folder, read_only=True)
    shutil.rmtree(folder)
    ms.SeenSet(folder).close()
    with pytest.raises(ms.MaybesetError, match="another set"):
        len(reader)
