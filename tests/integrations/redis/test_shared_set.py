"""RedisSeenSet answers as a Python set does, or raises."""

import json
import os
import random
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import redis_server
from support.racing import race

import maybeset as ms
from maybeset.core.keys import hash_many
from maybeset.integrations.redis import RedisBloomFilter, RedisSeenSet

pytestmark = pytest.mark.system

GOLDEN = Path(__file__).parents[2] / "golden/redis-seen-set.json"


def stored_entries(client, name):
    return sum(int(client.hget(key, "count")) for key in client.scan_iter(f"{name}:part:*"))


@pytest.mark.parametrize("ttl", [None, 3600])
def test_it_answers_as_a_set_while_it_grows(client, ttl):
    clients = [RedisSeenSet(client, "seen", ttl=ttl), RedisSeenSet(client, "seen")]
    rng, model = random.Random(0), set()
    for _ in range(40):
        seen, keys = rng.choice(clients), rng.choices(range(8000), k=rng.choice([0, 1, 30, 1500]))
        assert seen.contains_many(keys).tolist() == [key in model for key in keys]
        if rng.random() < 0.7:
            expected = [key not in model and not model.add(key) for key in keys]
            assert seen.add_many(keys).tolist() == expected
        else:
            expected = [key in model and not model.remove(key) for key in keys]
            assert seen.discard_many(keys).tolist() == expected
    assert len(seen) == len(model) > 3000 and clients[1].ttl == ttl
    assert np.flatnonzero(seen.contains_many(np.arange(8000))).tolist() == sorted(model)
    seen.clear()
    assert len(seen) == 0 and seen.add(min(model))


def test_single_calls_and_odd_batches(server_client):
    seen = RedisSeenSet(server_client, "seen")
    assert seen.add(("user", 1)) and not seen.add(("user", "1")) and ("user", 1) in seen
    assert seen.discard(("user", 1)) and not seen.discard(("user", 1)) and ("user", 1) not in seen
    seen.update(pa.array(["a", None]), skip_nulls=True)
    assert seen.discard_many([None, "a", "b"], skip_nulls=True).tolist() == [False, True, False]
    with pytest.raises(TypeError, match="at position 2") as raised:
        seen.add_many(["c", "c", 1.5])
    assert raised.value.consumed == 2 and raised.value.answers.tolist() == [True, False]
    assert repr(seen) == "RedisSeenSet('seen', ttl=None)"


def test_of_racing_clients_exactly_one_is_told_new(connect):
    def add():
        return RedisSeenSet(connect(), "seen").add_many(range(3000))

    assert (np.sum(race(*[add] * 4), axis=0) == 1).all()


def test_keys_expire_after_their_last_add_and_their_memory_is_freed(server_client):
    seen, idle = (RedisSeenSet(server_client, name, ttl=1) for name in ("seen", "idle"))
    idle.update(range(1000))
    seen.update(range(3000))
    end = time.monotonic() + 1.1
    while time.monotonic() < end:
        seen.add(0)
        assert 0 in seen
        time.sleep(0.05)
    assert np.flatnonzero(seen.contains_many(range(3000))).tolist() == [0]
    assert seen.add(1) and not seen.discard(2)
    with seen.unseen([1, 3]) as new:
        assert new == [3]
    seen.update(range(3000, 4000))
    assert stored_entries(server_client, "seen") <= 1003
    assert len(idle) == 0 and server_client.hlen("idle:part:0") == 4


def test_it_is_small(server_client):
    RedisSeenSet(server_client, "seen").update(np.arange(50_000))
    sizes = [server_client.memory_usage(key, samples=0) for key in server_client.keys("seen*")]
    assert sum(sizes) < 22 * 50_000


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_lost_part_is_an_error_and_never_new(client, overwrite):
    seen, keys = RedisSeenSet(client, "seen"), range(1000)
    seen.update(keys)
    client.set("seen:part:3", "other") if overwrite else client.delete("seen:part:3")
    calls = seen.add_many, seen.contains_many, seen.discard_many
    for call in (*calls, lambda keys: seen.unseen(keys).__enter__(), lambda _: len(seen)):
        with pytest.raises(ms.CorruptFileError, match="seen:part:3"):
            call(keys)
    with pytest.raises(ms.CorruptFileError):
        RedisSeenSet(client, "seen")
    RedisSeenSet.delete(client, "seen")
    assert not list(client.scan_iter()) and RedisSeenSet(client, "seen").add(0)


