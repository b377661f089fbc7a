import json
from contextlib import closing

import numpy as np
import pytest

import maybeset as ms
from maybeset.execution.threads import Crew
from maybeset.lsm import shards
from maybeset.lsm.index import ABSENT, DigestIndex
from maybeset.lsm.shards import ShardedIndex


@pytest.fixture(autouse=True)
def splits_early(monkeypatch):
    monkeypatch.setattr(shards, "SPLIT_DIGESTS", 5000)
    monkeypatch.setattr(shards, "SPLIT_MEMORY_BYTES", 0)


@pytest.fixture
def crew():
    with closing(Crew(3)) as threads:
        yield threads


POOL = np.random.default_rng(0).integers(0, 2**64, (60_000, 2), np.uint64)
POOL[0, 0] = 0  # Stored under another digest.


def shard_folders(folder):
    return len(list(folder.glob("shard-*")))


@pytest.mark.parametrize("memory_bytes", [600_000, 50_000_000])
@pytest.mark.parametrize("values", [False, True])
def test_answers_are_those_of_a_dict(tmp_path, crew, memory_bytes, values):
    rng, model, count = np.random.default_rng(1), {}, 0
    index = ShardedIndex(tmp_path, memory_bytes, crew, values=values)
    for sizes in [3000, 0, 10], [], [4000], [1, 2], [20_000, 0, 9000], [30_000]:
        picks = [
            np.append(rng.integers(0, len(POOL), size), [0][:size]).astype(int) for size in sizes
        ]
        numbers = [np.arange(count, count := count + len(pick)) for pick in picks]
        expected = [
            list(map(model.setdefault, p.tolist(), n.tolist()))
            for p, n in zip(picks, numbers, strict=True)
        ]
        if values:
            found = index.setdefault_batches([POOL[pick] for pick in picks], numbers)
        else:
            found = index.add_batches([POOL[pick] for pick in picks])
            expected = [(n == e).tolist() for n, e in zip(numbers, expected, strict=True)]
        assert [answers.tolist() for answers in found] == expected
        snapshot = json.loads(json.dumps(index.prepare()))
        index.committed()
        index.close()
        index = ShardedIndex(tmp_path, memory_bytes, crew, values=values, snapshot=snapshot)
    assert len(index) == len(model) and shard_folders(tmp_path) == 32
    assert index.contains_many(POOL).tolist() == [at in model for at in range(len(POOL))]
    if values:
        assert index.get_many(POOL).tolist() == [model.get(at, ABSENT) for at in range(len(POOL))]


def test_a_whole_index_stays_valid_until_its_shards_are_committed(tmp_path, crew):
    with closing(DigestIndex(tmp_path, 200_000, values=True)) as whole:
        whole.setdefault_many(POOL[:30_000], np.arange(30_000))
        stored = whole.prepare()
    for commits in False, False, True:
        with closing(ShardedIndex(tmp_path, 10**7, crew, values=True, snapshot=stored)) as index:
            assert index.get_many(POOL[:30_001]).tolist() == [*range(30_000), ABSENT]
            index.setdefault_batches([POOL[30_000:]], [np.arange(30_000)])
            split = index.prepare()
            if commits:
                index.committed()
        assert bool(list(tmp_path.glob("*.run"))) != commits
    with closing(ShardedIndex(tmp_path, 10**6, values=True, snapshot=split)) as index:
        assert index.get_many(POOL).tolist() == [*range(30_000)] * 2


def test_a_split_after_a_snapshot_leaves_that_snapshot_whole(tmp_path):
    with closing(ShardedIndex(tmp_path, 10**7)) as index:
        index.add_batches([POOL[:6000]])
        stored = index.prepare()
        index.add_batches([POOL[6000:]])
        index.committed()
    with closing(ShardedIndex(tmp_path, 10**7, snapshot=stored)) as index:
        assert len(index) == 6000


@pytest.mark.parametrize(
    ("snapshot", "error"),
    [
        ({"version": 3, "shards": []}, ms.IncompatibleError),
        ({"version": 2, "shards": []}, ms.CorruptFileError),
        ({"version": 2, "shards": [{}] * 32}, ms.CorruptFileError),
        ({"version": 2, "shards": [None] * 32}, ms.CorruptFileError),
        ({"version": 1, "count": "many"}, ms.CorruptFileError),
    ],
)
def test_a_snapshot_that_does_not_fit_is_refused(tmp_path, snapshot, error):
    with pytest.raises(error):
        ShardedIndex(tmp_path, 10**6, snapshot=snapshot)
