"""`skip_nulls=True` passes over every library's way to say "missing", in every batch call."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import maybeset as ms
from contract.each import each_kind, every_filter

TEXT = [None, "1", None, None, "2", "1", None]
NUMBERS = [key and int(key) for key in TEXT]
PRESENT = [key is not None for key in TEXT]
FRESH = [False, True, False, False, True, False, False]

BATCHES = {
    "list": lambda: TEXT,
    "iterator": lambda: iter(TEXT),
    "markers": lambda: [pd.NA, "1", np.nan, pd.NaT, 2, b"1", pa.scalar(None, pa.string())],
    "objects": lambda: np.array(TEXT, object),
    "StringDType": lambda: np.array(TEXT, np.dtypes.StringDType(na_object=None)),
    "masked": lambda: np.ma.masked_equal([key or 0 for key in NUMBERS], 0),
    "masked objects": lambda: np.ma.array(
        np.array(list("x1xx21x"), object), mask=~np.array(PRESENT)
    ),
    "arrow": lambda: pa.array(TEXT),
    "arrow chunks": lambda: pa.chunked_array([[9, *NUMBERS[:3]], NUMBERS[3:]])[1:],
    "arrow codes": lambda: pa.array(TEXT).dictionary_encode(),
    "arrow entries": lambda: pa.array(TEXT).dictionary_encode(null_encoding="encode"),
    "pandas text": lambda: pd.Series(TEXT),
    "pandas objects": lambda: pd.Series(TEXT, dtype=object),
    "pandas Int64": lambda: pd.Series(NUMBERS, dtype="Int64"),
    "pandas category": lambda: pd.Series(TEXT, dtype="category"),
    "pandas index": lambda: pd.Index(TEXT),
    "polars text": lambda: pl.Series(TEXT),
    "polars integers": lambda: pl.Series(NUMBERS),
    "polars category": lambda: pl.Series(TEXT, dtype=pl.Categorical),
    "polars objects": lambda: pl.Series(TEXT, dtype=pl.Object),
}
every_batch = pytest.mark.parametrize("keys", BATCHES.values(), ids=BATCHES)
both_sets = pytest.mark.parametrize("new", [lambda: ms.BloomFilter(100), ms.SeenSet])


@every_batch
@both_sets
def test_a_null_answers_false_in_any_batch(new, keys):
    seen = new()
    assert seen.add_many(keys(), skip_nulls=True).tolist() == FRESH
    assert seen.contains_many(keys(), skip_nulls=True).tolist() == PRESENT
    assert seen.contains_many(["1", "2", "", "0", "None", "nan"]).sum() == 2
    with pytest.raises((TypeError, ValueError)):
        seen.contains_many(keys())


@every_filter
def test_every_filter_looks_past_nulls(kind):
    assert kind.holding(["1", "2"]).contains_many(TEXT, skip_nulls=True).tolist() == PRESENT


@each_kind(lambda kind: kind.mutable and hasattr(kind.empty(), "update"))
def test_every_update_adds_the_keys_alone(kind):
    structure = kind.empty()
    structure.update(TEXT, skip_nulls=True)
    assert structure == kind.holding(["1", "2", "1"])


@each_kind(lambda kind: kind.deleting)
def test_removal_looks_past_nulls(kind):
    structure = kind.holding(["1", "2", "1"])
    structure.remove_many(TEXT, skip_nulls=True)
    assert not structure.contains_many(["1", "2"]).any()


def test_the_other_batch_calls():
    sketch = ms.CountMinSketch()
    sketch.update({"1": 2, None: 5, "2": 1}, skip_nulls=True)
    assert sketch.count_many(TEXT, skip_nulls=True).tolist() == [0, 2, 0, 0, 1, 2, 0]
    assert ms.RateLimiter(1, window=60).allow_many(TEXT, skip_nulls=True).tolist() == FRESH
    assert ms.FuseFilter(TEXT, skip_nulls=True) == ms.FuseFilter(["1", "2"])


@both_sets
@pytest.mark.parametrize(
    "keys", [pa.nulls(2), np.full(2, np.nan), [None, None], pa.array([None] * 2, pa.uuid())]
)
def test_a_batch_of_nothing_but_nulls(new, keys):
    assert new().add_many(keys, skip_nulls=True).tolist() == [False, False]


@both_sets
@pytest.mark.parametrize("form", [list, iter])
def test_an_error_counts_the_nulls_before_it(new, form):
    with pytest.raises(TypeError, match="at position 3: float") as caught:
        new().add_many(form([None, "a", None, 1.5, None, "b"]), skip_nulls=True)
    assert (caught.value.consumed, caught.value.answers.tolist()) == (3, [False, True, False])


def test_a_full_filter_says_where_to_go_on_in_the_column_with_its_nulls():
    column, small = pa.array([n if n % 3 else None for n in range(1000)]), ms.BloomFilter(100)
    with pytest.raises(ms.FilterFullError) as caught:
        small.update(column, skip_nulls=True)
    at = caught.value.consumed
    assert small.contains_many(column[:at].drop_null()).all()
    assert column[at].as_py() not in small


@pytest.mark.parametrize(
    "keys", ["text", ("a", None), np.array([1.0, np.nan]), np.zeros((2, 2), int)]
)
def test_what_is_no_batch_of_keys_is_still_refused(keys):
    with pytest.raises((TypeError, ValueError), match="key"):
        ms.BloomFilter(100).update(keys, skip_nulls=True)


def test_a_parquet_uuid_column_matches_through_each_library(tmp_path):
    ids, path = [uuid.UUID(int=n << 70) for n in range(50)], tmp_path / "ids.parquet"
    pq.write_table(pa.table({"id": pa.array([*(id.bytes for id in ids), None], pa.uuid())}), path)
    known = ms.FuseFilter(ids, 1e-9)
    from_polars = pl.read_parquet(path)["id"]
    # polars has no UUID type. It reads 16 bytes, which are another key than the UUID.
    assert not known.contains_many(from_polars, skip_nulls=True).any()
    as_the_docs_say = from_polars.to_arrow().cast(pa.binary(16)).cast(pa.uuid())
    for column in as_the_docs_say, pq.read_table(path)["id"], pd.read_parquet(path)["id"]:
        assert known.contains_many(column, skip_nulls=True).tolist() == [True] * 50 + [False]
