"""RedisSeenSet.unseen gives each item to one client at a time, until one succeeds."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
import valkey.asyncio
from support import redis_server, stream_consumers
from support.racing import race

from maybeset.integrations.redis import RedisSeenSet
from maybeset.integrations.redis import asyncio as awaited
from maybeset.integrations.redis.claims import BatchClaim

pytestmark = pytest.mark.system


def claimed_fields(client):
    """The fields that hold a claimed digest or a claim's list of them."""
    fields = (field for key in client.scan_iter("seen:part:*") for field in client.hkeys(key))
    return [field for field in fields if len(field) >= 12]


def take(seen, items, **options):
    with seen.unseen(items, **options) as new:
        return new


def test_items_are_marked_only_if_the_block_succeeds(client):
    seen = RedisSeenSet(client, "seen")
    seen.add("cat")
    with pytest.raises(KeyboardInterrupt), seen.unseen(["owl", "cat", "fox", "owl"]) as new:
        assert new == ["owl", "fox"] and "owl" not in seen and claimed_fields(client)
        raise KeyboardInterrupt
    assert len(seen) == 1 and not claimed_fields(client)
    rows = [{"id": "fox", "n": 1}, {"id": None}, {"id": "cat"}, {"id": "fox", "n": 2}]
    assert take(seen, rows, key=lambda row: row["id"], skip_nulls=True) == rows[:1]
    assert take(seen, []) == [] and take(seen, iter(range(2500))) == list(range(2500))
    assert take(seen, range(2501)) == [2500] and not claimed_fields(client)


@pytest.mark.parametrize("fails", [False, True])
def test_a_held_item_is_waited_for_while_the_waiter_holds_nothing(server_client, fails):
    seen = RedisSeenSet(server_client, "seen")
    with ThreadPoolExecutor() as pool:
        block = seen.unseen(["held"])
        block.__enter__()
        waiter = pool.submit(take, seen, ["held", *range(1500)])
        time.sleep(0.2)
        assert pool.submit(take, seen, range(100)).result(30) == list(range(100))
        assert not waiter.done()
        block.__exit__(*((OSError, OSError(), None) if fails else (None, None, None)))
        assert waiter.result(30) == ["held"] * fails + list(range(100, 1500))


def test_a_block_may_outlast_its_lease(server_client, caplog):
    seen = RedisSeenSet(server_client, "seen")
    with ThreadPoolExecutor() as pool, seen.unseen(["slow"], lease=0.8):
        waiter = pool.submit(take, seen, ["slow"])
        time.sleep(1.2)
    assert waiter.result() == [] and not caplog.records


def test_a_stalled_client_loses_its_claims_and_cannot_end_its_successors(server_client, caplog):
    seen = RedisSeenSet(server_client, "seen")
    failing, finishing = (
        BatchClaim(seen._handle.stored, [item], None, 0.05, False) for item in ("a", "b")
    )
    assert seen._run(failing.attempt()) and seen._run(finishing.attempt())
    with seen.unseen(["a", "b"]) as new:
        held = sorted(claimed_fields(server_client))
        seen._run(failing.abandon())
        seen._run(finishing.mark())
        assert new == ["a", "b"] and sorted(claimed_fields(server_client)) == held
    assert caplog.text.count("ended before their block") == 1
    assert len(seen) == 2 and not claimed_fields(server_client)


def test_large_batches_in_any_order_do_not_deadlock(connect):
    def consume(seed):
        keys = random.Random(seed).sample(range(3000), 2500)
        return keys, take(RedisSeenSet(connect(), "seen"), keys)

    offered, done = zip(*race(*[lambda n=n: consume(n) for n in range(4)]), strict=True)
    assert sorted(key for keys in done for key in keys) == sorted(set().union(*offered))


def test_killed_consumers_lose_nothing(connect):
    outcome = stream_consumers.run_with_kills(connect, kills=3, lease=1)
    assert outcome.events > 50 and outcome.lost == outcome.repeated_otherwise == 0


def test_a_block_inside_another_of_the_same_set_is_refused(server_client):
    seen, other = RedisSeenSet(server_client, "seen"), RedisSeenSet(server_client, "other")
    with seen.unseen(["cat"]):
        with pytest.raises(RuntimeError, match="already open"):
            take(RedisSeenSet(server_client, "seen"), ["cat"])
        assert take(other, ["cat"]) == ["cat"] and seen.add("cat")
    assert take(seen, ["cat", "dog"]) == ["dog"]
    with pytest.raises(ValueError, match="lease"):
        take(seen, ["owl"], lease=0)


def test_the_blocks_own_error_survives_a_lost_server(caplog):
    with redis_server.server() as port:
        block = RedisSeenSet(redis_server.client(port, retry=None), "seen").unseen(["cat"])
        block.__enter__()
    assert not block.__exit__(KeyError, KeyError(), None)
    assert "Could not release" in caplog.text


@pytest.mark.asyncio
@pytest.mark.parametrize("library", [redis.asyncio, valkey.asyncio], ids=["redis", "valkey"])
async def test_asyncio(client, library):
    name = library.__name__.partition(".")[0].title()
    if isinstance(client, redis.RedisCluster):
        name, port = name + "Cluster", client.get_primaries()[0].port
    else:
        port = client.get_connection_kwargs()["port"]
    async with getattr(library, name)(host=redis_server.HOST, port=port) as other:
        seen, entered = await awaited.RedisSeenSet.open(other, "seen", ttl=600), asyncio.Event()

        async def consume(items, seconds=0.01):
            async with seen.unseen(items) as new:
                entered.set()
                await asyncio.sleep(seconds)
                return new

        cancelled = asyncio.create_task(consume(range(40), 600))
        await entered.wait()
        others = asyncio.gather(*(consume(range(at, at + 40)) for at in range(0, 80, 20)))
        cancelled.cancel()
        done = await asyncio.wait_for(others, 30)
        assert sorted(key for keys in done for key in keys) == list(range(100))
        assert await seen.add("cat") and "cat" in RedisSeenSet(client, "seen")
        assert await seen.discard("cat") and not await seen.contains("cat")
        assert (await seen.add_many([0, 100])).tolist() == [False, True]
        assert (await seen.discard_many([0, 0])).tolist() == [True, False]
        assert (await seen.contains_many([0, 1])).tolist() == [False, True]
        assert await seen.count() == 100 and not claimed_fields(client)
        await seen.clear()
        assert await seen.count() == 0
        await awaited.RedisSeenSet.delete(other, "seen")
    assert not list(client.scan_iter())


@pytest.mark.asyncio
async def test_an_asyncio_block_may_outlast_its_lease(server_client, port):
    async with redis.asyncio.Redis(host=redis_server.HOST, port=port) as client:
        seen = await awaited.RedisSeenSet.open(client, "seen")
        blocking = RedisSeenSet(server_client, "seen")
        with ThreadPoolExecutor() as pool:
            async with seen.unseen(["slow"], lease=0.8):
                waiter = pool.submit(take, blocking, ["slow"])
                await asyncio.sleep(1.2)
        assert waiter.result() == [] and len(asyncio.all_tasks()) == 1
