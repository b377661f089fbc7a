"""The promises that every filter makes: its rate, no silent saturation, unions, copies."""

import copy
import math
import pickle
from functools import partial

import numpy as np
import pytest
from support.racing import race

import maybeset as ms
from maybeset.integrations import jvm
from maybeset.integrations.guava import GuavaBloomFilter as Guava
from maybeset.integrations.spark import SparkBloomFilter as Spark

each_kind = pytest.mark.parametrize("kind", [Guava, Spark])
OTHERS = np.arange(10**9, 10**9 + 500_000)


def holding(kind, keys, *size, **options):
    (seen := kind(*size, keys="long", **options)).update(keys)
    return seen


@pytest.mark.parametrize("kind", [Guava, Spark, partial(Spark, version=1)])
@pytest.mark.parametrize("rate", [0.03, 0.001])
def test_the_rate_at_capacity(kind, rate):
    seen = holding(kind, np.arange(100_000), 100_000, rate)
    expected = seen.estimated_error_rate * len(OTHERS)
    assert abs(seen.contains_many(OTHERS).sum() - expected) < 4 * math.sqrt(expected)
    assert seen.estimated_error_rate == pytest.approx(rate, rel=0.05)
    assert seen.estimated_count == pytest.approx(100_000, rel=0.01)


@pytest.mark.parametrize("kind", [Guava, Spark, partial(Spark, version=1)])
@pytest.mark.parametrize("count", [100, 200])
def test_the_estimate_tells_when_a_filter_is_too_small_for_its_rate(kind, count):
    seen = holding(kind, range(count), 200, 1e-6)
    measured = seen.contains_many(np.arange(10**9, 10**9 + 4_000_000)).mean()
    # The estimate errs high, most of all in a filter that is half empty.
    assert measured / 2 < seen.estimated_error_rate < 5 * measured and measured > 2e-6


@each_kind
@pytest.mark.parametrize("rate", [0.9, 0.5, 0.03, 0.001])
@pytest.mark.parametrize("loaded", [False, True])
def test_a_full_filter_refuses_keys_before_its_rate_doubles(kind, rate, loaded):
    seen = holding(kind, range(5000), 10_000, rate)
    seen = kind.from_bytes(seen.to_bytes(), keys="long") if loaded else seen
    keys = iter(range(10**6))
    with pytest.raises(ms.FilterFullError, match="higher error_rate") as stopped:
        seen.update(keys)
    taken = stopped.value.consumed
    assert taken >= 10_000 and next(keys) == taken + 1
    assert seen.contains_many(np.arange(taken)).all() and not seen.add(0)
    assert seen.contains_many(OTHERS).mean() < min(2 * seen.error_rate, 0.99)


@each_kind
def test_a_loaded_filter_infers_its_rate_or_is_told_it(kind):
    data = kind(10_000, 0.01, keys="long").to_bytes()
    inferred, told = (kind.from_bytes(data, keys="long", error_rate=rate) for rate in (None, 0.01))
    assert inferred.error_rate == pytest.approx(2**-6.5) and 10_000 < inferred.capacity < 10_500
    assert told.error_rate == 0.01 and told.capacity == pytest.approx(10_000, rel=0.002)


@each_kind
def test_a_file_that_java_overfilled_answers_and_says_so(kind):
    overfilled = kind.from_bytes(kind(1000, keys="long").to_bytes(), keys="long", error_rate=0.5)
    overfilled.update(range(3000))
    seen = kind.from_bytes(overfilled.to_bytes(), keys="long")
    assert seen.contains_many(range(3000)).all() and seen.estimated_error_rate > 0.3
    with pytest.raises(ms.FilterFullError):
        seen.update(OTHERS)
    assert seen == overfilled


@each_kind
def test_union_and_intersection(kind):
    left, right = holding(kind, range(600), 1000), holding(kind, range(400, 1000), 1000)
    right = kind.from_bytes(right.to_bytes(), keys="long")
    assert left | right == holding(kind, range(1000), 1000)
    found = (left & right).contains_many(range(1000))
    assert found[400:600].all() and found.sum() < 220
    before = left.copy()
    with pytest.raises(ms.FilterFullError, match="union"):
        left |= holding(kind, OTHERS[:1000], 1000)
    assert left == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Spark(100, keys="text"), "keys differs: long and text"),
        (Spark(200, keys="long"), "bits differs"),
        (Spark(100, keys="long", seed=1), "seed differs: 0 and 1"),
        (Spark(100, keys="long", version=1), "version differs: 2 and 1"),
        (Guava(100, keys="long"), "cannot combine"),
        (ms.ClassicBloomFilter(100), "cannot combine"),
    ],
)
def test_unlike_filters_do_not_combine(other, message):
    seen = Spark(100, keys="long")
    assert seen != other
    with pytest.raises(ms.IncompatibleError, match=message):
        seen |= other


@each_kind
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda seen: pickle.loads(pickle.dumps(seen))])
def test_a_copy_is_whole_and_independent(kind, clone):
    seen = holding(kind, range(50), 100, 0.02)
    twin = clone(seen)
    assert twin == seen and repr(twin) == repr(seen)
    assert (twin.key_type, twin.capacity, twin.error_rate) == ("long", 100, 0.02)
    twin.clear()
    assert twin == kind(100, 0.02, keys="long") and 7 in seen


@each_kind
def test_of_racing_adds_at_most_one_is_told_that_a_key_is_new(kind):
    seen, keys = kind(200_000, keys="long"), np.arange(100_000)
    fresh = sum(race(*(partial(seen.add_many, batch) for batch in (keys, keys, keys.tolist()))))
    assert fresh.max() == 1 and seen == holding(kind, keys, 200_000)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Guava(100), TypeError, "keys"),
        (lambda: Guava.from_bytes(b""), TypeError, "keys"),
        (lambda: Guava(100, keys=str), ValueError, "keys must be one of 'text'"),
        (lambda: Spark(100, keys="int"), ValueError, "'text', 'bytes', 'long', not 'int'"),
        (lambda: Spark.from_bytes(b"", keys="utf16"), ValueError, "keys must be"),
        (lambda: Spark.from_bytes(b"", keys="text", error_rate=0), ValueError, "error_rate"),
        (lambda: Guava(0, keys="text"), ValueError, "capacity"),
        (lambda: Guava(10**12, keys="text"), ValueError, "the format holds at most"),
        (lambda: Spark(10**9, keys="text", version=1), ValueError, "pass version=2"),
        (lambda: Spark(100, keys="text", version=3), ValueError, "version must be"),
        (lambda: Spark(100, keys="text", version=1, seed=1), ValueError, "no seed"),
        (lambda: Spark(100, keys="text", seed=2**31), ValueError, "Java int"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_32_bit_scheme_is_judged_by_the_bits_that_it_reaches():
    def capacity(scheme, bits):
        return jvm._capacity(jvm.JavaShape(scheme, bits, 7), 0.01)

    assert capacity(jvm.Scheme.SPARK_1, 2**33) == capacity(jvm.Scheme.SPARK_2, 2**31)
    assert capacity(jvm.Scheme.GUAVA_32, 2**33) < capacity(jvm.Scheme.GUAVA_64, 2**33) / 3.9
