"""Columns of polars as batches. They stand apart since polars does not run on every Python."""

import numpy as np
import polars as pl
import pytest
from support.batches import BLOBS, IDS, TEXTS, assert_reads_as

import maybeset as ms

BATCHES = {
    "text": (pl.Series(TEXTS), TEXTS),
    "sliced": (pl.Series(TEXTS)[5:], TEXTS[5:]),
    "chunked": (pl.concat([pl.Series(TEXTS)] * 2, rechunk=False), TEXTS * 2),
    "binary": (pl.Series(BLOBS), BLOBS),
    "categorical": (pl.Series(TEXTS, dtype=pl.Categorical), TEXTS),
    "enum": (pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"])), ["b", "a"]),
    "objects": (pl.Series(IDS, dtype=pl.Object), IDS),
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_column_is_its_keys(name):
    assert_reads_as(*BATCHES[name])


@pytest.mark.parametrize("width", [f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)])
def test_integer_columns(width):
    keys = [np.iinfo(width).min, np.iinfo(width).max, *range(128)] * 10
    assert_reads_as(pl.Series(np.array(keys, width)), keys)


@pytest.mark.parametrize(
    ("batch", "advice"),
    [
        (pl.Series(["a", "b", None]), "position 2 is null"),
        (pl.Series([None]), "position 0 is null"),
        (pl.DataFrame({"a": [1]}), "one of its columns"),
    ],
)
def test_nulls_and_tables_are_refused(batch, advice):
    seen = ms.BloomFilter(10)
    for call in (seen.update, seen.contains_many):
        with pytest.raises((TypeError, ValueError), match=advice):
            call(batch)
    assert seen.estimated_count == 0


def test_a_seen_set_gives_a_column_back_as_python_values():
    with ms.SeenSet() as seen:
        assert seen.add_many(pl.Series(["a", "b", "a"])).tolist() == [True, True, False]
        with seen.unseen(pl.Series(["c", "a", "c"])) as fresh:
            assert fresh == ["c"] and type(fresh[0]) is str
        assert seen.contains_many(pl.Series(["c", "d"])).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(("mode", "removed"), [("exact", [4]), ("near", [4, 5])])
def test_a_deduper_takes_a_column_with_nulls(mode, removed, dtype):
    with ms.Deduper(mode) as deduper:
        keep = deduper.add_many(
            pl.Series(["cat", None, "dog", "", "cat", "CAT", None], dtype=dtype)
        )
    assert np.flatnonzero(~keep).tolist() == removed
