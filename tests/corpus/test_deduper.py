import errno
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.near import families, prose

import maybeset as ms
from maybeset.corpus.steps.near_judge import NearJudge

TEXTS = ["cat", None, "dog", "", "cat", prose(0), "CAT", None, prose(0) + " é", ""]
REMOVED = {"exact": [4], "near": [4, 6, 8]}

COLUMNS = {
    "list": list,
    "generator": iter,
    "bytes": lambda texts: [text and text.encode() for text in texts],
    "numpy objects": lambda texts: np.array(texts, object),
    "numpy strings": lambda texts: np.array([text or "" for text in texts]),
    "arrow": pa.array,
    "arrow views": lambda texts: pa.array(texts, pa.string_view()),
    "arrow slice": lambda texts: pa.array(["dog", *texts], pa.large_string())[1:],
    "arrow chunks": lambda texts: pa.chunked_array([texts[:3], [], texts[3:]], pa.string()),
    "arrow dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "pandas": pd.Series,
    "pandas objects": lambda texts: pd.Series([text or np.nan for text in texts], dtype=object),
}


@pytest.mark.parametrize("mode", REMOVED)
@pytest.mark.parametrize("column", COLUMNS)
def test_every_kind_of_column_gives_the_same_mask(mode, column):
    with ms.Deduper(mode) as deduper:
        keep = deduper.add_many(COLUMNS[column](TEXTS))
        assert np.flatnonzero(~keep).tolist() == REMOVED[mode]
        assert deduper.add_many(TEXTS).tolist() == [not text for text in TEXTS]


@pytest.mark.parametrize("nothing", [[], pa.array([], pa.string()), pa.nulls(2), np.array([])])
def test_batches_without_text(nothing):
    with ms.Deduper("near") as deduper:
        keep = deduper.add_many(nothing)
    assert (keep.dtype, keep.tolist()) == (bool, [True] * len(nothing))


def test_exact_equals_a_set_past_its_memory():
    texts = [f"{n} \ud800" for n in np.random.default_rng(0).integers(0, 80_000, 100_000)]
    seen = set()
    with ms.Deduper(memory="1MB") as deduper:
        assert deduper.add_many(texts).tolist() == [not (t in seen or seen.add(t)) for t in texts]


def test_workers_memory_and_calls_change_nothing():
    texts = families(900)
    with ms.Deduper("near", workers=1) as one, ms.Deduper("near", workers=4, memory="1MB") as other:
        keep = one.add_many(texts)
        parts = [other.add_many(texts[:100]), other.add_many(pa.array(texts[100:]))]
    assert (np.concatenate(parts) == keep).all()
    assert 0.3 < keep.mean() < 0.7


def test_of_racing_threads_one_keeps_each_text():
    texts = [prose(number, 30) for number in range(200)]
    with ms.Deduper("near") as deduper, ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(deduper.add_many, [texts] * 4)).tolist() == [1] * 200


def test_threshold_and_ngram_are_used():
    texts = [prose(0, 100), prose(0, 70), " ".join(reversed(prose(0, 100).split()))]
    for options, expected in [
        ({}, [1, 1, 1]),
        ({"threshold": 0.5}, [1, 0, 1]),
        ({"ngram": 1}, [1, 1, 0]),
    ]:
        with ms.Deduper("near", **options) as deduper:
            assert deduper.add_many(texts).tolist() == expected


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ("cat", "one text, not a batch"),
        (["cat", 7], "at position 1: a text is str or bytes, not int"),
        (pa.array([7]), "not int64"),
        (pa.table({"text": ["cat"]}), "pass one of its columns"),
        (pd.DataFrame({"text": ["cat"]}), "pass one of its columns"),
        ({"text": ["cat"]}, "pass one of its columns"),
    ],
)
def test_what_is_not_text_is_refused_and_nothing_is_remembered(batch, message):
    with ms.Deduper() as deduper:
        with pytest.raises(TypeError, match=message):
            deduper.add_many(batch)
        assert deduper.add_many(["cat"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "lines"}, "one of exact, near"),
        ({"threshold": 0.9}, "not for mode exact"),
        ({"mode": "near", "threshold": 80}, r"from 0\.4 to 1, not 80"),
        ({"mode": "near", "memory": 1000}, "at least 1 MB, not 1 kB"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ms.Deduper(**options)


def test_a_retry_after_a_failure_does_not_drop_everything(monkeypatch):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with ms.Deduper("near") as deduper:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(NearJudge, "_judge", full_disk)
            deduper.add_many(["cat"])
        with pytest.raises(ms.MaybesetError, match="interrupted"):
            deduper.add_many(["cat"])


def test_a_forked_child_is_refused_and_leaves_the_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ms.Deduper("near") as deduper:
        if not (child := os.fork()):
            try:
                with deduper:
                    deduper.add_many(["cat"])
            except ms.MaybesetError:
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert list(tmp_path.iterdir())


def test_closing_or_dropping_removes_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    closed, dropped = ms.Deduper("near"), ms.Deduper("near")
    assert len(list(tmp_path.iterdir())) == 2
    closed.close()
    closed.close()
    del dropped
    assert not list(tmp_path.iterdir())
    with pytest.raises(ms.MaybesetError, match="closed"):
        closed.add_many(["cat"])
