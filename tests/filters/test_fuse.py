"""A fuse filter builds from any keys."""

import math

import numpy as np
import pytest
from support.keys import urls

import maybeset as ms


def test_builds_at_every_small_size_and_where_the_formulas_are_tight():
    for count in [*range(300), *range(11_400, 11_700, 7), *range(37_000, 38_000, 97)]:
        keys = np.arange(count) + 1000 * count
        built = ms.FuseFilter(keys)
        assert built.contains_many(keys).all() and built.estimated_count == count
        assert built.size_bytes < 1.25 * count + 200


def test_repeats_and_order_make_no_difference():
    keys = np.arange(30_000)
    repeated = np.random.default_rng(0).permutation(np.r_[keys, keys[::3], np.full(200_000, 5)])
    assert ms.FuseFilter(repeated) == ms.FuseFilter(keys) == ms.FuseFilter(map(str, keys))


def test_an_empty_one_holds_nothing():
    empty = ms.FuseFilter([], 0.5)
    assert not empty.contains_many(np.arange(1000)).any() and empty.estimated_error_rate == 0


@pytest.mark.parametrize("width", range(1, 50))
def test_every_fingerprint_width(width):
    built = ms.FuseFilter(urls(0, 500), 2.0**-width)
    assert built.contains_many(urls(0, 500)).all() and built.estimated_error_rate == 2.0**-width


@pytest.mark.parametrize("rate", [0.01, 1e-12])
def test_a_million_keys_take_little_more_than_their_fingerprints(rate):
    built = ms.FuseFilter(np.arange(10**6), rate)
    assert 8 * built.size_bytes / 10**6 <= 1.15 * math.ceil(-math.log2(rate))
    assert built.contains_many(np.arange(10**6)).all()


def test_it_cannot_change_and_names_its_lowest_rate():
    assert not any(hasattr(ms.FuseFilter([1]), name) for name in ("add", "update", "clear"))
    with pytest.raises(ValueError, match="at least 1e-15"):
        ms.FuseFilter([1], 1e-16)
