"""What the tests of gates share."""

import itertools
import time

import pytest

import maybeset as ms
from maybeset.integrations import redis as in_redis

STORED = 2000
REDIS, GROWING = (
    pytest.param(name, marks=pytest.mark.system) for name in ("redis", "growing redis")
)
ABSENT = (f"absent {number}" for number in itertools.count())


class Setting:
    """Opens gates on one shared filter, and makes that filter lose its keys."""

    def __init__(self, name, path, client, table, stack):
        self.name, self.path, self.client, self.table, self.stack = name, path, client, table, stack

    def filter(self):
        if self.name == "file":
            return self.stack.enter_context(ms.BloomFilter.open(self.path, 2 * STORED))
        if self.name == "redis":
            return in_redis.RedisBloomFilter(self.client, "gate", 2 * STORED)
        return in_redis.RedisScalableBloomFilter(self.client, "gate")

    def gate(self, keys=None, lookup=None, **options):
        keys, lookup = keys or self.table.keys, lookup or self.table.get
        if self.name == "open":
            return self.stack.enter_context(ms.Gate.open(self.path, lookup, keys=keys, **options))
        return self.stack.enter_context(ms.Gate(lookup, filter=self.filter(), keys=keys, **options))

    def lose_keys(self):
        if self.name == "open":
            self.path.unlink()
            time.sleep(0.01)
        elif self.name == "file":
            self.filter().clear()
        else:
            self.client.flushall()

    def end_lease(self):
        """Spares a test the ten seconds that the lease of a dead client takes to lapse."""
        if self.client:
            self.client.delete("gate:part:fill")


def skips(gate):
    before = gate.stats.skipped
    assert not any(gate.get(next(ABSENT)) for _ in range(5))
    return gate.stats.skipped > before


def keeps_asking(gate):
    """Whether the gate skips nothing for as long as several refills would take."""
    deadline = time.monotonic() + 0.1
    while time.monotonic() < deadline:
        if skips(gate):
            return False
        time.sleep(0.005)
    return True


def misses_nothing(gate, table):
    return all(gate.get_many(list(table))) and all(map(gate.get, list(table)[-20:]))


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)
