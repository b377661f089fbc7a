"""Guava's and Spark's filters read polars columns as the keys that they hold."""

import polars as pl
import pytest
from jvm.cases import CASES, SURROGATES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_series_gives_the_bits_of_its_keys(case):
    keys, expected = [key for key in case.keys if key not in SURROGATES], case.empty()
    fresh = expected.add_many(keys).tolist()
    series = pl.Series([None, *keys])
    for batch in [series, series.cast(pl.Categorical)] if series.dtype == pl.String else [series]:
        seen = case.empty()
        assert seen.add_many(batch, skip_nulls=True).tolist() == [False, *fresh]
        assert seen == expected and seen.contains_many(batch[1:]).all()
