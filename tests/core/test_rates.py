"""Measured error rates and sizes against the promises."""

import math

import numpy as np
import pytest

import maybeset as ms
from maybeset.filters import geometry

PIECE = 100_000
PREFIX = b"https://www.example.com/articles/"
FIXED = [ms.BloomFilter, ms.ClassicBloomFilter]


def integers(start, stop):
    yield from (np.arange(at, min(at + PIECE, stop)) for at in range(start, stop, PIECE))


def urls(start, stop):
    """PREFIX and ten digits. `start` is a multiple of PIECE."""
    rows = np.empty((PIECE, len(PREFIX) + 10), np.uint8)
    rows[:, -5:] = np.arange(PIECE)[:, None] // 10 ** np.arange(4, -1, -1) % 10 + ord("0")
    for at in range(start, stop, PIECE):
        rows[:, :-5] = np.frombuffer(PREFIX + b"%05d" % (at // PIECE), np.uint8)
        yield rows.view(f"V{rows.shape[1]}")[: stop - at, 0]


def filled(seen, keys, count):
    for piece in keys(0, count):
        seen.update(piece)
    return seen


def assert_errs_at(seen, keys, rate, trials):
    """The count of errors is binomial, so it lies within four deviations of its mean."""
    absent = keys(10**8, 10**8 + trials)
    errors = sum(int(seen.contains_many(piece, threads=1).sum()) for piece in absent)
    assert abs(errors - rate * trials) <= 4 * math.sqrt(rate * trials) + 1


CASES = [(kind, n, p) for kind in FIXED for n in (10, 1000, 10**5) for p in (0.1, 0.01, 1e-4)]
CASES += [(ms.BloomFilter, n, 1e-6) for n in (10, 10**5, 10**7)]
CASES += [(ms.BloomFilter, 10**7, 0.1), (ms.ClassicBloomFilter, 10, 1e-6)]


@pytest.mark.parametrize("keys", [integers, urls])
@pytest.mark.parametrize(("kind", "capacity", "rate"), CASES)
def test_the_measured_rate_agrees_with_the_promise(kind, capacity, rate, keys):
    """A filter's bits give its exact rate. That must keep the promise, and be what is measured."""
    seen = filled(kind(capacity, rate), keys, capacity)
    exact = seen.estimated_error_rate
    if kind is ms.BloomFilter:
        assert exact <= rate
    else:  # At the textbook size, the rate scatters round the promise as one over the root of n.
        assert exact <= rate * min(1.6, 1.01 - 0.8 * math.log(rate) / math.sqrt(capacity))
    most = 20_000_000 if rate < 1e-4 else 2_000_000
    assert capacity < 10**5 or exact >= 0.9 * rate
    assert_errs_at(seen, keys, exact, min(int(2000 / rate), most))
    assert all(seen.contains_many(piece).all() for piece in keys(0, min(capacity, 10**6)))


@pytest.mark.parametrize("kind", FIXED)
@pytest.mark.parametrize(("capacity", "rate"), [(1, 0.5), (10, 1e-6), (100, 1e-9), (100, 0.9)])
def test_small_filters_keep_their_rate_and_refuse_before_it_doubles(kind, capacity, rate):
    at_capacity, when_full = [], []
    for start in range(0, 200 * 10**6, 10**6):
        seen = kind(capacity, rate)
        seen.update(range(start, start + capacity))
        at_capacity.append(seen.estimated_error_rate / rate)
        try:
            seen.update(np.arange(start, start + 20_000))
        except ms.FilterFullError:
            when_full.append(seen.estimated_error_rate / rate)
    assert np.mean(at_capacity) <= (1 if kind is ms.BloomFilter else 1.05)
    assert len(when_full) == 200 and max(when_full) <= 2


@pytest.mark.parametrize("keys", [integers, urls])
@pytest.mark.parametrize("rate", [0.1, 0.01, 1e-4])
def test_the_scalable_rate_holds_after_ten_thousand_fold_growth(rate, keys):
    seen = filled(ms.ScalableBloomFilter(error_rate=rate, initial_capacity=50), keys, 500_000)
    exact = seen.estimated_error_rate
    assert 0.25 * rate < exact <= rate  # Later layers may use the rest.
    assert_errs_at(seen, keys, exact, min(int(2000 / rate), 2_000_000))
    assert all(seen.contains_many(piece).all() for piece in keys(0, 500_000))
    assert 500_000 * (1 - rate) <= seen.estimated_count <= 500_000


def test_textbook_rate():
    """One such filter's rate deviates by 3.9% from the mean, and the mean of 50 by 0.55%."""
    errors = 0
    for start in range(0, 50 * 10**6, 10**6):
        seen = ms.ClassicBloomFilter(bits=10_000, hashes=7)
        seen.update(range(start, start + 1000))
        errors += seen.contains_many(np.arange(start + 1000, start + 41_000)).sum()
    assert errors / 2_000_000 == pytest.approx(0.0082, rel=0.04)


def test_textbook_sizes():
    million, thousand = ms.ClassicBloomFilter(1_000_000, 0.01), ms.ClassicBloomFilter(1000, 0.01)
    assert (million.bits, million.hashes, thousand.bits) == (9_585_059, 7, 9586)
    assert round(million.size_bytes / 1e6, 1) == 1.2


@pytest.mark.parametrize("capacity", [10**5, 10**7, 10**10])
def test_size_is_near_the_classic_optimum(capacity):
    for rate in np.geomspace(0.04, 1e-15, 120).tolist():
        optimum = -capacity * math.log(rate) / math.log(2) ** 2
        assert 1 < 8 * geometry.size(capacity, rate).size_bytes / optimum <= 1.12, rate


def test_scalable_size_before_and_after_each_growth():
    seen, count, bytes_per_key = ms.ScalableBloomFilter(), 0, 9.585 / 8
    for _ in range(5):
        before = seen.size_bytes
        while seen.size_bytes == before:
            seen.update(np.arange(count, count := count + 2000))
        assert (
            before <= 2.2 * bytes_per_key * count and seen.size_bytes <= 5 * bytes_per_key * count
        )
