"""A filter takes no memory that the server lacks, and leaves none behind when its name goes."""

import time

import numpy as np
import pytest
from support import redis_server

import maybeset as ms
from maybeset.integrations.redis import (
    RedisBloomFilter,
    RedisScalableBloomFilter,
    RedisWindowFilter,
    filter_parts,
)

pytestmark = pytest.mark.system

MAKERS = {
    "fixed": lambda client, keys: RedisBloomFilter(client, "seen", keys),
    "growing": lambda client, keys: RedisScalableBloomFilter(client, "seen", initial_capacity=keys),
    "window": lambda client, keys: RedisWindowFilter(client, "seen", keys, window=600),
}
every_kind = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@pytest.fixture
def crowded():
    """A client of a server of 20 MB, of which other data takes about 12."""
    with redis_server.server("--maxmemory", "20mb") as port, redis_server.client(port) as client:
        for number in range(100):
            client.set(f"other {number}", bytes(100_000))
        yield client


def expire(client):
    client.pexpire("seen", 1)
    time.sleep(0.01)


@every_kind
def test_one_that_does_not_fit_beside_other_data_is_refused_first(crowded, make):
    with pytest.raises(MemoryError, match="free there"):
        make(crowded, 20_000_000 if make is MAKERS["window"] else 8_000_000)
    assert not crowded.keys("seen*") and crowded.set("other", "write")
    assert make(crowded, 1000).add("cat")


def test_one_that_fails_midway_is_removed(crowded):
    crowded.execute_command("ACL", "SETUSER", "default", "-info")
    with pytest.raises(MemoryError, match="no memory left"):
        RedisBloomFilter(crowded, "seen", 12_000_000)
    assert len(crowded.keys()) == 100 and crowded.set("other", "write")
    assert RedisBloomFilter(crowded, "seen", 1000).add("cat")


def test_a_full_cache_still_takes_a_filter(crowded):
    crowded.config_set("maxmemory-policy", "allkeys-lru")
    assert RedisScalableBloomFilter(crowded, "seen", initial_capacity=8_000_000).add("cat")


def test_growth_stops_short_of_the_servers_limit_and_goes_on_later(crowded):
    shared, keys = (
        RedisScalableBloomFilter(crowded, "seen", 1e-9, initial_capacity=8000),
        np.arange(30_000),
    )
    shared.update(keys[:1000])
    crowded.config_set("maxmemory", crowded.info("memory")["used_memory"] + 1_300_000)
    with pytest.raises(MemoryError, match="maxmemory") as stopped:
        shared.update(keys)
    done = stopped.value.consumed
    assert (
        done >= 1000 and shared.contains_many(keys[:done]).all() and crowded.set("other", "write")
    )
    crowded.config_set("maxmemory", "20mb")
    assert shared.add(done)


@every_kind
def test_an_expired_name_can_be_used_again(client, make):
    make(client, 3_000_000).update(range(100))
    client.delete("maybeset:filters")  # 0.1.0 did not list its filters.
    expire(client)
    assert make(client, 100).add(0)
    assert sum(map(client.strlen, client.scan_iter("seen*"))) < 20_000


@every_kind
def test_the_parts_of_an_expired_name_go_when_any_filter_is_opened(client, make):
    make(client, 3_000_000).update(range(100))
    expire(client)
    RedisBloomFilter(client, "tomorrow", 100)
    assert not list(client.scan_iter("seen*")) and client.scard("maybeset:filters") == 1


@every_kind
def test_a_running_client_notices_that_the_name_expired(server_client, make, monkeypatch):
    monkeypatch.setattr(filter_parts, "_NAME_CHECK_SECONDS", 0)
    shared = make(server_client, 1000)
    server_client.expire("seen", 600)
    assert shared.add("cat") and "cat" in shared
    expire(server_client)
    with pytest.raises(ms.CorruptFileError, match="expired"):
        shared.add("dog")
    assert not server_client.keys()


def test_an_evicted_name_is_not_taken_for_an_expired_one(crowded):
    crowded.config_set("maxmemory-policy", "allkeys-random")
    for number in range(100):
        crowded.set(f"more {number}", bytes(100_000))
    crowded.config_set("maxmemory", "40mb")
    shared = RedisBloomFilter(crowded, "seen", 1000)
    shared.add("cat")
    crowded.delete("seen")
    with pytest.raises(ms.CorruptFileError, match="evicted"):
        RedisBloomFilter(crowded, "seen", 1000)
    assert "cat" in shared


@every_kind
def test_a_user_who_may_touch_only_the_filters_keys_can_use_it(crowded, make):
    crowded.execute_command("ACL", "SETUSER", "default", "resetkeys", "~seen*", "-@dangerous")
    assert make(crowded, 1000).add("cat") and "cat" in make(crowded, 1000)
