import time
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from support.keys import urls
from support.racing import race

import maybeset as ms

WINDOW = 60


class Clock:
    now = 1_700_000_000.0

    def __call__(self):
        return self.now


class Model:
    """Checks each answer against the times of the calls that were allowed."""

    def __init__(self, limit):
        self.limit, self.allowed, self.now = limit, defaultdict(list), 0

    def check(self, key, reading, answer, cost=1):
        self.now = max(self.now, reading)
        times = self.allowed[key]
        room = self.limit - cost + 1
        age = self.now - times[-room] if len(times) >= room else float("inf")
        if answer:
            assert age > WINDOW
            times += [self.now] * cost
        else:
            assert age <= WINDOW * (1.0001 if self.limit <= 16 else 1.07)


class LimiterAgainstLog(RuleBasedStateMachine):
    @initialize(limit=st.sampled_from([1, 3, 16, 17, 300]), rate=st.sampled_from([1e-3, 1e-15]))
    def start(self, limit, rate):
        self.clock, self.model = Clock(), Model(limit)
        self.limiter = ms.RateLimiter(limit, WINDOW, 2, rate, clock=self.clock)

    @rule(key=st.integers(0, 2), times=st.sampled_from([1, 2, 10, 200]))
    def call(self, key, times):
        for _ in range(times):
            self.model.check(key, self.clock.now, self.limiter.allow(key))

    @rule(key=st.integers(0, 2), cost=st.sampled_from([1, 2, 3, 16, 17, 150]), wait=st.booleans())
    def call_at_a_cost(self, key, cost, wait):
        seconds = self.limiter.retry_after(key, cost)
        if cost > self.model.limit:
            assert seconds == float("inf") and not self.limiter.allow(key, cost)
            self.model.now = max(self.model.now, self.clock.now)
            return
        if seconds and wait:
            self.clock.now += seconds - min(seconds, 0.002)
            self.model.check(key, self.clock.now, early := self.limiter.allow(key, cost), cost)
            assert not early
            self.clock.now += min(seconds, 0.002)
        self.model.check(key, self.clock.now, answer := self.limiter.allow(key, cost), cost)
        assert answer == (wait or not seconds)

    @rule(key=st.integers(0, 2), spend=st.booleans())
    def ask_what_remains(self, key, spend):
        left = self.limiter.remaining(key)
        assert self.limiter.retry_after(key, left + 1) > 0
        if left:
            assert self.limiter.retry_after(key, left) == 0
        if left and spend:
            assert self.limiter.allow(key, left) and self.limiter.remaining(key) == 0
            self.model.check(key, self.clock.now, True, left)

    @rule(key=st.integers(0, 2))
    def reset(self, key):
        self.limiter.reset(key)
        self.model.allowed.pop(key, None)
        assert self.limiter.remaining(key) == self.model.limit

    @rule(first=st.integers(0, 100), count=st.integers(1, 60))
    def crowd(self, first, count):
        keys = list(range(first, first + count)) * 2
        for key, answer in zip(keys, self.limiter.allow_many(keys), strict=True):
            self.model.check(key, self.clock.now, answer)

    @rule(seconds=st.sampled_from([0.001, 3.75, 30, 59.999, 60, 60.01, -30, -200, 1e7]))
    def move_clock(self, seconds):
        self.clock.now += seconds

    @rule()
    def save(self):
        self.limiter = ms.from_bytes(self.limiter.to_bytes(), clock=self.clock)


TestLimiterAgainstLog = LimiterAgainstLog.TestCase
TestLimiterAgainstLog.settings = settings(max_examples=40, stateful_step_count=30)


@pytest.mark.parametrize("limit", [1, 5, 16, 17, 255, 256])
def test_busy_keys_over_many_windows(limit):
    clock, model, random = Clock(), Model(limit), np.random.default_rng(limit)
    limiter = ms.RateLimiter(limit, WINDOW, 10, clock=clock)
    for key in random.zipf(1.5, 20_000).tolist():
        clock.now += random.exponential(WINDOW / limit / 6)
        model.check(key, clock.now, limiter.allow(key))
    assert 1000 < sum(map(len, model.allowed.values())) < 19_000


@pytest.mark.parametrize("limit", [1, 255, 256, 65_535, 65_536])
def test_a_burst_gets_its_limit_and_again_after_a_quiet_window(limit):
    limiter = ms.RateLimiter(limit, WINDOW, clock=(clock := Clock()))
    for pause, allowed in [(0, limit), (WINDOW, 0), (0.01, limit), (-1000, 0)]:
        clock.now += pause
        assert limiter.allow_many(np.zeros(limit + 9, int)).sum() == allowed


