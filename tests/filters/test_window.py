"""A window filter never forgets early, and forgets in time."""

import gc
import pickle
import time
import weakref

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from support.moving_clock import MovingClock
from support.racing import race

import maybeset as ms

WINDOW = 100
KEYS = range(80)


def make(capacity=100, rate=1e-12, window=WINDOW):
    clock = MovingClock()
    return ms.WindowFilter(capacity, rate, window=window, clock=clock), clock


@pytest.mark.parametrize("steps_back", [False, True])
def test_follows_a_dict_of_times(steps_back):
    class Machine(RuleBasedStateMachine):
        @initialize(capacity=st.integers(1, 40))
        def start(self, capacity):
            self.filter, self.clock = make(capacity)
            self.added, self.last_adds, self.latest = {}, {}, 0

        @rule(keys=st.lists(st.sampled_from(KEYS), min_size=1, max_size=40), batch=st.booleans())
        def add(self, keys, batch):
            now, known = self.clock.now, self.filter.contains_many(keys)
            fresh = self.filter.add_many(keys) if batch else list(map(self.filter.add, keys))
            assert list(fresh) == [not known[i] and k not in keys[:i] for i, k in enumerate(keys)]
            # What an add finds expired is gone, wherever the clock goes next.
            self.added = {key: at for key, at in self.added.items() if now <= at + WINDOW}
            self.added |= {key: max(now, self.added.get(key, now)) for key in keys}
            self.latest = max(self.latest, now)
            self.last_adds |= dict.fromkeys(keys, self.latest)

        @rule(seconds=st.sampled_from([0.5, 7, 20, 25, 50, 99, 100, 125, 130, 800, 10**7]))
        def pass_time(self, seconds):
            self.clock.now += seconds

        @rule(seconds=st.sampled_from([1, 20, 60, 125, 400, 10**7]))
        def step_back(self, seconds):
            self.clock.now -= seconds * steps_back

        @rule()
        def save_and_load(self):
            self.filter = ms.from_bytes(self.filter.to_bytes(), clock=self.clock)

        @invariant()
        def agrees(self):
            now, found = self.clock.now, {key for key in KEYS if key in self.filter}
            assert found >= {key for key, at in self.added.items() if now <= at + WINDOW}
            last_adds = self.last_adds
            if steps_back:
                assert found <= set(last_adds)
                assert not found or now < self.latest + 1.25 * WINDOW
            else:
                assert found <= {key for key, at in last_adds.items() if now < at + 1.25 * WINDOW}

    run_state_machine_as_test(Machine, settings=settings(max_examples=50, stateful_step_count=40))


@pytest.mark.parametrize("window", [0.001, 0.1, 60, 86_400 * 365])
@pytest.mark.parametrize("start", [-50, 0, 1.7e9])
def test_both_ends_of_the_window_hold_at_every_phase(window, start):
    recent, clock = make(window=window)
    for step in range(200):
        clock.now = added = start + step * window / 98
        recent.add(step)
        clock.now = added + window
        assert step in recent
        clock.now = added + 1.25 * window
        assert step not in recent


def test_add_renews_a_key_and_in_does_not():
    recent, clock = make()
    recent.update(["asked", "added"])
    clock.now += 90
    assert "asked" in recent and not recent.add("added")
    clock.now += 90
    assert recent.contains_many(["asked", "added"]).tolist() == [False, True]
    assert recent.estimated_count == 1 and recent.add("asked")


def test_a_burst_grows_it_at_the_same_rate_and_it_shrinks_again():
    recent, clock = make(100, 0.01)
    first_size, burst = recent.size_bytes, np.arange(200_000)
    recent.update(burst)
    clock.now += WINDOW
    assert recent.contains_many(burst).all()
    assert 0.007 < recent.contains_many(-1 - burst).mean() < 0.01
    for _ in range(3):
        recent.update(burst[-100:])  # These were in the last layer.
        clock.now += 0.7 * WINDOW
    recent.update(burst[-100:])
    clock.now += 0.7 * WINDOW
    recent.add("one more")
    assert recent.size_bytes == first_size and recent.contains_many(burst[-100:]).all()


@pytest.mark.parametrize("adds_per_window", [1, 2, 50])
@pytest.mark.parametrize("recurring", [False, True])
def test_traffic_within_the_capacity_never_grows_it(adds_per_window, recurring):
    recent, clock = make(20_000, 0.01)
    for window in range(9):
        for keys in np.arange(20_000).reshape(adds_per_window, -1):
            recent.update(keys if recurring else keys + 20_000 * window)
            clock.now += 1.0001 * WINDOW / adds_per_window
            assert 8 * recent.size_bytes <= 30 * 20_000 and recent.estimated_error_rate < 0.01


