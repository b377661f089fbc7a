"""RedisFilterMap keeps a growing filter for each owner in one key."""

import asyncio
import json
import os
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
import redis.asyncio
from support import redis_server
from support.racing import race

import maybeset as ms
from maybeset.core.keys import hash_many
from maybeset.integrations.redis import RedisFilterMap, owner_filters
from maybeset.integrations.redis import asyncio as awaited

pytestmark = pytest.mark.system

GOLDEN = Path(__file__).parents[2] / "golden/redis-filter-map.json"
SECRET = b"sixteen bytes or more"


def test_each_owner_has_one_key_of_its_own(client):
    seen = RedisFilterMap(client, "seen")
    owners = ["ann", 7, "a:b", "a%3Ab", "{x}", "", b"\xff", "é", uuid.UUID(int=1), ("a", 1), ()]
    assert "reel" not in seen["ann"] and not list(client.scan_iter())
    assert all(seen[owner].add("reel") for owner in owners)
    assert not seen["7"].add("reel") and "reel" in seen[7]
    assert sorted(client.scan_iter()) == sorted(seen[owner].name.encode() for owner in owners)
    assert seen["ann"].name == "seen:ann" and seen["a:{b}"].name == "seen:a%3A%7Bb%7D"
    del seen["ann"], seen["nobody"]
    assert "reel" not in seen["ann"] and "reel" in seen[7]
    for misuse in (lambda: seen[None], lambda: "ann" in seen, lambda: list(seen)):
        with pytest.raises(TypeError):
            misuse()


@pytest.mark.parametrize("rate", [0.5, 0.01, 1e-4, 1e-24])
def test_the_rate_holds_as_it_grows(server_client, rate):
    seen, keys = RedisFilterMap(server_client, "seen", rate)["ann"], np.arange(4500)
    assert seen.add_many(keys).mean() >= 1 - rate
    assert seen.contains_many(keys).all() and not seen.add_many(keys[::9]).any()
    absent = np.arange(-100_000, 0)
    passed = seen.contains_many(absent)
    assert passed.mean() <= rate and (rate < 0.01 or passed.mean() > rate / 3)
    # Single keys in a filter of this size are tested on the server, and batches on the client.
    doubtful = [*absent[passed][:50], *absent[:50], *keys[::90]]
    assert [key in seen for key in doubtful] == seen.contains_many(doubtful).tolist()


def test_a_thousand_reels_are_small_and_each_call_is_one_command(server_client):
    seen = RedisFilterMap(server_client, "seen", ttl=600)
    server_client.config_resetstat()
    for first in range(0, 1000, 10):
        seen["ann"].add_many(range(first, first + 10))
    assert seen["ann"].contains_many(range(500)).all()
    assert server_client.info("commandstats")["cmdstat_eval"]["calls"] == 101
    assert server_client.memory_usage("seen:ann") < 3000


def test_a_filter_past_a_megabyte_grows_in_place_until_it_is_full(server_client, monkeypatch):
    sizes = [(2, 1 << 20), (3, 50), (4, 60)]
    monkeypatch.setattr(owner_filters, "layer_sizes", lambda *_: sizes)
    seen = RedisFilterMap(server_client, "seen")["ann"]
    with pytest.raises(ms.FilterFullError, match="full at 9 keys") as raised:
        seen.add_many(range(20))
    assert raised.value.consumed == 9 and not seen.add(3)
    assert seen.contains_many(range(20)).tolist() == [True] * 9 + [False] * 11


def test_of_racing_adds_at_most_one_is_told_new(connect):
    def add():
        seen = RedisFilterMap(connect(), "seen", 1e-9)["ann"]
        return np.concatenate([seen.add_many(range(at, at + 10)) for at in range(0, 500, 10)])

    assert (np.sum(race(*[add] * 4), axis=0) == 1).all()


def test_the_filter_expires_after_the_last_add(server_client):
    seen = RedisFilterMap(server_client, "seen", ttl=600)["ann"]
    seen.add(0)
    server_client.expire(seen.name, 100)
    RedisFilterMap(server_client, "seen")["ann"].update(range(200))
    assert 0 in seen and 0 < server_client.ttl(seen.name) <= 100
    assert not seen.add(0) and server_client.ttl(seen.name) > 500
    RedisFilterMap(server_client, "seen", ttl=0.01)["ann"].add(0)
    time.sleep(0.03)
    assert 0 not in seen and not server_client.keys()


