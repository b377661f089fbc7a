"""Each kind of client reaches the same filters: redis-py and valkey-py, with asyncio or not."""

import asyncio

import numpy as np
import pytest
import redis
import redis.asyncio
import valkey
import valkey.asyncio
from support.redis_server import HOST

import maybeset as ms
from maybeset.integrations import redis as blocking
from maybeset.integrations.redis import asyncio as awaited

pytestmark = pytest.mark.system

KINDS = {
    "RedisBloomFilter": {"capacity": 5000},
    "RedisScalableBloomFilter": {"initial_capacity": 100},
    "RedisWindowFilter": {"capacity": 100, "window": 600},
}


@pytest.fixture
def address(client):
    """Whether `client` is of a cluster, and one of its ports."""
    if isinstance(client, redis.RedisCluster):
        return "Cluster", client.get_primaries()[0].port
    return "", client.get_connection_kwargs()["port"]


def connected(library, address, **options):
    name = library.__name__.partition(".")[0].title() + address[0]
    return getattr(library, name)(host=HOST, port=address[1], **options)


@pytest.mark.parametrize("kind", KINDS)
def test_valkey_py(client, address, kind):
    cls = getattr(blocking, kind)
    with connected(valkey, address, decode_responses=True) as other:
        assert cls(other, "seen", error_rate=1e-6, **KINDS[kind]).add_many(range(1500)).all()
        assert cls(client, "seen").contains_many(range(1500)).all()
        cls.delete(other, "seen")
    assert not list(client.scan_iter())


@pytest.mark.asyncio
@pytest.mark.parametrize("library", [redis.asyncio, valkey.asyncio], ids=["redis", "valkey"])
@pytest.mark.parametrize("kind", KINDS)
async def test_asyncio(client, address, library, kind):
    cls = getattr(awaited, kind)
    async with connected(library, address, decode_responses=True) as other:
        shared = await cls.open(other, "seen", error_rate=1e-6, **KINDS[kind])
        assert sum(await asyncio.gather(*(shared.add(key % 20) for key in range(60)))) == 20
        answers = await shared.add_many([0, None, *range(20, 1500)], skip_nulls=True)
        assert answers.tolist() == [False, False, *[True] * 1480]
        assert await shared.contains(7) and not await shared.contains("cat")
        assert getattr(blocking, kind)(client, "seen").add("cat") and await shared.contains("cat")
        assert await shared.estimated_count() == 1501 and await shared.size_bytes() > 1501
        assert 0 < await shared.estimated_error_rate() < 1e-6 and "'seen'" in repr(shared)
        await shared.clear()
        assert not (await shared.contains_many(np.arange(100))).any()
        await cls.delete(other, "seen")
        with pytest.raises(ms.CorruptFileError):
            await shared.update(["cat"])


@pytest.mark.asyncio
async def test_asyncio_fills_and_transfers(address):
    async with connected(redis.asyncio, address) as client:
        shared, local = (
            await awaited.RedisBloomFilter.open(client, "seen", 100),
            ms.BloomFilter(100),
        )
        local.add("cat")
        await shared.abandon_fill(await shared.begin_fill())
        token = await shared.begin_fill()
        await shared.upload(local)
        assert not await shared.arules_out("dog") and shared.needs_fill
        assert await shared.renew_fill(token) and await shared.finish_fill(token)
        assert (await shared.arules_out_many(["cat", "dog"])).tolist() == [False, True]
        assert await shared.download() == local


@pytest.mark.asyncio
@pytest.mark.parametrize("library", [redis.asyncio, valkey.asyncio], ids=["redis", "valkey"])
async def test_a_cancelled_call_leaves_no_reply_for_the_next(server_client, port, library):
    async with connected(library, ("", port)) as client:
        shared = await awaited.RedisBloomFilter.open(client, "seen", 100)
        await shared.add("cat")
        server_client.client_pause(200)
        with pytest.raises(TimeoutError):  # So the event loop ran while the server kept silent.
            await asyncio.wait_for(shared.contains("dog"), 0.02)
        assert await shared.contains("cat")


@pytest.mark.asyncio
async def test_arules_out_of_a_blocking_filter_lets_the_loop_run(server_client):
    shared = blocking.RedisBloomFilter(server_client, "seen", 100)
    shared.finish_fill(shared.begin_fill())
    server_client.client_pause(300)
    answer = asyncio.ensure_future(shared.arules_out("cat"))
    await asyncio.sleep(0)
    assert not answer.done() and await answer


@pytest.mark.asyncio
async def test_the_wrong_kind_of_client_or_call_is_explained(server_client, port):
    async with connected(redis.asyncio, ("", port)) as client:
        with pytest.raises(TypeError, match=r"maybeset\.integrations\.redis\.asyncio"):
            blocking.RedisBloomFilter(client, "seen", 100)
        with pytest.raises(TypeError, match=r"redis\.asyncio\.Redis"):
            await awaited.RedisBloomFilter.open(server_client, "seen", 100)
        with pytest.raises(TypeError, match=r"await RedisBloomFilter\.open"):
            awaited.RedisBloomFilter(client, "seen", 100)
        with pytest.raises(TypeError, match=r"await filter\.contains"):
            assert "cat" in await awaited.RedisBloomFilter.open(client, "seen", 100)


@pytest.mark.asyncio
@pytest.mark.parametrize("library", [redis.asyncio, valkey.asyncio], ids=["redis", "valkey"])
async def test_a_connection_that_the_server_closed_while_idle_is_replaced(client, address, library):
    async with connected(library, address) as other:
        shared = await awaited.RedisScalableBloomFilter.open(other, "seen", 1e-6)
        await shared.update(range(500))
        # The server's `timeout` setting closes idle connections in the same way.
        everywhere = {"target_nodes": "all"} if address[0] else {}
        client.client_kill_filter(_type="normal", skipme=True, **everywhere)
        await asyncio.sleep(0.05)
        assert (await shared.add_many(range(500, 1000))).all()


@pytest.mark.asyncio
@pytest.mark.parametrize("library", [redis, valkey], ids=["redis", "valkey"])
async def test_a_pipeline_is_refused_as_a_client(client, address, library):
    with connected(library, address) as other, pytest.raises(TypeError, match="is a pipeline"):
        blocking.RedisBloomFilter(other.pipeline(), "seen", 100)
    async with connected(library.asyncio, address) as other:
        with pytest.raises(TypeError, match="is a pipeline"):
            await awaited.RedisBloomFilter.open(other.pipeline(), "seen", 100)
    assert not list(client.scan_iter())
