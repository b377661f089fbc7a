from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support.keys import AN_ID, any_key, urls
from support.racing import race

import maybeset as ms

keys = st.sampled_from([*range(20), "", "long" * 100, ("cat", 1), b"\xff"])


class TopAgainstCounter(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top, self.model = ms.TopK(4, counters=8), Counter()

    @rule(key=keys, count=st.integers(0, 30))
    def add(self, key, count):
        self.top.add(key, count)
        self.model[key] += count

    @rule(batch=st.lists(keys, max_size=40))
    def update(self, batch):
        self.top.update(batch)
        self.model.update(batch)

    @rule(batch=st.lists(keys, min_size=20, max_size=60))
    def merge(self, batch):
        other = ms.TopK(4, counters=8)
        other.update(batch)
        self.top.merge(other)
        self.model.update(batch)

    @rule()
    def merge_with_itself(self):
        self.top.merge(self.top)
        self.model += self.model

    @rule()
    def save(self):
        self.top = ms.from_bytes(self.top.to_bytes())

    @invariant()
    def bounds_hold(self):
        found, total, distinct = self.top.top(), self.model.total(), len(+self.model)
        assert self.top.total == total
        assert len({key for key, _, _ in found}) == len(found) == min(distinct, 4)
        assert found == sorted(found, key=lambda hitter: -hitter.count)
        for key, count, error in found:
            assert 0 < count <= self.model[key] <= count + error
            assert error <= self.top.max_error <= (total / 4 if distinct > 8 else 0)
        shown = {hitter.key for hitter in found}
        for key in +self.model:
            assert key in shown or self.model[key] <= found[-1].count + self.top.max_error


TestTopAgainstCounter = TopAgainstCounter.TestCase
TestTopAgainstCounter.settings = settings(max_examples=25, stateful_step_count=15)


@given(any_key)
def test_a_key_comes_back_as_it_was_given(key):
    top = ms.TopK(1)
    top.add(key)
    assert repr(ms.from_bytes(top.to_bytes()).top()[0].key) == repr(key)


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (["7", 7, b"7"], "7"),
        ([np.int8(7)], 7),
        ([bytearray(b"a")], b"a"),
        (list(pa.array(["é"])), "é"),
        (list(pa.array([b"a"])), b"a"),
        (np.array([-7]), -7),
        (np.array(["é"]), "é"),
        (np.array([b"ab"]).view("V2"), b"ab"),
        (pa.array(["7"]), "7"),
        (pa.array(["é"], pa.string_view()), "é"),
        (pa.array(["a"], pa.large_string()).dictionary_encode(), "a"),
        (pa.array([b"a"]), b"a"),
        (pa.array([AN_ID.bytes], pa.uuid()), AN_ID),
    ],
    ids=lambda value: type(value).__name__,
)
def test_keys_of_columns_come_back_as_python_values(batch, expected):
    top = ms.TopK(5)
    top.update(batch)
    assert top.top() == [(expected, len(batch), 0)] and type(top.top()[0].key) is type(expected)


@pytest.mark.parametrize("order", [lambda it: it, np.sort, lambda it: np.sort(it)[::-1]])
def test_it_finds_the_true_top_in_any_order_and_in_parts(order):
    stream = order(np.random.default_rng(0).zipf(1.1, 500_000))
    true = Counter(stream.tolist())
    whole, merged = ms.TopK(100), ms.TopK(100)
    whole.update(stream)
    for piece in np.array_split(stream, 5):
        part = ms.TopK(100)
        part.update(piece)
        merged.merge(part)
    for top in (whole, merged):
        assert sum(true[key] >= true.most_common(100)[-1][1] for key, _, _ in top.top()[-5:]) >= 4
        assert all(count <= true[key] <= count + error for key, count, error in top.top())
        assert [hitter.key for hitter in top.top()[:10]] == list(range(1, 11))


def test_memory_stops_growing_and_dropped_keys_leave_no_trace():
    top = ms.TopK(100)
    top.update([*urls(0, 2048) * 2, "a passing secret"])
    top.update(pa.array(urls(10_000, 20_000)))
    size = top.size_bytes
    top.update(pa.array(urls(20_000, 99_000)))
    assert top.size_bytes == size < 1_000_000 and b"passing secret" not in top.to_bytes()
    top.clear()
    assert top == ms.TopK(100) and top.top() == []


def test_the_total_never_wraps():
    top = ms.TopK(1)
    top.add("cat", 2**64 - 2)
    with pytest.raises(ms.FilterFullError) as full:
        top.update(np.array(["cat"] * 3))
    with pytest.raises(ms.FilterFullError):
        top.merge(top)
    assert full.value.consumed == 1 and top.top() == [("cat", 2**64 - 1, 0)]


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="twice k"):
        ms.TopK(10, counters=19)
    with pytest.raises(MemoryError):
        ms.TopK(10**12)
    with pytest.raises(ms.IncompatibleError, match="3 and 4"):
        ms.TopK(3).merge(ms.TopK(4))


def test_racing_threads_lose_no_count_while_it_grows():
    top, long_keys = ms.TopK(1000), [url * 20 for url in urls(0, 1000)]
    column = pa.array(long_keys * 10)
    race(*[lambda: top.update(column)] * 2, lambda: top.update(long_keys), top.top)
    assert sorted(top.top()) == sorted((key, 21, 0) for key in long_keys)
