"""Every form of a batch gives the bits of its keys, and a key of another type is refused."""

import enum
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jvm.cases import BLOBS, CASES, INTS, KEYS, SURROGATES, TEXTS, absent
from maybeset.integrations.guava import GuavaBloomFilter as Guava

each_case = pytest.mark.parametrize("case", CASES, ids=str)
PLAIN = {**KEYS, "text": TEXTS, "utf16": TEXTS}


def columns(keys, key_type):
    """The batches that can hold a null."""
    arrow_types = {
        "long": [pa.int64()],
        "int": [pa.int32(), pa.int64()],
        "bytes": [pa.binary(), pa.large_binary(), pa.binary_view()],
    }.get(key_type, [pa.string(), pa.large_string(), pa.string_view()])
    plain = pa.array(keys, arrow_types[0])
    yield from (pa.array(keys, arrow_type) for arrow_type in arrow_types)
    yield from (plain.dictionary_encode(), pa.chunked_array([plain[:3], plain[3:3], plain[3:]]))
    yield pd.Series(keys, dtype=pd.ArrowDtype(plain.type))
    yield from (pd.Series(keys, dtype=object), np.array(keys, object), keys, dict.fromkeys(keys))


def batches(keys, key_type):
    yield from (*columns(keys, key_type), pd.Series(keys), list(pa.array(keys)))
    if key_type != "bytes":
        yield from (np.array(keys), np.repeat(keys, 2)[::2], list(np.array(keys)))


@each_case
@pytest.mark.parametrize("count", [50, None])
def test_every_batch_gives_the_same_bits_and_answers(case, count):
    keys, expected = PLAIN[case.key_type][:count], case.empty()
    fresh = [expected.add(key) for key in keys]
    (half := case.empty()).update(iter(keys[::2]))
    found = [key in half for key in keys]
    for batch in batches(keys, case.key_type):
        seen = case.empty()
        assert seen.add_many(batch).tolist() == fresh and seen == expected, type(batch)
        assert half.contains_many(batch).tolist() == found, type(batch)


@pytest.mark.parametrize("key_type", KEYS)
def test_nulls_are_refused_or_skipped(key_type):
    first, second = PLAIN[key_type][:2]
    for batch in columns([first, None, second], key_type):
        seen = Guava(100, keys=key_type)
        with pytest.raises((TypeError, ValueError), match="position 1"):
            seen.contains_many(batch)
        assert seen.add_many(batch, skip_nulls=True).tolist() == [True, False, True]
        assert seen.contains_many(batch, skip_nulls=True).tolist() == [True, False, True]
        assert first in seen and second in seen


@pytest.mark.parametrize("key_type", ["text", "utf16"])
def test_numpy_text_may_hold_surrogates(key_type):
    from_list, from_column = Guava(100, keys=key_type), Guava(100, keys=key_type)
    from_list.update(SURROGATES), from_column.update(np.array(SURROGATES))
    assert from_list == from_column


@pytest.mark.parametrize("key_type", ["int", "long"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i8"])
def test_an_integer_is_its_value_at_any_width(key_type, dtype):
    numbers = [n for n in range(-100, 100) if n >= 0 or "i" in dtype]
    from_list, from_column = Guava(1000, keys=key_type), Guava(1000, keys=key_type)
    from_list.update(numbers), from_column.update(np.array(numbers, dtype))
    assert from_list == from_column


def test_other_spellings_of_one_key():
    (blobs := Guava(100, keys="bytes")).add(b"ca\0\0")
    assert all(kind(b"ca\0\0") in blobs for kind in (bytearray, memoryview, np.void, np.bytes_))
    assert blobs.contains_many(np.frombuffer(b"ca\0\0dog!", "V4")).tolist() == [True, False]
    (numbers := Guava(100, keys="long")).add(1)
    assert enum.IntEnum("Number", "ONE").ONE in numbers and np.uint8(1) in numbers


@pytest.mark.parametrize("key_type", KEYS)
def test_a_key_of_another_type_is_a_type_error(key_type):
    seen, own = Guava(2000, keys=key_type), KEYS[key_type][0]
    others = [keys for keys in (TEXTS, BLOBS, INTS) if type(keys[0]) is not type(own)]
    for key in [*(keys[0] for keys in others), True, 1.0, ("a",), uuid.UUID(int=1), None]:
        for call in seen.add, seen.__contains__:
            with pytest.raises(TypeError, match="is not a key"):
                call(key)
    for keys in [*others, others[0][:3], [uuid.UUID(int=1)]]:
        for call in seen.update, seen.contains_many:
            with pytest.raises(
                TypeError, match=f"keys='{key_type}' takes only {type(own).__name__}"
            ):
                call(pa.array(keys))
    assert seen.estimated_count == 0
    with pytest.raises(TypeError, match="at position 1: float is not a key") as stopped:
        seen.add_many([own, 1.5])
    assert stopped.value.consumed == 1 and stopped.value.answers.tolist() == [True] and own in seen


@pytest.mark.parametrize(
    ("key_type", "number", "dtype"),
    [
        ("int", 2**31, "i8"),
        ("int", 2**31, "u4"),
        ("int", -(2**31) - 1, "i8"),
        ("int", -(2**63), "i8"),
        ("long", 2**63, "u8"),
        ("long", -(2**63) - 1, object),
    ],
)
def test_an_integer_that_java_cannot_hold_is_refused(key_type, number, dtype):
    seen = Guava(2000, keys=key_type)
    for call, argument in (seen.add, number), (seen.update, np.array([1] * 1500 + [number], dtype)):
        with pytest.raises(ValueError, match=f"{number} does not fit a Java {key_type}"):
            call(argument)


def test_invalid_arrow_text_is_read_within_its_bounds():
    broken = pa.array([b"\xf4", b"a\xe2\x82", b"\xff\xff\xff\xff", b"\xed\xa0"]).view(pa.string())
    (seen := Guava(100, keys="utf16")).update(broken)
    assert seen.contains_many(broken).all()


@pytest.mark.parametrize("key_type", ["utf16", "long"])
def test_threads_give_the_same_answers(key_type):
    keys = pa.array(absent(key_type, 200_000))
    (seen := Guava(100_000, keys=key_type)).update(keys[:100_000])
    alone, together = (seen.contains_many(keys, threads=threads) for threads in (1, 3))
    assert alone[:100_000].all() and alone.sum() < 102_000 and (alone == together).all()
