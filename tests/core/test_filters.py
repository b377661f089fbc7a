"""What is particular to the three Bloom filters: filling up, growing and combining."""

import operator
import os
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from contract.kind import SECRET
from support import containers, reference
from support.racing import race

import maybeset as ms

fixed = pytest.mark.parametrize("kind", [ms.BloomFilter, ms.ClassicBloomFilter])


def holding(kind, keys, capacity=10_000, **options):
    seen = kind(capacity, **options)
    seen.update(keys)
    return seen


@fixed
@pytest.mark.parametrize("batch", [list, iter, np.array, lambda keys: pa.array(map(str, keys))])
@pytest.mark.parametrize("rate", [0.1, 0.01, 1e-6])
def test_ten_times_the_capacity_stops_where_single_adds_stop(kind, batch, rate):
    singly, answers = kind(3000, rate), []
    with pytest.raises(ms.FilterFullError, match=r"3,000 keys.*ScalableBloomFilter"):
        for key in range(30_000):
            answers.append(singly.add(key))
    seen = kind(3000, rate)
    with pytest.raises(ms.FilterFullError) as full:
        seen.add_many(batch(range(30_000)))
    for error in (full.value, pickle.loads(pickle.dumps(full.value))):
        assert error.consumed == len(answers) > 3000 and error.answers.tolist() == answers
    assert seen == singly and seen.contains_many(range(len(answers))).all()
    assert rate < seen.estimated_error_rate < 2 * rate


@fixed
def test_a_full_filter_stays_as_it_is_and_takes_repeats(kind):
    seen, keys = kind(100), iter(range(10_000))
    with pytest.raises(ms.FilterFullError) as full:
        seen.update(keys)
    refused = full.value.consumed
    assert next(keys) == refused + 1
    for stored in (seen, ms.from_bytes(seen.to_bytes()), seen.copy()):
        with pytest.raises(ms.FilterFullError):
            stored.add(refused)
        assert not stored.add(0) and not stored.add_many(range(refused)).any()
        assert stored.to_bytes() == seen.to_bytes()


def test_one_key_a_million_times_does_not_grow_a_scalable_filter():
    seen = ms.ScalableBloomFilter(initial_capacity=1)
    before = seen.size_bytes
    assert seen.add_many(np.zeros(1_000_000, np.int64)).sum() == 1
    assert (seen.size_bytes, seen.estimated_count, seen.capacity) == (before, 1, 1)
    seen.update(range(10_000))
    grown = seen.to_bytes()
    seen.update(range(10_000))
    assert seen.to_bytes() == grown and seen.capacity == 16_384


