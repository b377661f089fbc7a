"""The table of keys, and every form of batch."""

import collections
import enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.batches import BLOBS, IDS, TEXTS, assert_reads_as, expected_hashes
from support.keys import AN_ID, SPELLINGS

import maybeset as ms
from maybeset.core.keys import hash_many

DIGESTS = [n.to_bytes(32, "little") for n in range(1500)]
SMALL = [n % 128 for n in range(1500)]
MIXED = ["a", 7, b"b", AN_ID, ("a", 1)]
WIDTHS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def test_spellings_in_a_row_are_one_key_and_rows_differ():
    for row in SPELLINGS:
        assert hash_many(row, None).tolist() == expected_hashes([row[0]] * len(row))
    assert ms.BloomFilter(100, 1e-12).add_many([row[0] for row in SPELLINGS]).all()


def test_subclasses_and_arrow_scalars_are_their_values():
    pair = collections.namedtuple("pair", "user reel")
    given = [enum.IntEnum("Level", "ONE").ONE, enum.StrEnum("Pet", "CAT").CAT, pair("a", 1)]
    given += [pa.scalar("é"), pa.scalar(-7, pa.int8()), pa.scalar(b"\0")]
    assert_reads_as(given, [1, "cat", ("a", 1), "é", -7, b"\0"])


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        (1.0, "pass an int"),
        (np.float32(1), "pass an int"),
        (True, r"pass int\(x\)"),
        (None, "skip missing values"),
        (pa.scalar(None, pa.string()), "skip missing values"),
        (["a"], "pass a tuple"),
        (np.timedelta64(1, "s"), "pass str, bytes"),
    ],
)
def test_a_refusal_says_what_to_pass(key, advice):
    with pytest.raises(TypeError, match=advice):
        ms.BloomFilter(10).add(key)


