"""The cuckoo and the counting filter as multisets."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.keys import urls
from support.racing import race

import maybeset as ms
from maybeset.core.keys import hash_many

both = pytest.mark.parametrize("cls", [ms.CuckooFilter, ms.CountingBloomFilter])
some_key = st.integers(0, 60)
some_keys = st.lists(some_key, max_size=25)


@both
def test_follows_a_counter(cls):
    class Machine(RuleBasedStateMachine):
        @initialize(capacity=st.integers(1, 50), rate=st.sampled_from([0.3, 0.01, 1e-6, 1e-12]))
        def start(self, capacity, rate):
            self.filter, self.model = cls(capacity, rate), Counter()
            self.exact = rate < 1e-9

        def may_be_full(self, keys):
            # A saturated counter keeps its place after its keys have gone.
            stuck = cls is ms.CountingBloomFilter and not self.exact
            return stuck or len({*self.model, *keys}) > self.filter.capacity

        @rule(key=some_key, copies=st.integers(1, 12))
        def add(self, key, copies):
            for _ in range(copies):
                before, known = self.filter.to_bytes(), key in self.filter
                try:
                    assert self.filter.add(key) is not known
                except ms.FilterFullError:
                    assert not known and self.filter.to_bytes() == before
                    assert self.may_be_full([key])
                    return
                self.added([key])

        def added(self, keys):
            self.model.update(keys)
            if cls is ms.CountingBloomFilter and any(self.filter.count(k) == 15 for k in keys):
                self.exact = False

        @rule(keys=some_keys)
        def update(self, keys):
            try:
                self.filter.update(keys)
            except ms.FilterFullError as error:
                keys = keys[: error.consumed]
            self.added(keys)

        @precondition(lambda self: self.model)
        @rule(data=st.data())
        def remove(self, data):
            held = data.draw(st.permutations(sorted(self.model.elements())))
            first, *rest = gone = held[: data.draw(st.integers(1, len(held)))]
            self.filter.remove(first)
            self.filter.remove_many(rest)
            self.model -= Counter(gone)

        @rule(keys=some_keys)
        def merge(self, keys):
            other, before = cls(self.filter.capacity, self.filter.error_rate), self.filter.copy()
            other.update(keys := keys[: other.capacity] * 3)
            try:
                self.filter.merge(other)
            except ms.FilterFullError:
                assert self.filter == before and self.may_be_full(keys)
            else:
                self.added(keys)

        @rule()
        def save_and_load(self):
            self.filter = ms.from_bytes(self.filter.to_bytes())

        @invariant()
        def agrees(self):
            found = set(np.flatnonzero(self.filter.contains_many(range(61))).tolist())
            assert found == set(self.model) if self.exact else found >= set(self.model)
            assert self.filter.estimated_error_rate <= 2 * self.filter.error_rate
            if cls is ms.CountingBloomFilter:
                assert all(self.filter.count(k) >= min(n, 15) for k, n in self.model.items())

    run_state_machine_as_test(Machine, settings=settings(max_examples=40, stateful_step_count=25))


@both
@pytest.mark.parametrize("capacity", [1, 2, 3, 7, 20, 100, 1000])
@pytest.mark.parametrize("rate", [0.9, 0.1, 0.01, 1e-9])
def test_takes_its_capacity_and_refuses_before_the_rate_doubles(cls, capacity, rate):
    for trial in range(20):
        full, keys = cls(capacity, rate), np.arange(100 * capacity + 1000) + trial * 10**6
        with pytest.raises(ms.FilterFullError, match="ScalableBloomFilter") as refusal:
            full.add_many(keys)
        taken = refusal.value.consumed
        assert taken >= capacity and len(refusal.value.answers) == taken
        assert full.contains_many(keys[:taken]).all() and keys[taken] not in full
        assert full.estimated_error_rate < 2 * rate


@both
def test_a_failed_insert_changes_nothing_and_a_remove_makes_room(cls):
    full = cls(5000)
    with pytest.raises(ms.FilterFullError) as refusal:
        full.update(range(50_000))
    before, refused = full.to_bytes(), refusal.value.consumed
    with pytest.raises(ms.FilterFullError):
        full.add(refused)
    assert full.to_bytes() == before
    full.remove_many(range(20))
    assert full.add(refused)


@both
def test_keys_added_and_removed_twenty_times_lose_no_others(cls):
    held, passing = urls(0, 800), urls(800, 1000)
    shared = cls(1000)
    shared.update(held + passing * 20)
    shared.remove_many(passing * 20)
    assert shared.contains_many(held).all()


@both
def test_one_key_added_a_million_times_takes_no_room(cls):
    repeated, copies = cls(100), np.full(10**6, 7)
    size_bytes = repeated.size_bytes
    assert repeated.add_many(copies).sum() == 1 and repeated.size_bytes == size_bytes
    repeated.update(range(100, 199))
    repeated.remove_many(copies[1:])
    assert 7 in repeated and repeated.contains_many(range(100, 199)).all()
    repeated.remove(7)
    assert (7 in repeated) == (cls is ms.CountingBloomFilter)


@pytest.mark.parametrize(
    ("cls", "copies"), [(ms.CountingBloomFilter, 1), *((ms.CuckooFilter, n) for n in (1, 2, 3, 9))]
)
def test_removing_every_copy_of_a_full_load_leaves_nothing(cls, copies):
    keys, random = np.repeat(np.arange(20_000), copies), np.random.default_rng(0)
    multiset = cls(20_000)
    multiset.update(random.permutation(keys))
    first, second = np.array_split(random.permutation(keys), 2)
    multiset.remove_many(first)
    assert multiset.contains_many(second).all()
    multiset.remove_many(second)
    assert multiset.estimated_count == 0 and not multiset.contains_many(keys).any()


@both
def test_endless_turnover_at_capacity_never_fills_it(cls):
    pieces = np.arange(200_000).reshape(-1, 100)
    busy = cls(2000)
    busy.update(pieces[:20].ravel())
    for old, new in zip(pieces, pieces[20:], strict=False):
        busy.remove_many(old)
        busy.update(new)
    assert busy.contains_many(pieces[-20:].ravel()).all() and busy.estimated_error_rate < 0.0105


@both
def test_an_absent_key_is_a_key_error_that_loses_nothing(cls):
    pets = cls(100, 1e-9)
    pets.update(["cat", "dog", "eel"])
    with pytest.raises(KeyError) as error:
        pets.remove(("user", 7))
    assert error.value.args == (("user", 7),)
    keys = iter(["cat", "fox", "dog"])
    with pytest.raises(KeyError) as error:
        pets.remove_many(keys)
    assert error.value.consumed == 1 and list(keys) == ["dog"]
    assert pets.contains_many(["cat", "dog", "eel"]).tolist() == [False, True, True]


@both
def test_a_union_sums_copies_and_needs_like_filters(cls):
    one, other = cls(100, 1e-9), cls(100, 1e-9)
    one.update(["cat", "dog"])
    other.update(["dog", "eel"])
    union = one | other
    union |= union
    union.remove_many(["cat", "dog", "dog", "eel"] * 2)
    assert union.estimated_count == 0 and "eel" not in one
    for unlike in (cls(101, 1e-9), cls(100), cls(100, 1e-9, secret=b"x" * 16), ms.BloomFilter(100)):
        with pytest.raises(ms.IncompatibleError):
            one.merge(unlike)
    with pytest.raises(TypeError):
        one | {"cat"}


@both
def test_a_union_that_does_not_fit_changes_nothing(cls):
    one, other = cls(1000), cls(1000)
    one.update(range(900))
    other.update(range(1000, 1900))
    before = one.copy()
    with pytest.raises(ms.FilterFullError, match="union"):
        one |= other
    assert one == before


def test_counts_are_exact_until_they_saturate():
    counts = ms.CountingBloomFilter(100, 1e-6)
    seen = [(counts.add("cat"), counts.count("cat"))[1] for _ in range(17)]
    assert seen == [*range(1, 16), 15, 15] and counts.count("dog") == 0


def test_keys_for_which_the_buckets_have_no_place_still_fit():
    crowded = ms.CuckooFilter(40, 1e-9)
    buckets = crowded._params["buckets"]
    candidates = np.arange(50_000)

    def highest_bit_used(key):
        lone = crowded.copy()
        lone.update([key, key])
        return int.from_bytes(lone._layout.sections[1], "little").bit_length()

    # Keys whose two buckets are both among the first two.
    first_two = candidates[hash_many(candidates, None)[:, 0] < 2**64 // buckets].tolist()
    bits = 8 * crowded._params["fingerprint_bits"]
    keys = [key for key in first_two if highest_bit_used(key) <= bits][:30]
    assert len(keys) == 30 and crowded.add_many(keys).all()
    assert crowded.size_bytes > ms.CuckooFilter(40, 1e-9).size_bytes
    doubled = crowded | crowded
    for held in (crowded, doubled, doubled):
        assert held.contains_many(keys).all()
        held.remove_many(keys)
    assert not (crowded | doubled).contains_many(keys).any() and doubled.estimated_count == 0


def test_racing_copies_are_all_counted_while_the_side_table_grows():
    keys, multiset = np.arange(5000), ms.CuckooFilter(5000)
    race(*[lambda: multiset.update(keys)] * 2, *[lambda: list(map(multiset.add, range(5000)))] * 2)
    multiset.remove_many(np.repeat(keys, 4))
    assert multiset.estimated_count == 0
