"""Measured error rates, between bounds that come from each filter's geometry."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import maybeset as ms

COUNT, TRIALS = 50_000, 1_000_000
NUMBERS = np.arange(COUNT + TRIALS)
CLASSES = {"counting": ms.CountingBloomFilter, "cuckoo": ms.CuckooFilter}


@pytest.fixture(scope="module", params=["sequential", "strided", "shared prefix"])
def keys(request):
    if request.param == "shared prefix":
        digits = pa.array(NUMBERS).cast(pa.string())
        return pc.binary_join_element_wise("https://example.com/articles", digits, "/")
    return NUMBERS << 32 if request.param == "strided" else NUMBERS


def filled(kind, keys, rate):
    """At its worst: a window filter holds two bursts."""
    if kind == "fuse":
        return ms.FuseFilter(keys, rate)
    if kind == "window":
        full = ms.WindowFilter(len(keys) // 2, rate, window=1, clock=lambda: 0)
    else:
        full = CLASSES[kind](len(keys), rate)
    full.update(keys)
    return full


@pytest.mark.parametrize("kind", ["counting", "cuckoo", "fuse", "window"])
@pytest.mark.parametrize("rate", [0.2, 0.01, 0.001, 1e-4])
def test_the_rate_at_capacity_is_the_predicted_one(kind, rate, keys):
    full = filled(kind, keys[:COUNT], rate)
    errors = full.contains_many(keys[COUNT:]).sum()
    # Binomial, round the rate of this very filter; 4.5 deviations.
    expected = full.estimated_error_rate * TRIALS
    assert abs(errors - expected) <= 4.5 * math.sqrt(expected)
    planned = ms.plan(COUNT // 2 if kind == "window" else COUNT, rate)[kind].error_rate_at(COUNT)
    assert 0.9 * planned <= full.estimated_error_rate <= min(1.1 * planned, rate)
    assert full.estimated_count == pytest.approx(COUNT, rel=0.01)


@pytest.mark.parametrize("kind", ["counting", "cuckoo", "fuse", "window"])
def test_a_small_filter_keeps_a_low_rate(kind):
    full = filled(kind, np.arange(100), 1e-9)
    assert not full.contains_many(np.arange(100, 5_000_000)).any()
    assert 0 < full.estimated_error_rate <= 1e-9


@pytest.mark.parametrize("kind", ["cuckoo", "window"])
@pytest.mark.parametrize("bits", range(5, 40))
def test_every_slot_width_fills_up_and_empties(kind, bits):
    now, keys = 0, np.arange(3000)
    if kind == "cuckoo":
        full = filled(kind, keys, 2.0**-bits)
        assert full.contains_many(keys).all()
        full.remove_many(keys[::2])
    else:
        full = ms.WindowFilter(1500, 2.0**-bits, window=10, clock=lambda: now)
        for now in (0, 9, 18):
            full.update(keys[1::2] if now else keys[::2])
    assert full.contains_many(keys[1::2]).all()
    assert full.contains_many(keys[::2]).mean() <= 2.0**-bits + 0.002
