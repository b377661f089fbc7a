import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support.keys import urls
from support.racing import race

import maybeset as ms
from maybeset._native.core import hash_one

KEYS = [*range(12), "cat", ("cat", 1), b"\xff"]
keys = st.sampled_from(KEYS)


def columns(key, width, depth):
    """A key's counter in each row, as docs/format.md gives it."""
    low, high = hash_one(key, None)
    products = ((low + row * high) % 2**64 * 0x9E3779B97F4A7C15 for row in range(depth))
    return [(product % 2**64 ^ product >> 64) * width >> 64 for product in products]


class SketchAgainstCounter(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sketch, self.model = ms.CountMinSketch(0.5, 0.1), Counter()

    @rule(key=keys, count=st.integers(0, 2**40))
    def add(self, key, count):
        assert self.sketch.add(key, count) == self.sketch.count(key)
        self.model[key] += count

    @rule(batch=st.lists(keys) | st.lists(keys).map(Counter))
    def update(self, batch):
        self.sketch.update(batch)
        self.model.update(batch)

    @rule(batch=st.lists(keys))
    def merge(self, batch):
        other = ms.CountMinSketch(0.5, 0.1)
        other.update(batch)
        self.sketch.merge(other)
        self.model.update(batch)

    @rule()
    def save(self):
        self.sketch = ms.from_bytes(self.sketch.to_bytes())

    @rule()
    def clear(self):
        self.sketch.clear()
        self.model.clear()

    @invariant()
    def counts_are_those_of_the_reference(self):
        places = {key: list(enumerate(columns(key, 6, 3))) for key in KEYS}
        table = Counter()
        for key, count in self.model.items():
            table.update(dict.fromkeys(places[key], count))
        expected = [min(table[place] for place in places[key]) for key in KEYS]
        assert self.sketch.count_many(KEYS).tolist() == expected
        assert all(self.sketch.count(key) >= self.model[key] for key in KEYS)
        assert self.sketch.total == self.model.total()


TestSketchAgainstCounter = SketchAgainstCounter.TestCase
TestSketchAgainstCounter.settings = settings(max_examples=20, stateful_step_count=20)


@pytest.mark.parametrize("delta", [0.4, 0.05, 0.01])
@pytest.mark.parametrize("make", [np.arange, urls], ids=["sequential", "shared prefix"])
def test_the_bound_holds_on_the_worst_stream(make, delta):
    # Each key alone takes whatever shares its counter past the bound.
    heavy, trials, depth = 999, 100_000, math.ceil(-math.log(delta))
    sketch = ms.CountMinSketch(0.001, delta)
    sketch.update(make(0, heavy))
    over = np.mean(sketch.count_many(make(heavy, heavy + trials)) > 0.001 * sketch.total)
    independent_rows = (1 - math.exp(-heavy / 2719)) ** depth
    assert over <= delta and over == pytest.approx(independent_rows, rel=0.25)


def test_the_bound_holds_on_a_skewed_stream():
    stream = np.random.default_rng(0).zipf(1.1, 500_000)
    sketch = ms.CountMinSketch(1e-4, 0.01)
    sketch.update(stream)
    distinct, true = np.unique(stream, return_counts=True)
    excess = sketch.count_many(distinct).astype(np.int64) - true
    assert excess.min() >= 0 and np.mean(excess > 1e-4 * len(stream)) <= 0.01


def test_counters_never_wrap():
    sketch = ms.CountMinSketch()
    sketch.add("cat", 2**32 - 1)
    assert sketch.add("cat", count=2) == 2**32 + 1
    sketch.add("cat", 2**64 - 3 - sketch.total)
    before = sketch.copy()
    for change in (lambda: sketch.add("cat", 3), lambda: sketch.merge(before)):
        with pytest.raises(ms.FilterFullError, match=r"2\*\*64"):
            change()
    assert sketch == before
    with pytest.raises(ms.FilterFullError) as full:
        sketch.update(pa.array(["cat"] * 5000))
    assert full.value.consumed == 2 and sketch.count("cat") == sketch.total == 2**64 - 1


@pytest.mark.parametrize("make", [ms.CountMinSketch, lambda: ms.TopK(3)])
def test_bad_counts_are_refused(make):
    sketch = make()
    for count, error in [
        (-1, ValueError),
        (2**64, ValueError),
        (1.0, TypeError),
        (True, TypeError),
    ]:
        with pytest.raises(error, match="count must be"):
            sketch.add("cat", count)
    for call in (sketch.add, lambda: sketch.add("a", 1, 2), lambda: sketch.add("a", weight=2)):
        with pytest.raises(TypeError, match="add takes"):
            call()
    with pytest.raises(ValueError) as stopped:
        sketch.update({"cat": np.int8(2), "dog": -1})
    assert stopped.value.consumed == 1 and sketch.total == 2


def test_only_like_sketches_merge():
    with pytest.raises(ms.IncompatibleError, match=r"0\.01 and 0\.02"):
        ms.CountMinSketch(0.01).merge(ms.CountMinSketch(0.02))
    with pytest.raises(ms.IncompatibleError, match="secret"):
        ms.CountMinSketch().merge(ms.CountMinSketch(secret=b"x" * 16))
    with pytest.raises(MemoryError):
        ms.CountMinSketch(1e-15)


def test_racing_threads_lose_no_count():
    sketch, column = ms.CountMinSketch(), np.zeros(200_000, int)
    race(*[lambda: sketch.update(column)] * 2, lambda: [sketch.add(0) for _ in range(20_000)])
    sketch.merge(sketch)
    assert sketch.count(0) == sketch.total == 840_000