def test_other_data_is_refused_and_kept(server_client):
    seen = RedisFilterMap(server_client, "seen")
    server_client.set("seen:text", "hello")
    server_client.sadd("seen:set", "hello")
    RedisFilterMap(server_client, "seen", 0.001)["rate"].add(1)
    RedisFilterMap(server_client, "seen", secret=SECRET)["secret"].add(1)
    seen["cut"].add(1)
    server_client.set("seen:cut", server_client.get("seen:cut")[:-1])
    before = {key: server_client.dump(key) for key in server_client.scan_iter()}
    causes = {"text": "no filter", "set": "no filter", "rate": "0.001, not 0.01", "cut": "damaged"}
    for owner, cause in (causes | {"secret": "with a secret"}).items():
        for call in seen[owner].add_many, seen[owner].contains_many:
            with pytest.raises(ms.MaybesetError, match=cause):
                call([1])
    for owner in "text", "set":
        with pytest.raises(ms.IncompatibleError):
            del seen[owner]
    assert before == {key: server_client.dump(key) for key in server_client.scan_iter()}
    del seen["cut"], seen["rate"]
    assert seen["cut"].add(1) and seen["rate"].add(1)


def test_a_full_server_refuses_adds_and_still_answers():
    with redis_server.server() as port, redis_server.client(port) as client:
        seen = RedisFilterMap(client, "seen")
        seen["ann"].add(1)
        client.config_set("maxmemory", 1)
        with pytest.raises(MemoryError):
            seen["ann"].add(2)
        assert seen["ann"].contains_many([1, 2]).tolist() == [True, False]


@pytest.mark.asyncio
async def test_asyncio(client):
    if isinstance(client, redis.RedisCluster):
        kind, port = redis.asyncio.RedisCluster, client.get_primaries()[0].port
    else:
        kind, port = redis.asyncio.Redis, client.get_connection_kwargs()["port"]
    async with kind(host=redis_server.HOST, port=port, decode_responses=True) as other:
        seen = await awaited.RedisFilterMap.open(other, "seen", ttl=600, secret=SECRET)
        assert sum(await asyncio.gather(*(seen["ann"].add(n % 5) for n in range(20)))) == 5
        assert (await seen["ann"].add_many([0, None, 5], skip_nulls=True)).tolist() == [0, 0, 1]
        assert (await seen["ann"].contains_many([5, 6])).tolist() == [True, False]
        assert 5 in RedisFilterMap(client, "seen", secret=SECRET)["ann"]
        with pytest.raises(TypeError, match="await"):
            del seen["ann"]
        await seen["ann"].clear()
        assert not await seen["ann"].contains(5)


def test_golden_strings(server_client):
    """`MAYBESET_WRITE_GOLDEN=1` writes the file if there is none."""
    filters = [
        RedisFilterMap(server_client, "plain")["ann@example.org"],
        RedisFilterMap(server_client, "keyed", 1e-4, secret=SECRET)["a b", 1],
    ]
    if os.environ.get("MAYBESET_WRITE_GOLDEN") and not GOLDEN.exists():
        for seen in filters:
            seen.update(range(150))
        dump = {seen.name: server_client.get(seen.name).hex() for seen in filters}
        GOLDEN.write_text(json.dumps(dump, indent=0))
    for key, value in json.loads(GOLDEN.read_text()).items():
        server_client.set(key, bytes.fromhex(value))
    for seen in filters:
        assert seen.contains_many(range(150)).all() and not seen.add_many(range(150)).any()
        assert seen.add_many(range(150, 500)).mean() > 0.98


def test_bits_lie_where_the_format_says(server_client):
    RedisFilterMap(server_client, "seen")["ann"].add("reel")
    value = server_client.get("seen:ann")
    a, b, c, d = hash_many(["reel"], None).view("<u4")[0].tolist()
    bits = 8 * int.from_bytes(value[42:46], "little")
    expected = {(a + b * j + c * j**2 + d * j**3) % (2**32 - 5) % bits for j in range(value[13])}
    assert set(np.flatnonzero(np.unpackbits(np.frombuffer(value[46:], np.uint8)))) == expected
    assert value[:13] == b"maybeset map\1" and value[38:42] == (99).to_bytes(4, "little")
