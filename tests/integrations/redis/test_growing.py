"""The filter that grows, and the one that forgets."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
from support.keys import urls
from support.racing import race

import maybeset as ms
from maybeset.integrations.redis import (
    RedisBloomFilter,
    RedisScalableBloomFilter,
    RedisWindowFilter,
    key_names,
    layers,
)

pytestmark = pytest.mark.system

GOLDEN = Path(__file__).parents[2] / "golden/redis-layers.json"
ABSENT = np.arange(-10_000, 0)


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize("rate", [0.3, 0.01, 1e-7])
def test_its_rate_holds_through_100_fold_growth(server_client, rate):
    shared = RedisScalableBloomFilter(server_client, "seen", rate, initial_capacity=80)
    stale = RedisScalableBloomFilter(server_client, "seen")
    keys = np.arange(8000)
    fresh = shared.add_many(keys)
    assert stale.contains_many(keys).all() and stale.estimated_count == fresh.sum()
    expected, measured = shared.estimated_error_rate, stale.contains_many(ABSENT).mean()
    assert measured == pytest.approx(expected, abs=5 * (expected / len(ABSENT)) ** 0.5)
    assert rate / 30 < expected < rate and fresh.mean() >= 1 - rate
    size = shared.size_bytes
    assert not shared.add_many(keys[:2000]).any() and shared.size_bytes == size
    shared.clear()
    assert stale.add(0) and stale.estimated_count == 1 and stale.size_bytes < size / 20


def test_racing_clients_grow_it_and_each_key_is_new_once(connect):
    def work():
        shared = RedisScalableBloomFilter(connect(), "seen", initial_capacity=1)
        return [*map(shared.add, range(30)), *shared.add_many(np.arange(30, 3000))]

    winners = np.sum(race(*[work] * 4), axis=0)
    assert winners.max() == 1 and winners.mean() > 0.99


def test_threads_share_one_object(server_client):
    clock = Clock()
    shared = RedisWindowFilter(server_client, "seen", 10, 1e-6, window=1000, clock=clock)

    def add(key):
        clock.now += 1
        return shared.add(key)

    assert np.sum(race(*[lambda: list(map(add, range(200)))] * 4), axis=0).tolist() == [1] * 200


def test_layers_stop_growing_at_a_size_that_redis_can_move(server_client, monkeypatch):
    monkeypatch.setattr(layers, "MAX_LAYER_BLOCKS", 4)
    monkeypatch.setattr(key_names, "MAX_LAYERS", 6)
    shared = RedisScalableBloomFilter(server_client, "seen", initial_capacity=100)
    with pytest.raises(ms.FilterFullError, match="layers") as full:
        shared.update(np.arange(20_000))
    assert full.value.consumed > 2000 and shared.contains_many(range(full.value.consumed)).all()
    assert shared.size_bytes <= 8 * 6 * 4 * 64 and shared.estimated_error_rate < 0.01


@pytest.mark.parametrize("name", ["seen", "{tag}seen", "a{b", "a}b*", "é"])
def test_any_name_is_opened_checked_and_deleted(client, name):
    with pytest.raises(ValueError, match="create=True"):
        RedisScalableBloomFilter(client, name, create=False)
    RedisScalableBloomFilter(client, name, 0.001).update(urls(0, 20))
    assert RedisScalableBloomFilter(client, name, create=False).contains_many(urls(0, 20)).all()
    with pytest.raises(ms.IncompatibleError, match=r"0\.001, not 0\.01"):
        RedisScalableBloomFilter(client, name, 0.01)
    with pytest.raises(ms.IncompatibleError, match="maybeset scalable"):
        RedisBloomFilter(client, name, 100)
    RedisScalableBloomFilter.delete(client, name)
    assert not list(client.scan_iter())


@pytest.mark.parametrize("suffix", ["}", "}:0"], ids=["head", "layer"])
def test_a_lost_string_is_an_error(client, suffix):
    shared = RedisWindowFilter(client, "seen", 100, window=60)
    shared.add("cat")
    client.delete(*client.scan_iter(f"seen:part:0*{suffix}"))
    for use in (lambda: "cat" in shared, lambda: RedisWindowFilter(client, "seen")):
        with pytest.raises(ms.CorruptFileError, match="seen:part:0"):
            use()


def test_a_running_window_filter_goes_on_once_it_is_created_again(client, caplog):
    clock = Clock()
    running, idle = (RedisWindowFilter(client, "seen", 100, window=60, clock=clock) for _ in "ab")
    running.add("cat")
    client.flushall()
    with pytest.raises(ms.CorruptFileError):
        running.add("dog")
    RedisWindowFilter(client, "seen", 100, window=60, clock=clock).add("owl")
    assert running.add_many(["dog", "owl"]).tolist() == [True, False]
    assert idle.estimated_count == 2 and "has forgotten" in caplog.text
    client.flushall()
    RedisWindowFilter(client, "seen", 100, window=1, clock=clock)
    with pytest.raises(ms.IncompatibleError, match="window"):
        running.add("dog")


def test_a_window_remembers_and_forgets_as_a_dict_of_times_says(server_client):
    rng, clock = np.random.default_rng(0), Clock()
    clients = [
        RedisWindowFilter(server_client, "seen", 40, 1e-9, window=60, clock=clock) for _ in "ab"
    ]
    added = np.full(300, -np.inf)
    for _ in range(150):
        clock.now += rng.choice([0, 1, 7.5, 15, 59.9, 200], p=[0.2, 0.3, 0.25, 0.2, 0.04, 0.01])
        shared, age = clients[rng.integers(2)], clock.now - added
        held = shared.contains_many(range(300))
        assert held[age <= 60].all() and not held[age >= 75].any()
        assert shared.estimated_count == held.sum()
        keys = rng.choice(300, rng.choice([1, 10, 200]), replace=False)
        assert (shared.add_many(keys) == ~held[keys]).all()
        added[keys] = clock.now


def test_a_burst_keeps_the_rate_and_its_memory_comes_back(server_client):
    clock = Clock()
    shared = RedisWindowFilter(server_client, "seen", 400, window=60, clock=clock)
    for start in range(0, 20_000, 4000):
        clock.now += 15
        shared.update(np.arange(start, start + 4000))
    assert 0.002 < shared.contains_many(ABSENT).mean() < 0.01
    clock.now += 75
    assert shared.add(0) and shared.size_bytes < 500
    assert len(server_client.keys("seen*")) == 3


def test_a_clock_that_steps_back_never_hastens_forgetting(server_client):
    shared = RedisWindowFilter(server_client, "seen", 100, window=60, clock=(clock := Clock()))
    shared.add("before")
    clock.now -= 3600
    shared.add("after")
    clock.now += 3660
    assert "before" in shared and "after" in shared
    clock.now = float("nan")
    with pytest.raises(ValueError, match="no time"):
        shared.add("cat")


def test_the_servers_clock_is_the_default(client):
    brief = RedisWindowFilter(client, "brief", 100, window=0.04)
    lasting = RedisWindowFilter(client, "lasting", 100, window=3600)
    assert brief.add("cat") and lasting.add("cat")
    time.sleep(0.06)
    assert "cat" not in brief and "cat" in RedisWindowFilter(client, "lasting")


def test_golden_strings(server_client):
    """`MAYBESET_WRITE_GOLDEN=1` writes the file if there is none."""

    def filters():
        yield RedisScalableBloomFilter(server_client, "growing", initial_capacity=8)
        yield RedisWindowFilter(server_client, "window", 20, 1e-6, window=60, clock=Clock())

    if os.environ.get("MAYBESET_WRITE_GOLDEN") and not GOLDEN.exists():
        for shared in filters():
            shared.update(urls(0, 60))
        keys = sorted(server_client.keys("[gw]*"))
        GOLDEN.write_text(
            json.dumps({k.decode(): server_client.get(k).hex() for k in keys}, indent=0)
        )
    for key, value in json.loads(GOLDEN.read_text()).items():
        server_client.set(key, bytes.fromhex(value))
    for shared in filters():
        assert shared.contains_many(urls(0, 60)).all() and shared.estimated_count == 60
        assert shared.add("cat")
