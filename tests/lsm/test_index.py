import json
import shutil

import numpy as np
import pytest

from maybeset import IncompatibleError
from maybeset.core.keys import hash_many
from maybeset.lsm.index import DigestIndex

SMALL = 100_000


def digests(numbers):
    return hash_many(np.asarray(numbers, np.int64), None)


def first_places(numbers):
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return first[inverse]


@pytest.mark.parametrize("memory", [16_000, SMALL, 3_000_000, 100_000_000])
@pytest.mark.parametrize("batch", [300, 50_000])
def test_a_set_answers_as_numpy_does(tmp_path, memory, batch):
    numbers = np.random.default_rng(0).integers(0, 150_000, 200_000 if memory > SMALL else 50_000)
    index = DigestIndex(tmp_path, memory, durable=False)
    pieces = np.array_split(digests(numbers), len(numbers) // batch)
    new = np.concatenate([index.add_many(piece) for piece in pieces])
    assert np.array_equal(new, first_places(numbers) == np.arange(len(numbers)))
    assert len(index) == new.sum()
    asked = np.arange(200_000)
    assert np.array_equal(index.contains_many(digests(asked)), np.isin(asked, numbers))


@pytest.mark.parametrize("memory", [SMALL, 100_000_000])
@pytest.mark.parametrize("reopened_memory", [20_000, SMALL])
def test_a_map_keeps_first_values_across_a_reopening(tmp_path, memory, reopened_memory):
    numbers = np.random.default_rng(1).integers(0, 30_000, 40_000)
    index = DigestIndex(tmp_path, memory, values=True)
    stored = index.setdefault_many(digests(numbers), np.arange(len(numbers)))
    assert np.array_equal(stored, first_places(numbers))
    for _ in range(2):
        snapshot = json.loads(json.dumps(index.prepare()))
        index.committed()
        index.setdefault_many(digests(range(50_000, 70_000)), np.arange(20_000))
        index.close()
        index = DigestIndex(tmp_path, reopened_memory, values=True, snapshot=snapshot)
        assert np.array_equal(index.get_many(digests(numbers)), stored)
        assert (index.get_many(digests(range(50_000, 70_000))) == -1).all()
        assert index.contains_many(digests([numbers[0], -1])).tolist() == [True, False]


@pytest.mark.parametrize("memory", [SMALL, 10_000_000])
def test_digests_that_are_far_from_uniform_stay_exact(tmp_path, memory):
    top = 2**64 - 1
    lows = [0, 1, 2, 2**63, top - 1, top]
    odd = np.array([(low, high) for high in [*range(300), top] for low in lows], np.uint64)
    index = DigestIndex(tmp_path, memory)
    assert index.add_many(odd[::2]).all()
    assert index.add_many(digests(range(10_000))).all()
    assert index.add_many(odd).tolist() == [False, True] * (len(odd) // 2)
    reopened = DigestIndex(tmp_path, memory, snapshot=index.prepare())
    assert reopened.contains_many(odd).all()
    assert len(reopened) == len(odd) + 10_000


def test_a_small_index_that_is_not_durable_never_touches_the_disk(tmp_path):
    index = DigestIndex(tmp_path / "index", 100_000_000, durable=False)
    assert index.add_many(digests(range(500_000))).all()
    index.close()
    assert not (tmp_path / "index").exists()


def test_a_snapshot_stays_valid_until_a_later_one_is_committed(tmp_path):
    index = DigestIndex(tmp_path, SMALL)
    index.add_many(digests(range(10_000)))
    first = index.prepare()
    index.committed()
    index.add_many(digests(range(60_000)))
    second = index.prepare()
    index.add_many(digests(range(200_000)))
    for snapshot, count in (first, 10_000), (second, 60_000):
        copy = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-{count}"))
        found = DigestIndex(copy, SMALL, snapshot=snapshot).contains_many(digests(range(200_000)))
        assert np.array_equal(found, np.arange(200_000) < count)
    last = index.prepare()
    index.committed()
    named = {file["name"] for file in [*last["runs"], last["log"]]}
    assert {path.name for path in tmp_path.iterdir()} == named
    assert len(last["runs"]) <= 9


def test_prepare_writes_only_what_is_new(tmp_path):
    index = DigestIndex(tmp_path, 100_000_000)
    index.add_many(digests(range(300_000)))
    before = index.prepare()["log"]
    index.add_many(digests(range(300_010)))
    after = index.prepare()["log"]
    assert (after["name"], after["size_bytes"]) == (before["name"], before["size_bytes"] + 8 + 160)


def test_no_snapshot_starts_empty_and_spares_other_files(tmp_path):
    index = DigestIndex(tmp_path, SMALL)
    index.add_many(digests(range(10_000)))
    index.prepare()
    (tmp_path / "notes.log").write_text("mine")
    assert len(DigestIndex(tmp_path, SMALL)) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.log"]


def test_misuse_is_refused(tmp_path):
    keys, mapping = DigestIndex(tmp_path, SMALL), DigestIndex(tmp_path, SMALL, values=True)
    with pytest.raises(TypeError, match=r"\(n, 2\) of uint64"):
        keys.add_many(np.zeros(4, np.uint64))
    with pytest.raises(ValueError, match="sizes disagree"):
        mapping.setdefault_many(digests([1, 2]), np.arange(3))
    with pytest.raises(IncompatibleError, match="DIGEST, not DIGEST_WITH_VALUE"):
        DigestIndex(tmp_path, SMALL, values=True, snapshot=keys.prepare())
    keys.close()
    with pytest.raises(ValueError, match="closed"):
        keys.add_many(digests([1]))