@pytest.mark.parametrize("step", [1, 30, 110, 500, 10**8])
def test_keys_outlive_a_step_back_and_its_correction(step):
    recent, clock = make()
    recent.add("before")
    clock.now -= step
    recent.add("meanwhile")
    clock.now += step + WINDOW
    assert recent.contains_many(["before", "meanwhile"]).all()
    assert recent.add("after") and recent.contains_many(["before", "meanwhile"]).all()
    clock.now += 0.25 * WINDOW
    assert not recent.contains_many(["before", "meanwhile"]).any()


def test_one_reading_from_the_far_future_does_not_stop_it_forgetting():
    recent, clock = make()
    start, size_bytes = clock.now, recent.size_bytes
    recent.add("old")
    clock.now += 10**8
    assert "old" not in recent
    clock.now = start
    assert "old" in recent
    for ahead in range(6):
        clock.now = start + 10**8 + 21 * ahead
        recent.add(("future", ahead))
    for key in range(1000):
        clock.now = start + 5 * key
        recent.add(key)
        assert key - 25 not in recent and (key < 20 or key - 20 in recent)
    assert recent.size_bytes == size_bytes and all(("future", n) in recent for n in range(6))


def test_time_passes_in_a_file_even_when_it_is_mapped(tmp_path):
    recent, clock = make()
    recent.add("cat")
    recent.save(path := tmp_path / "recent.mset")
    for later, found in [(-(10**6), True), (WINDOW, True), (1.25 * WINDOW, False)]:
        for mmap in (False, True):
            loaded = ms.load(path, mmap=mmap, clock=MovingClock(clock.now + later))
            assert ("cat" in loaded) is found and loaded.estimated_count == found


def test_a_slow_batch_stamps_each_key_as_it_comes():
    recent, clock = make()

    def trickle():
        for key in range(10):
            clock.now += 50
            yield key

    recent.update(trickle())
    assert np.flatnonzero(recent.contains_many(range(10))).tolist() == [7, 8, 9]


def test_a_long_column_reads_the_clock_as_it_goes():
    readings = []
    recent = ms.WindowFilter(
        10**5, window=WINDOW, clock=lambda: readings.append(0) or len(readings)
    )
    recent.update(np.arange(200_000))
    assert 5 <= len(readings) <= 200


@pytest.mark.parametrize("window", [0.2, 3600])
def test_the_system_clock_is_the_default(window):
    recent, before = ms.WindowFilter(10, 1e-9, window=window), time.time()
    recent.add("cat")
    after, data = time.time(), pickle.loads(pickle.dumps(recent)).to_bytes()
    assert "cat" in ms.from_bytes(data, clock=lambda: before + window)
    assert "cat" not in ms.from_bytes(data, clock=lambda: after + 1.25 * window)
    time.sleep(0.25)
    assert ("cat" in recent) == (window > 1)


def test_racing_writers_lose_nothing_while_time_moves_and_it_grows():
    recent, clock = make(50, 0.01)
    shares, start = np.arange(40_000).reshape(4, 20, -1), clock.now

    def write(pieces):
        for step, keys in enumerate(pieces):
            clock.now = start + 5 * step
            recent.update(keys if step % 2 else keys.tolist())

    race(*(lambda pieces=pieces: write(pieces) for pieces in shares))
    clock.now = start + WINDOW
    assert recent.contains_many(shares.ravel()).all() and 8 * recent.size_bytes < 40_000 * 70


@pytest.mark.parametrize("reading", [float("nan"), float("inf"), 1e300, None, "noon"])
def test_a_bad_reading_changes_nothing(reading):
    recent, clock = make()
    recent.add("cat")
    before, clock.now = recent.to_bytes(), reading
    for use in (recent.add, recent.__contains__, lambda key: recent.update([key])):
        with pytest.raises((TypeError, ValueError)):
            use("dog")
    assert recent.to_bytes() == before


@pytest.mark.parametrize("options", [{"window": 0}, {"window": "1h"}, {"window": 1, "clock": 5.0}])
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=list(options)[-1]):
        ms.WindowFilter(10, **options)


def test_a_clock_that_holds_its_filter_is_no_leak():
    recent, clock = make()
    clock.owner, alive = recent, weakref.ref(clock)
    del recent, clock
    gc.collect()
    assert alive() is None
