"""The calls that structures have in common."""

import copy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.keys import any_key, urls

from contract.each import (
    each_kind,
    every_filter,
    every_kind,
    every_mutable,
    every_mutable_filter,
)
from contract.kind import ERROR_RATE

KEYS, ABSENT = urls(0, 500), urls(500, 1000)


@every_kind
def test_holds_its_keys_and_few_others(kind):
    assert not any(kind.answers(kind.empty(), KEYS[:20]))
    structure = kind.holding(KEYS)
    assert all(kind.answers(structure, KEYS))
    assert sum(map(bool, kind.answers(structure, ABSENT))) < 25


@every_filter
def test_rate_and_estimates_at_capacity(kind):
    count, trials = 20_000, 400_000
    structure = kind.holding(np.arange(count), count)
    errors = structure.contains_many(np.arange(count, count + trials)).sum()
    assert 0 < errors <= ERROR_RATE * trials + 4 * (ERROR_RATE * trials) ** 0.5
    assert structure.error_rate == ERROR_RATE
    assert structure.estimated_error_rate == pytest.approx(errors / trials, rel=0.25)
    assert structure.estimated_count == pytest.approx(count, rel=0.03)
    assert kind.empty().estimated_count == 0


@every_filter
@pytest.mark.parametrize("threads", [None, 1, 3])
def test_contains_many_is_in_for_each_key(kind, threads):
    structure = kind.holding(np.arange(0, 100_000, 100))
    found = structure.contains_many(np.arange(100_000), threads=threads)
    assert found.dtype == np.bool_
    assert found.tolist() == [key in structure for key in range(100_000)]


@every_mutable_filter
def test_add_many_is_add_in_order(kind):
    keys = np.random.default_rng(0).integers(0, 4000, 3000)
    singly, at_once = kind.empty(3000), kind.empty(3000)
    answers = [singly.add(key) for key in keys.tolist()]
    assert {type(answer) for answer in answers} == {bool}
    fresh = at_once.add_many(keys)
    assert fresh.dtype == np.bool_ and fresh.tolist() == answers
    assert at_once == singly
    assert 0.95 * len(set(keys)) < fresh.sum() == len(set(keys[fresh]))


@every_mutable_filter
@settings(max_examples=20)
@given(st.lists(any_key, min_size=1, max_size=8), st.data())
def test_behaves_like_a_counter_without_false_negatives(kind, keys, data):
    structure, model = kind.empty(), Counter()
    actions = st.sampled_from(["add", "add", "update", "remove", "clear"])
    for action, key in data.draw(st.lists(st.tuples(actions, st.sampled_from(keys)), max_size=30)):
        if action == "add":
            known = key in structure
            assert structure.add(key) is not known
            model[key] += 1
        elif action == "update":
            assert structure.update(keys) is None
            model.update(keys)
        elif action == "clear":
            structure.clear()
            model.clear()
        elif kind.deleting and model[key]:
            structure.remove(key)
            model[key] -= 1
        assert structure.contains_many(list(+model)).all()


@each_kind(lambda kind: kind.deleting)
def test_each_remove_takes_one_copy(kind):
    structure = kind.holding(["cat", "cat", "dog"])
    structure.remove("cat")
    assert "cat" in structure
    structure.remove_many(["cat", "dog"])
    assert not structure.contains_many(["cat", "dog"]).any()
    with pytest.raises(KeyError):
        structure.remove("cat")


@every_mutable_filter
def test_clear_makes_it_as_new(kind):
    structure = kind.holding(KEYS)
    structure.clear()
    assert not structure.contains_many(KEYS).any() and structure.estimated_count == 0
    structure.update(urls(1000, 2000))
    assert structure == kind.holding(urls(1000, 2000))


@every_mutable
@pytest.mark.parametrize("clone", [lambda it: it.copy(), copy.copy, copy.deepcopy])
def test_a_copy_is_independent(kind, clone):
    original = kind.holding(KEYS[:10])
    copied = clone(original)
    assert type(copied) is type(original) and copied == original
    kind.add(copied, "one more")
    assert copied != original and not any(kind.answers(original, ["one more"]))


@every_kind
def test_equality(kind):
    structure = kind.holding(KEYS)
    assert structure == structure and structure == kind.holding(KEYS) == structure.copy()
    assert structure != kind.holding(ABSENT) and structure != kind.empty()
    assert structure != set(KEYS)
    with pytest.raises(TypeError, match="unhashable"):
        hash(structure)


@every_kind
def test_repr_and_size(kind):
    structure = kind.holding(KEYS)
    assert repr(structure).startswith(f"{type(structure).__name__}(")
    assert f"size_bytes={structure.size_bytes}" in repr(structure)
    assert structure.size_bytes > 0
    if kind.is_filter:
        assert structure.size_bytes < len(structure.to_bytes()) < structure.size_bytes + 4096


@every_mutable
@pytest.mark.parametrize("capacity", [-100, float("nan"), float("inf")])
def test_a_bad_size_is_refused(kind, capacity):
    with pytest.raises((TypeError, ValueError)):
        kind.empty(capacity)


@every_mutable_filter
@pytest.mark.parametrize("capacity", [10**15, 10**30, 10**400], ids=["1e15", "1e30", "1e400"])
def test_a_size_that_cannot_fit_is_a_memory_error(kind, capacity):
    with pytest.raises(MemoryError):
        kind.empty(capacity)


@every_filter
@pytest.mark.parametrize("rate", [0, 1, -0.1, 2, float("nan"), float("inf"), "0.01", True])
def test_a_bad_rate_is_refused(kind, rate):
    with pytest.raises(
        TypeError if isinstance(rate, str | bool) else ValueError, match="error_rate"
    ):
        kind.empty(error_rate=rate)


@every_filter
def test_a_bad_thread_count_is_refused(kind):
    with pytest.raises(ValueError, match="threads"):
        kind.empty().contains_many(KEYS, threads=0)


@every_kind
def test_an_object_that_was_never_initialised_refuses_work(kind):
    cls = type(kind.empty())
    with pytest.raises((ValueError, AttributeError)):
        kind.answers(cls.__new__(cls), ["cat"])
