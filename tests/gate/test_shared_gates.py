"""Gates on a filter that processes share, in a file or in Redis, when things go wrong."""

import asyncio
import os
import signal
import time
from contextlib import closing
from functools import partial

import pytest
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry
from support import redis_server
from support.gates import ABSENT, REDIS, STORED, misses_nothing, skips, wait_until
from support.processes import FORK, forked, in_child, run_together

import maybeset as ms
from maybeset.integrations import redis as in_redis
from maybeset.integrations.redis import asyncio as in_async_redis


def test_one_process_fills_and_all_see_each_others_adds(shared, table):
    fills, everyone = FORK.Value("i"), FORK.Barrier(3)

    def keys():
        with fills.get_lock():
            fills.value += 1
        return table

    def work(worker):
        gate = shared.gate(keys)
        assert misses_nothing(gate, table)
        wait_until(lambda: skips(gate))
        gate.add(f"by {worker}")
        everyone.wait(30)
        table.update({f"by {other}": "row" for other in range(3)})
        assert misses_nothing(gate, table)

    run_together(*(partial(work, worker) for worker in range(3)))
    assert fills.value == 1


def test_a_fill_that_is_under_way_or_was_killed_is_not_trusted(shared, table):
    halfway = FORK.Event()

    def half_of_the_keys():
        yield from range(STORED // 2)
        halfway.set()
        signal.pause()

    with forked(lambda: shared.gate(half_of_the_keys)):
        assert halfway.wait(30)
        gate = shared.gate()
        assert misses_nothing(gate, table) and not skips(gate)
    shared.end_lease()
    assert misses_nothing(gate, table)
    wait_until(lambda: skips(gate))
    assert misses_nothing(gate, table)


def test_a_filter_that_lost_its_keys_is_not_trusted_until_it_is_refilled(shared, table):
    reader, writer = shared.gate(), shared.gate()
    wait_until(lambda: skips(reader) and skips(writer))
    with writer.adding("slow"):
        shared.lose_keys()
        writer.add("cat")
        table["cat"] = "row"
        assert misses_nothing(reader, table) and misses_nothing(shared.gate(), table)
        wait_until(lambda: skips(reader) and skips(writer))
        table["slow"] = "row"
    assert misses_nothing(reader, table)


def test_a_fill_does_not_finish_if_keys_were_lost_meanwhile(shared, table):
    first = shared.gate()
    wait_until(lambda: skips(first))
    shared.lose_keys()
    losses = [shared.lose_keys]

    def keys():
        yield from range(STORED // 2)
        while losses:
            losses.pop()()
        yield from range(STORED // 2, STORED)

    gate = shared.gate(keys)
    assert not losses and misses_nothing(gate, table)
    wait_until(lambda: skips(gate))
    assert misses_nothing(gate, table)


def test_a_refill_that_fails_is_logged_and_tried_again(shared, table, caplog):
    failures = []

    def keys():
        if failures:
            raise failures.pop()
        return table

    failures.append(OSError("the store is away"))
    with pytest.raises(OSError, match="away"):
        shared.gate(keys)
    gate = shared.gate(keys)
    failures.append(OSError("the store is away"))
    shared.lose_keys()
    wait_until(lambda: skips(gate) and not failures)
    assert "the store is away" in caplog.text and misses_nothing(gate, table)


@pytest.mark.parametrize("shared", ["file", REDIS], indirect=True)
def test_without_keys_a_gate_waits_for_another_to_complete_the_filter(shared, table, caplog):
    gate = ms.Gate(table.get, filter=shared.filter())
    gate.update(range(STORED // 4))
    assert misses_nothing(gate, table) and not skips(gate) and "give it keys=" in caplog.text
    shared.gate()
    assert skips(gate) and misses_nothing(gate, table)


def test_a_shared_file_that_is_too_small_or_was_replaced_is_not_trusted(tmp_path, table):
    with ms.BloomFilter.open(tmp_path / "small", 100) as small:
        gate = ms.Gate(table.get, filter=small, keys=table.keys)
        assert misses_nothing(gate, table) and not skips(gate)
    with ms.BloomFilter.open(path := tmp_path / "f", 100) as one, ms.BloomFilter.open(path) as two:
        reader, writer = (ms.Gate(table.get, filter=it, keys=list) for it in (one, two))
        assert skips(reader)
        writer.update(table)
        assert misses_nothing(reader, table)
    with ms.BloomFilter.open(path := tmp_path / "g", 100) as old:
        reader = ms.Gate(table.get, filter=old, keys=list)
        path.unlink()
        with ms.BloomFilter.open(path, 100) as new:
            ms.Gate(table.get, filter=new, keys=list).add(7)
            assert reader.get(7)
        with pytest.raises(ms.MaybesetError, match="was replaced"):
            reader.add(8)


def test_a_shared_file_that_an_intersection_emptied_is_not_trusted(tmp_path, table):
    with ms.BloomFilter.open(tmp_path / "f", 2 * STORED) as shared:
        gate = ms.Gate(table.get, filter=shared, keys=table.keys)
        wait_until(partial(skips, gate))
        shared &= ms.BloomFilter(2 * STORED)
        assert misses_nothing(gate, table)
        wait_until(partial(skips, gate))
        assert misses_nothing(gate, table)


def test_a_gate_sees_keys_that_made_another_process_grow_the_file(tmp_path):
    table = {}
    with ms.Gate.open(tmp_path / "gate", table.get, keys=table.keys) as gate:
        assert skips(gate)
        in_child(lambda: gate.update(range(300_000)))
        table[299_999] = "row"
        assert gate.get(299_999) and skips(gate)
        gate.filter.clear()
        assert gate.get(299_999)


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_what_was_written_while_no_gate_was_open_is_found(tmp_path, table, ending):
    def serve():
        with ms.Gate.open(tmp_path / "gate", table.get, keys=table.keys):
            if ending == "kill":
                os.kill(os.getpid(), signal.SIGKILL)

    with forked(serve) as child:
        child.join(30)
    table["cat"] = "row"
    with ms.Gate.open(tmp_path / "gate", table.get, keys=table.keys) as gate:
        assert gate.get("cat") and skips(gate)
    with pytest.raises(ValueError, match="closed"):
        gate.get("cat")


def test_open_refuses_keys_that_it_could_not_read_again(tmp_path):
    with pytest.raises(TypeError, match="keys must be a function"):
        ms.Gate.open(tmp_path / "gate", {}.get, keys=["cat"])
    assert not os.listdir(tmp_path)


@pytest.mark.system
def test_while_redis_is_away_the_store_answers_and_nothing_is_written(table):
    with redis_server.server() as port:
        client = redis_server.client(port, retry=Retry(NoBackoff(), 0))
        shared = in_redis.RedisBloomFilter(client, "gate", STORED)
        gate = ms.Gate(table.get, filter=shared, keys=table.keys)
        assert skips(gate)
    assert misses_nothing(gate, table) and not skips(gate)
    time.sleep(0.1)
    assert asyncio.run(gate.aget(7)) and asyncio.run(gate.aget_many([7, -1])) == ["row", None]
    with pytest.raises(redis.ConnectionError):
        gate.add("cat")
    with redis_server.server(port=port), closing(client):
        wait_until(lambda: skips(gate))
        assert misses_nothing(gate, table)
        with pytest.raises(TypeError, match="not a key"):
            gate.get(1.5)


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.system
def test_the_event_loop_runs_while_a_gate_waits_for_redis(port, client, table, blocking):
    async def keys():
        for key in table:
            yield key

    async def look_up(key):
        return table.get(key)

    async def until_it_skips(gate):
        before = gate.stats.skipped
        async with asyncio.timeout(30):
            while gate.stats.skipped == before:
                assert await gate.aget(STORED - 1) and not await gate.aget(next(ABSENT))
                await asyncio.sleep(0.005)

    async def serve():
        async with redis.asyncio.Redis(host=redis_server.HOST, port=port) as async_client:
            if blocking:
                shared = in_redis.RedisScalableBloomFilter(client, "gate")
            else:
                shared = await in_async_redis.RedisScalableBloomFilter.open(async_client, "gate")
            gate = ms.Gate(look_up, filter=shared, keys=keys)
            await until_it_skips(gate)
            client.client_pause(200)
            calls = asyncio.gather(gate.aget(7), gate.aget_many([7]), gate.aadd("cat"))
            await asyncio.sleep(0.01)
            assert not calls.done()
            assert await calls == ["row", ["row"], None]

            client.flushall()
            async with gate.aadding("dog"):
                table["dog"] = "row"
            await until_it_skips(gate)
            table["past the gate"] = "row"
            await gate.arefill()
            assert all(await gate.aget_many(list(table)))
            if not blocking:
                for call in gate.get, gate.add:
                    with pytest.raises(TypeError, match="use await gate"):
                        call("cat")

    asyncio.run(serve())