def test_a_tuple_nests_32_deep():
    key = "core"
    for _ in range(32):
        key = (key,)
    assert ms.BloomFilter(10).add(key)
    with pytest.raises(ValueError, match="32 deep"):
        ms.BloomFilter(10).add((key,))


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_columns(width):
    limits = np.iinfo(width)
    keys = [limits.min, limits.max, limits.min + 1, limits.max // 2 + 1, *SMALL]
    array = np.array(keys, width)
    unaligned = np.frombuffer(b"\0" + array.tobytes(), width, offset=1)
    swapped = array.astype(array.dtype.newbyteorder())
    nullable = pd.Series(array).convert_dtypes()
    for batch in (array, unaligned, swapped, np.repeat(array, 2)[::2], list(array), nullable):
        assert_reads_as(batch, keys)
    for library in (pa.array, pd.Series):
        assert_reads_as(library(array), keys)
    assert_reads_as(array[::-1], keys[::-1])
    assert_reads_as(pa.chunked_array([array[:1100], array[1100:]])[3:], keys[3:])


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        *((kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
        *((kind, BLOBS) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
        (pa.binary(32), DIGESTS),
        (pa.uuid(), IDS),
        (pa.dictionary(pa.int16(), pa.string()), TEXTS + TEXTS[:50]),
        (pa.dictionary(pa.uint8(), pa.int64()), SMALL),
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value),
)
def test_arrow_columns_whole_sliced_and_chunked(kind, keys):
    array = pa.array([key.bytes for key in keys] if keys is IDS else keys, kind)
    assert_reads_as(array, keys)
    assert_reads_as(array[3:-5], keys[3:-5])
    assert_reads_as(pa.chunked_array([array[:7], array[:0], array[7:1030], array[1030:]]), keys)


BATCHES = {
    "range": (range(-5, 1500), list(range(-5, 1500))),
    "deque": (collections.deque(MIXED), MIXED),
    "numpy U": (np.array(TEXTS), TEXTS),
    "numpy U, strided": (np.array(TEXTS)[::-2], TEXTS[::-2]),
    "numpy U, big-endian": (np.array(TEXTS, ">U50"), TEXTS),
    "numpy U, surrogate": (np.array(["\ud800"]), ["\ud800"]),
    "numpy V": (np.array(DIGESTS, "S32").view("V32"), DIGESTS),
    "numpy V, strided": (np.array(DIGESTS, "S32").view("V32")[::3], DIGESTS[::3]),
    "numpy StringDType": (np.array(TEXTS, np.dtypes.StringDType()), TEXTS),
    "numpy objects": (np.fromiter(MIXED, object)[::-1], MIXED[::-1]),
    "numpy broadcast": (np.broadcast_to(7, 1500), [7] * 1500),
    "numpy masked": (np.ma.array(SMALL), SMALL),
    "arrow, nulls sliced off": (pa.array([None, *TEXTS, None])[1:-1], TEXTS),
    "pandas text": (pd.Series(TEXTS), TEXTS),
    "pandas string": (pd.Series(TEXTS, dtype="string[python]"), TEXTS),
    "pandas objects": (pd.Series(MIXED), MIXED),
    "pandas categorical": (pd.Series(TEXTS[7:], dtype="category"), TEXTS[7:]),
    "pandas index": (pd.Index(TEXTS), TEXTS),
    "pandas range": (pd.RangeIndex(1500), list(range(1500))),
    "pandas pairs": (pd.MultiIndex.from_tuples([("a", 1)]), [("a", 1)]),
    "pandas label named columns": (pd.Series(["a"], ["columns"]), ["a"]),
}


@pytest.mark.parametrize("name", BATCHES)
def test_other_batches(name):
    assert_reads_as(*BATCHES[name])


NULLS = {
    "list": ["a", "b", None],
    "arrow": pa.array([1, 2, None]),
    "arrow sliced": pa.array([None] * 9 + ["a", "b", None])[9:],
    "arrow chunked": pa.chunked_array([["a"], ["b", None]]),
    "arrow null code": pa.array(["a", "b", None]).dictionary_encode(),
    "arrow null entry": pa.array(["a", "b", None]).dictionary_encode("encode"),
    "numpy masked": np.ma.array([1, 2, 3], mask=[0, 0, 1]),
    "numpy StringDType": np.array(["a", "b", None], np.dtypes.StringDType(na_object=None)),
    "pandas text": pd.Series(["a", "b", None]),
    "pandas integers made floats": pd.Series([1, 2, None]),
    "pandas nullable": pd.Series([1, 2, None], dtype="Int64"),
    "pandas objects": pd.Series(["a", 2, pd.NA]),
}


@pytest.mark.parametrize("name", NULLS)
def test_a_null_is_an_error_that_names_its_position(name):
    for call in (ms.BloomFilter(10).update, ms.BloomFilter(10).contains_many):
        with pytest.raises((TypeError, ValueError), match=r"position 2\b"):
            call(NULLS[name])


REFUSED = {
    "str": ("abc", "one key"),
    "bytearray": (bytearray(b"abc"), "one key"),
    "tuple": (("a", "b"), r"list\(keys\)"),
    "numpy S": (np.array([b"a"]), r'astype\("U"\).*view\("V32"\)'),
    "numpy floats": (np.ones(2), "float64 is not a key"),
    "numpy bools": (np.ones(2, bool), "bool is not a key"),
    "numpy dates": (np.zeros(2, "M8[s]"), "is not a key"),
    "numpy records": (np.zeros(2, "i4,i4"), "record array"),
    "numpy matrix": (np.zeros((2, 2), int), "one dimension"),
    "arrow floats": (pa.array([1.0]), "cast it"),
    "arrow lists": (pa.array([["a"]]), "cast it"),
    "arrow nulls": (pa.nulls(3), "position 0 is null"),
    "arrow table": (pa.table({"a": [1]}), "one of its columns"),
    "arrow reader": (pa.table({"a": [1]}).to_reader(), "one of its columns"),
    "pandas table": (pd.DataFrame({"a": [1]}), "one of its columns"),
    "code out of range": (pa.DictionaryArray.from_arrays([5], ["a"], safe=False), "out of range"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_no_batch_is_refused_with_advice(name):
    seen, (batch, advice) = ms.BloomFilter(10), REFUSED[name]
    with pytest.raises((TypeError, ValueError), match=advice):
        seen.update(batch)
    assert seen.estimated_count == 0