def test_a_classic_filter_given_bits_never_refuses():
    seen = ms.ClassicBloomFilter(bits=100, hashes=3)
    seen.update(range(10_000))
    assert (seen.capacity, seen.error_rate, seen.estimated_error_rate) == (None, None, 1)
    assert seen | seen.copy() == seen and "bits=100, hashes=3" in repr(seen)
    shape = {"bits": 100, "hashes": 3}
    assert seen.positions("cat") == reference.classic_positions(shape, *reference.hash_key("cat"))


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (partial(ms.BloomFilter, 0), ValueError),
        (partial(ms.BloomFilter, -1), ValueError),
        (partial(ms.BloomFilter, 1.5), ValueError),
        (partial(ms.BloomFilter, "10"), TypeError),
        (partial(ms.BloomFilter, True), TypeError),
        (partial(ms.BloomFilter, 10, 1e-25), ValueError),
        (partial(ms.BloomFilter, 1e13), MemoryError),
        (partial(ms.ScalableBloomFilter, 1000), TypeError),
        (ms.ClassicBloomFilter, TypeError),
        (partial(ms.ClassicBloomFilter, bits=10), TypeError),
        (partial(ms.ClassicBloomFilter, 10, bits=10, hashes=1), TypeError),
        (partial(ms.ClassicBloomFilter, bits=10, hashes=256), ValueError),
        (partial(ms.ClassicBloomFilter, bits=10**400, hashes=1), MemoryError),
        (partial(ms.BloomFilter(10).__init__, 10), TypeError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make()


@pytest.mark.parametrize("rate", [1e-24, 0.5, 0.999999, np.float32(0.25)])
@pytest.mark.parametrize("capacity", [1, 1e3, np.int16(300)])
def test_extreme_arguments(capacity, rate):
    for seen in (
        ms.BloomFilter(capacity, rate),
        ms.ClassicBloomFilter(capacity, rate),
        ms.ScalableBloomFilter(initial_capacity=capacity, error_rate=rate),
    ):
        seen.update(range(int(capacity)))
        assert ms.from_bytes(seen.to_bytes()).contains_many(range(int(capacity))).all()


@fixed
def test_union_and_intersection(kind):
    left, right = holding(kind, range(6000)), holding(kind, range(4000, 10_000))
    union, common = left | right, left & right
    assert union == holding(kind, range(10_000)) and left == holding(kind, range(6000))
    assert common.contains_many(range(4000, 6000)).all()
    assert common.contains_many(range(4000)).mean() < 0.01
    for combine, expected in ((operator.ior, union), (operator.iand, common)):
        target = left.copy()
        assert combine(target, right) is target and target == expected
        assert combine(target, target) == expected


@fixed
def test_a_union_that_would_overfill_raises_and_changes_nothing(kind):
    left = holding(kind, range(8000))
    before = left.to_bytes()
    with pytest.raises(ms.FilterFullError, match="union"):
        left |= holding(kind, range(8000, 16_000))
    assert left.to_bytes() == before


@fixed
@pytest.mark.parametrize("combine", [operator.or_, operator.and_])
def test_a_combined_filter_takes_its_capacity_and_no_more_than_is_safe(kind, combine):
    seen = combine(holding(kind, range(9000)), holding(kind, range(500, 9500)))
    seen.update(range(10_000))
    with pytest.raises(ms.FilterFullError):
        seen.update(range(100_000))
    assert seen.estimated_error_rate < 0.02


@fixed
@pytest.mark.parametrize("combine", [operator.or_, operator.and_, operator.ior, operator.iand])
def test_only_like_filters_combine(kind, combine):
    for other, message in (
        (kind(200), "capacity differs: 100 and 200"),
        (kind(100, 0.02), "error_rate differs: 0.01 and 0.02"),
        (kind(100, secret=SECRET), "secret"),
        (ms.ScalableBloomFilter(), f"{kind.__name__} with a ScalableBloomFilter"),
    ):
        with pytest.raises(ms.IncompatibleError, match=message):
            combine(kind(100), other)
    with pytest.raises(TypeError):
        combine(kind(100), {"cat"})


@fixed
def test_a_mapped_filter_combines_only_into_a_copy(kind, tmp_path):
    holding(kind, ["cat"]).save(tmp_path / "cat.mset")
    mapped, other = ms.load(tmp_path / "cat.mset", mmap=True), holding(kind, ["dog"])
    assert mapped | other == other | mapped == holding(kind, ["cat", "dog"])
    with pytest.raises(ValueError, match="read-only"):
        mapped |= other


def test_opposite_unions_race_with_adds_and_lose_nothing():
    left, right = ms.BloomFilter(100_000), ms.BloomFilter(100_000)
    race(
        lambda: [operator.ior(left, right) for _ in range(30)],
        lambda: [operator.ior(right, left) for _ in range(30)],
        lambda: [left.add(key) for key in range(10_000)],
        lambda: right.update(np.arange(10_000, 50_000)),
    )
    assert (left | right).contains_many(np.arange(50_000)).all()


def test_files_and_pickles_do_not_depend_on_the_hash_seed():
    keys = ["cat", b"dog", ("a", 1), -1]
    code = f"""
import pickle, sys, maybeset
data, pickled = pickle.load(sys.stdin.buffer)
assert all(seen.contains_many({keys}).all() for seen in (maybeset.from_bytes(data), pickled))
assert not {{"pyarrow", "rich", "typer"}} & set(sys.modules)
"""
    sent = holding(ms.BloomFilter, keys).to_bytes(), holding(ms.BloomFilter, keys, secret=SECRET)
    environment = {**os.environ, "PYTHONHASHSEED": "4321"}
    subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(sent), env=environment, check=True
    )


def test_a_subclass_may_override_add():
    class Lowered(ms.BloomFilter):
        def add(self, key):
            return super().add(key.lower())

    class Further(Lowered):
        pass

    seen = Further(10)
    assert seen.add("CAT") and "cat" in seen and type(seen.copy()) is Further


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "version 2.*version 1"), ({"flags": 2}, "flags 2"), ({}, "'sieve'")],
)
def test_a_file_from_the_future_is_incompatible(change, message):
    description, sections = containers.split(ms.BloomFilter(10).to_bytes())
    with pytest.raises(ms.IncompatibleError, match=message):
        ms.from_bytes(containers.join({**description, "kind": "sieve"}, sections, **change))


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"\xff", b"[" * 200_000, b"9" * 100_000, b" " * 2**24 + b"{}"], ids=len
)
def test_a_description_that_is_no_object_is_corrupt(text):
    with pytest.raises(ms.CorruptFileError, match="description"):
        ms.from_bytes(containers.join(text, []))