def test_past_its_capacity_it_neither_forgets_nor_denies_strangers():
    limiter, keys = ms.RateLimiter(2, WINDOW, 100, clock=Clock()), urls(0, 100_000)
    assert [limiter.allow_many(keys).mean() for _ in range(3)] == [1, 1, 0]


def test_keys_that_come_and_go_do_not_grow_it():
    limiter = ms.RateLimiter(2, WINDOW, 1000, clock=(clock := Clock()))
    size = limiter.size_bytes
    for keys in np.arange(100_000).reshape(-1, 100):
        clock.now += WINDOW / 9.9
        assert limiter.allow_many(keys).all() and limiter.size_bytes == size


def test_the_real_clock_is_the_default_also_after_a_load():
    limiter = ms.RateLimiter(1, window=0.05)
    assert limiter.allow("cat")
    loaded = ms.from_bytes(limiter.to_bytes())
    time.sleep(0.06)
    assert loaded.allow("cat")


def test_clear_ends_the_wait_for_a_clock_that_was_ahead():
    limiter = ms.RateLimiter(1, WINDOW, clock=(clock := Clock()))
    limiter.allow("cat")
    limiter.clear()
    for clock.now in (0, 61):
        assert limiter.allow("cat")


@pytest.mark.parametrize("reading", [float("nan"), float("inf"), None])
def test_a_bad_reading_of_the_clock_changes_nothing(reading):
    limiter = ms.RateLimiter(1, WINDOW, clock=lambda: reading)
    with pytest.raises((TypeError, ValueError)):
        limiter.allow("cat")
    assert limiter == ms.RateLimiter(1, WINDOW)


@pytest.mark.parametrize(
    "bad", [{"limit": 0}, {"limit": 2**32}, {"window": 0}, {"window": "1"}, {"clock": 5.0}]
)
def test_bad_parameters_are_refused(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        ms.RateLimiter(**{"limit": 1, "window": 1, **bad})


@pytest.mark.parametrize("cost", [0, -1, 1.5, "1", None, True, (1,)])
def test_a_bad_cost_is_refused_and_counts_nothing(cost):
    limiter = ms.RateLimiter(1, WINDOW)
    for call, key in (limiter.allow, 7), (limiter.retry_after, 7), (limiter.allow_many, [7]):
        with pytest.raises((TypeError, ValueError), match="cost"):
            call(key, cost)
    assert limiter.allow(7)


def test_a_cost_counts_whole_or_not_at_all():
    limiter = ms.RateLimiter(2**32 - 1, WINDOW)
    assert not limiter.allow("cat", 10**30) and limiter.allow("cat", cost=np.int64(2**32 - 6))
    assert limiter.allow_many(["cat"] * 3, cost=2).tolist() == [True, True, False]
    assert 59 < limiter.retry_after("cat", 2) < 60.01 and limiter.retry_after("cat") == 0


@pytest.mark.parametrize("limit", [3, 16, 17, 300, 70_000])
def test_remaining_and_reset_reach_every_user_of_a_file_and_no_other_key(tmp_path, limit):
    clock, keys = Clock(), range(500)
    with (
        ms.RateLimiter.open(tmp_path / "f", limit, WINDOW, 4, clock=clock) as one,
        ms.RateLimiter.open(tmp_path / "f", clock=clock) as two,
    ):
        assert two.remaining(0) == limit
        assert one.allow_many(keys, cost=2).all()  # The file grows, so `two` must follow it.
        clock.now += 30
        for key in *keys[::2], "a stranger":
            two.reset(key)
        assert one.allow_many(keys).all()
        assert list(map(two.remaining, keys)) == [limit - 1, limit - 3] * 250
        clock.now += 35
        assert set(map(one.remaining, keys)) == {limit - 1}
        clock.now += 26
        assert set(map(one.remaining, keys)) == {limit}


def test_a_read_only_limiter_tells_what_remains_and_refuses_a_reset(tmp_path):
    limiter = ms.RateLimiter(3, WINDOW)
    limiter.allow("cat"), limiter.save(tmp_path / "f")
    mapped = ms.load(tmp_path / "f", mmap=True)
    with pytest.raises(ValueError, match="read-only"):
        mapped.reset("cat")
    assert mapped.remaining("cat") == 2
    for call in limiter.remaining, limiter.reset:
        with pytest.raises(TypeError):
            call(None)


def test_racing_threads_share_one_limit_while_it_grows():
    limiter, keys = ms.RateLimiter(2, WINDOW, 10, clock=Clock()), np.arange(20_000)
    answers = race(
        *[lambda: limiter.allow_many(keys)] * 3, lambda: list(map(limiter.allow, keys.tolist()))
    )
    assert (np.sum(answers, axis=0) == 2).all()
