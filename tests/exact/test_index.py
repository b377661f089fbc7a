import json

import numpy as np
import pytest

from maybeset.exact.index import DigestIndex
from maybeset.keys import hash_many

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
