"""Every structure reads keys and batches by the same rule."""

import numpy as np
import pyarrow as pa
import pytest
from support.keys import NOT_KEYS, SPELLINGS

from contract.each import each_kind, every_batching, every_kind
from contract.kind import SECRET

NUMBERS = list(range(-700, 800))


@every_kind
@pytest.mark.parametrize("secret", [None, SECRET])
def test_any_spelling_finds_a_key(kind, secret):
    structure = kind.holding([row[0] for row in SPELLINGS], secret=secret)
    for row in SPELLINGS:
        assert all(kind.answers(structure, row)), row
        if kind.is_filter:
            assert structure.contains_many(row).all(), row


@every_kind
@pytest.mark.parametrize("key", NOT_KEYS, ids=lambda key: type(key).__name__)
def test_other_objects_are_refused(kind, key):
    with pytest.raises(TypeError, match=r"is not a key; .*pass"):
        kind.holding(["fine", key])
    if kind.mutable:
        with pytest.raises(TypeError, match="is not a key"):
            kind.add(kind.empty(), key)
    if kind.is_filter:
        with pytest.raises(TypeError, match="is not a key"):
            kind.answers(kind.empty(), [key])


@every_batching
@pytest.mark.parametrize(
    "batch",
    [
        pytest.param(iter, id="iterator"),
        pytest.param(dict.fromkeys, id="dict"),
        pytest.param(np.array, id="numpy integers"),
        pytest.param(lambda keys: np.array(keys).astype("U"), id="numpy text"),
        pytest.param(lambda keys: np.array(keys, object), id="numpy objects"),
        pytest.param(pa.array, id="arrow integers"),
        pytest.param(lambda keys: pa.array(map(str, keys)).dictionary_encode(), id="arrow text"),
        pytest.param(lambda keys: pa.chunked_array([keys[:9], keys[9:]]), id="arrow chunks"),
    ],
)
def test_any_batch_gives_the_answers_of_a_list(kind, batch):
    structure, expected = kind.holding(batch(NUMBERS), 2000), kind.holding(NUMBERS, 2000)
    asked = [*NUMBERS[::10], *range(1000, 1150)]
    assert kind.answers(structure, asked) == kind.answers(expected, asked)
    if kind.is_filter:
        assert structure == expected
        assert structure.contains_many(batch(NUMBERS)).all()


@every_batching
@pytest.mark.parametrize("batch", [[], iter(()), np.array([]), pa.array([], pa.string())], ids=type)
def test_an_empty_batch_changes_nothing(kind, batch):
    structure = kind.holding(batch)
    assert not any(kind.answers(structure, ["cat"]))
    if kind.is_filter:
        assert structure.contains_many(batch).shape == (0,)


@every_batching
@pytest.mark.parametrize("batch", ["abc", b"abc", ("a", "b"), np.array([b"a"]), 7, None], ids=repr)
def test_one_key_or_an_ambiguous_array_is_no_batch(kind, batch):
    with pytest.raises(TypeError):
        kind.holding(batch)


@every_batching
def test_a_null_is_named_by_position(kind):
    with pytest.raises(ValueError, match="position 2 is null"):
        kind.holding(pa.array(["a", "b", None]))
    with pytest.raises(TypeError, match="position 2: None"):
        kind.holding(["a", "b", None])


@each_kind(lambda kind: kind.mutable and kind.update)
def test_a_batch_that_stops_keeps_the_keys_before_the_stop(kind):
    structure = kind.empty(2000)
    with pytest.raises(TypeError) as stopped:
        kind.update(structure, [*NUMBERS, 1.5, "after"])
    assert stopped.value.consumed == len(NUMBERS)
    assert all(kind.answers(structure, NUMBERS[::7] + NUMBERS[-1:]))
