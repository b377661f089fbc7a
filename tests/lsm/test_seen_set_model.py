"""A SeenSet, and a reader beside it, against a dict from each key to the time of its last add."""

import math
import shutil
import tempfile

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support.moving_clock import MovingClock

import maybeset as ms

TINY = "20kB"  # Spills every 700 keys.
TTL = 100
ALL = np.arange(8001)
numbers = st.integers(0, 4000)
batches = st.lists(numbers) | st.builds(
    lambda start, size: [start + n * n % 4001 for n in range(size)], numbers, st.integers(0, 3000)
)
forms = st.sampled_from([list, iter, np.array])
memories = st.sampled_from([TINY, "50kB", "1MB"])


class AgainstDict(RuleBasedStateMachine):
    @initialize(ttl=st.sampled_from([math.inf, TTL]), memory=memories)
    def start(self, ttl, memory):
        self.folder, self.clock, self.ttl = tempfile.mkdtemp(dir="/dev/shm"), MovingClock(), ttl
        self.seen = ms.SeenSet(self.folder, memory, ttl=ttl, clock=self.clock)
        self.reader = ms.SeenSet(self.folder, TINY, clock=self.clock, read_only=True)
        self.keys, self.committed = {}, {}

    def added(self, key):
        new = key not in self.keys
        self.keys[key] = self.clock.now
        return new

    def discarded(self, key):
        return self.keys.pop(key, None) is not None

    def settled(self, seen, model):
        """The model, less the keys that `seen` has forgotten, each within the promised span."""
        held = set(np.flatnonzero(seen.contains_many(ALL)).tolist())
        assert held <= model.keys() and len(seen) == len(held)
        for key, at in model.items():
            age = self.clock.now - at
            assert age < 1.25 * self.ttl if key in held else age > self.ttl
        return {key: model[key] for key in held}

    @rule(keys=batches)
    def add(self, keys):
        for key in keys[:800]:
            assert (key in self.seen) == (key in self.keys)
            assert self.seen.add(key) == self.added(key)

    @rule(keys=batches)
    def discard(self, keys):
        for key in keys[:800]:
            assert self.seen.discard(key) == self.discarded(key)

    @rule(keys=batches, form=forms)
    def add_many(self, keys, form):
        assert self.seen.add_many(form(keys)).tolist() == list(map(self.added, keys))

    @rule(keys=batches, form=forms)
    def discard_many(self, keys, form):
        assert self.seen.discard_many(form(keys)).tolist() == list(map(self.discarded, keys))

    @rule(keys=batches)
    def unseen(self, keys):
        with self.seen.unseen(keys) as fresh:
            assert fresh == [key for key in keys if key not in self.keys and self.added(key)]
        self.committed = dict(self.keys)

    @rule(seconds=st.sampled_from([1, 12.5, 40, 70, 100, 130]))
    def wait(self, seconds):
        self.clock.now += seconds

    @rule()
    def commit(self):
        self.seen.commit()
        self.committed = dict(self.keys)
        assert self.seen.stats.uncommitted == 0

    @rule()
    def rollback(self):
        self.seen.rollback()
        self.keys = dict(self.committed)

    @rule(memory=memories, clean=st.booleans(), ttl=st.sampled_from([None, None, TTL, math.inf]))
    def reopen(self, memory, clean, ttl):
        self.seen.__exit__(None if clean else KeyError, None, None)
        self.keys = dict(self.keys if clean else self.committed)
        if ttl == TTL != self.ttl:
            self.keys = dict.fromkeys(self.keys, self.clock.now)
        self.committed, self.ttl = dict(self.keys), ttl or self.ttl
        self.seen = ms.SeenSet(self.folder, memory, ttl=ttl, clock=self.clock)

    @invariant()
    def both_hold_what_they_should(self):
        self.keys = self.settled(self.seen, self.keys)
        self.committed = self.settled(self.reader, self.committed)
        assert self.seen.stats.uncommitted >= len(self.keys.keys() - self.committed.keys())

    def teardown(self):
        if hasattr(self, "reader"):
            self.reader.close(), self.seen.close()
            shutil.rmtree(self.folder)


TestAgainstDict = AgainstDict.TestCase
TestAgainstDict.settings = settings(max_examples=25, stateful_step_count=40)