def test_real_eviction_is_noticed():
    settings = "--maxmemory", "3mb", "--maxmemory-policy", "allkeys-random"
    with redis_server.server(*settings) as port, redis_server.client(port) as client:
        seen = RedisSeenSet(client, "seen")
        seen.update(range(1000))
        while len(client.keys("seen:part:*")) == 8:
            client.set(os.urandom(8), bytes(50_000))
        with pytest.raises(ms.CorruptFileError):
            seen.add_many(range(1000))


def test_a_full_server_refuses_new_keys_but_finishes_blocks_and_discards():
    with redis_server.server() as port, redis_server.client(port) as client:
        seen = RedisSeenSet(client, "seen")
        with seen.unseen(range(100)):
            client.config_set("maxmemory", 1)
        with pytest.raises(MemoryError):
            seen.add("cat")
        with pytest.raises(MemoryError), seen.unseen(["cat"]):
            pass
        assert seen.discard(7) and len(seen) == 99


def test_an_expired_name_takes_its_parts_along(client):
    RedisSeenSet(client, "seen").update(range(100))
    client.delete("seen")
    assert RedisSeenSet(client, "seen").add_many(range(100)).all()
    client.delete("seen")
    RedisSeenSet(client, "other")
    assert not list(client.scan_iter("seen*"))


def test_what_does_not_match_is_refused(server_client):
    RedisSeenSet(server_client, "seen", ttl=60)
    RedisBloomFilter(server_client, "filter", 100)
    server_client.sadd("plain", "cat")
    for name, ttl in ("seen", 61), ("filter", None), ("plain", None):
        with pytest.raises(ms.IncompatibleError):
            RedisSeenSet(server_client, name, ttl=ttl)
    for ttl in 0, float("nan"), 1e300:
        with pytest.raises(ValueError, match="ttl"):
            RedisSeenSet(server_client, "new", ttl=ttl)
    with pytest.raises(ValueError, match="create=True"):
        RedisSeenSet(server_client, "new", create=False)
    assert not server_client.keys("new*")


def test_golden_hashes(client):
    """`MAYBESET_WRITE_GOLDEN=1` writes the file if there is none."""
    names = {"lasting": None, "expiring": 1e10}
    if os.environ.get("MAYBESET_WRITE_GOLDEN") and not GOLDEN.exists():
        for name, ttl in names.items():
            with RedisSeenSet(client, name, ttl=ttl).unseen(range(250)):
                pass
        dump = {name: client.get(name).decode() for name in names}
        for key in sorted(client.keys("*:part:*")):
            dump[key.decode()] = {f.hex(): v.hex() for f, v in client.hgetall(key).items()}
        GOLDEN.write_text(json.dumps(dump, indent=0))
    for key, value in json.loads(GOLDEN.read_text()).items():
        if key in names:
            client.set(key, value)
        else:
            client.hset(key, mapping={bytes.fromhex(f): bytes.fromhex(v) for f, v in value.items()})
    for name in names:
        seen = RedisSeenSet(client, name, create=False)
        assert seen.add_many(range(500)).tolist() == [False] * 250 + [True] * 250
        assert len(seen) == 500


def test_keys_lie_where_the_format_says(server_client):
    RedisSeenSet(server_client, "seen").update(range(500))
    hash_key = bytes.fromhex(json.loads(server_client.get("seen"))["params"]["hash_key"])
    for low, high in hash_many(range(500), hash_key).tolist():
        part = f"seen:part:{(high >> 32) * 8 >> 32}"
        buckets = int(server_client.hget(part, "buckets"))
        span = 1 << buckets.bit_length() - 1
        number = low % (2 * span) if low % (2 * span) < buckets else low % span
        digest = (low | high << 64).to_bytes(16, "little")[:12]
        assert server_client.hget(part, number.to_bytes(4, "little")).index(digest) % 12 == 0
