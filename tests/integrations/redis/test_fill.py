"""A filter rules a key out only while it is known to hold all of a store's keys."""

import asyncio
import time

import pytest
from support import redis_server
from support.racing import race

import maybeset as ms
from maybeset.integrations.redis import RedisBloomFilter, RedisScalableBloomFilter

pytestmark = pytest.mark.system

STORED, ABSENT = list(range(300)), list(range(-300, 0))


@pytest.fixture(params=["fixed", "growing"])
def make(request):
    if request.param == "growing":
        return lambda client: RedisScalableBloomFilter(client, "users", initial_capacity=100)
    return lambda client: RedisBloomFilter(client, "users", 3_000_000)


def fill(shared):
    token = shared.begin_fill()
    shared.update(STORED)
    assert shared.renew_fill(token) and shared.finish_fill(token)


def is_trusted(shared):
    return shared.rules_out_many(ABSENT).mean() > 0.95 and not shared.rules_out_many(STORED).any()


def test_only_a_finished_fill_is_trusted(connect, make):
    filler, reader = make(connect()), make(connect())
    assert not reader.rules_out(-1) and reader.needs_fill
    token = filler.begin_fill()
    filler.update(STORED)
    assert reader.begin_fill() is None and reader.needs_fill
    assert not reader.rules_out_many(ABSENT).any()
    assert filler.finish_fill(token) and not filler.needs_fill
    assert is_trusted(reader) and reader.rules_out(-1) and not reader.rules_out(1)
    assert reader.begin_fill() is None and not reader.needs_fill
    assert asyncio.run(reader.arules_out(-1))
    assert asyncio.run(reader.arules_out_many([-1, 1])).tolist() == [True, False]


def test_one_of_racing_clients_fills(connect, make):
    tokens = race(*[make(connect()).begin_fill for _ in range(4)])
    assert sum(token is not None for token in tokens) == 1


def test_a_filler_that_stops_is_replaced_and_cannot_finish(connect, make):
    dead, heir = make(connect()), make(connect())
    dead.abandon_fill(dead.begin_fill())
    lapsed = dead.begin_fill(lease_seconds=0.01)
    time.sleep(0.02)
    token = heir.begin_fill()
    assert not dead.renew_fill(lapsed) and not dead.finish_fill(lapsed)
    assert not heir.rules_out_many(ABSENT).any() and heir.renew_fill(token)
    heir.update(STORED)
    assert heir.finish_fill(token) and is_trusted(dead)


def evict_one_string(client, shared):
    client.delete(max(client.scan_iter("users:part:0*")))


def expire(client, shared):
    client.pexpire("users", 1)
    time.sleep(0.01)
    RedisBloomFilter(client, "another", 10)


HARMS = {
    "flushed": lambda client, shared: client.flushall(),
    "cleared": lambda client, shared: shared.clear(),
    "evicted": evict_one_string,
    "expired": expire,
}


@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
def test_a_loss_is_never_taken_for_no_and_a_fill_mends_it(client, make, harm):
    filler, reader = make(client), make(client)
    fill(filler)
    assert reader.begin_fill() is None
    harm(client, filler)
    assert not reader.rules_out_many(STORED).any() and reader.needs_fill
    token = filler.begin_fill()
    filler.update(STORED)
    harm(client, filler)
    assert not filler.finish_fill(token) and not filler.rules_out_many(STORED).any()
    fill(filler)
    assert reader.begin_fill() is None and is_trusted(reader)
    assert reader.add("new") and not filler.rules_out("new")


def test_a_restart_from_an_older_snapshot_is_not_trusted(tmp_path, make):
    with redis_server.server("--dir", tmp_path) as port:
        fill(shared := make(client := redis_server.client(port)))
        client.save()
        shared.add("after the snapshot")
    with redis_server.server("--dir", tmp_path, port=port):
        client.ping()
        assert 0 in shared and "after the snapshot" not in shared
        assert not shared.rules_out("after the snapshot") and shared.needs_fill
        fill(shared)
        assert is_trusted(shared)


def test_a_full_filter_rules_nothing_out(client):
    fill(shared := RedisBloomFilter(client, "users", 400))
    with pytest.raises(ms.FilterFullError):
        shared.update(range(1000))
    assert not shared.rules_out_many(range(1000)).any() and not shared.needs_fill
