"""A gate finds out by itself that its filter lacks a stored row."""

import asyncio
import time

import pytest
import redis.asyncio
from support import redis_server
from support.gates import ABSENT, REDIS, keeps_asking, misses_nothing, skips, wait_until

import maybeset as ms
from maybeset.integrations.redis import asyncio as in_async_redis

PAST = [f"past {number}" for number in range(100)]


@pytest.mark.parametrize("batch", [1, 7, 5000])
def test_every_thousandth_no_goes_to_the_store(batch):
    asked = []
    gate = ms.Gate(asked.append, keys=[])
    for start in range(0, 3500, batch):
        keys = range(start, min(start + batch, 3500))
        gate.get(start) if batch == 1 else gate.get_many(keys)
    assert asked == [999, 1999, 2999]
    assert vars(gate.stats) == {"skipped": 3497, "found": 0, "false_positives": 3, "missed": 0}
    unaudited = ms.Gate(asked.append, keys=[], audit=None)
    unaudited.get_many(range(3500))
    assert unaudited.stats.skipped == 3500


@pytest.mark.parametrize("way", ["get", "get_many"])
def test_rows_written_past_the_gate_stop_all_gates_until_a_refill(shared, table, caplog, way):
    gate, other = shared.gate(audit=10), shared.gate(audit=None, refill="manual")
    assert skips(other)
    table.update(dict.fromkeys(PAST, "row"))
    for key in PAST:
        gate.get(key) if way == "get" else gate.get_many([key])
        if gate.stats.missed:
            break
    assert gate.stats.missed == 1 and gate.stats.skipped == 9
    assert "written without gate.add" in caplog.text and "past " not in caplog.text
    assert misses_nothing(other, table) and misses_nothing(gate, table)
    wait_until(lambda: skips(gate) and skips(other))
    assert misses_nothing(other, table) and misses_nothing(gate, table) and gate.stats.missed == 1


def test_a_row_that_is_added_during_its_audit_is_no_miss(shared, table):
    def written_meanwhile(key):
        writer.add(key)
        return "row"

    writer, gate = shared.gate(), shared.gate(lookup=written_meanwhile, audit=1)
    assert gate.get("cat") == "row" and gate.get_many(["dog"]) == ["row"]
    assert gate.stats.missed == 0 and skips(writer)


def test_a_missed_row_that_is_deleted_before_the_refill_is_no_mismatch(table):
    gate = ms.Gate(table.get, keys=table.keys, audit=2)
    table["cat"] = "row"
    assert [gate.get("cat"), gate.get("cat")] == [None, "row"]
    del table["cat"]
    wait_until(lambda: skips(gate))


def test_if_a_refill_does_not_help_all_gates_go_on_asking_and_say_why(shared, table, caplog):
    fills = []

    def keys():
        fills.append(1)
        return table

    def ignoring_case(key):
        return table.get(key.lower())

    table["cat"] = "row"
    gate, other = (shared.gate(keys, ignoring_case, audit=audit) for audit in (1, None))
    assert gate.get("CAT") == "row" and gate.stats.missed == 1
    wait_until(lambda: gate.get("CAT") and "needs key=, a function" in caplog.text)
    assert keeps_asking(gate) and keeps_asking(other) and other.get("Cat") and len(fills) == 2

    corrected = shared.gate(keys, ignoring_case, key=lambda key: str(key).lower())
    assert skips(corrected) and corrected.get("CAT")
    assert keeps_asking(gate) and keeps_asking(other)


def test_refill_ends_a_mismatch_once_keys_reads_every_row(table, caplog):
    replica = dict(table)
    gate = ms.Gate(table.get, keys=replica.keys, audit=2)
    table["cat"] = "row"
    wait_until(lambda: gate.get("cat") and "replica that lags" in caplog.text)
    gate.refill()
    assert keeps_asking(gate)
    replica.update(table)
    gate.refill()
    assert skips(gate) and gate.get("cat")


def test_a_gate_that_cannot_refill_goes_on_asking(table, caplog):
    gate = ms.Gate(table.get, keys=table, audit=2)
    table.update(dict.fromkeys(PAST, "row"))
    gate.get_many(PAST)
    assert gate.stats.missed >= 45 and "no keys function" in caplog.text
    assert keeps_asking(gate) and misses_nothing(gate, table)


@pytest.mark.parametrize("place", ["memory", REDIS])
def test_the_audit_under_asyncio(request, table, caplog, place):
    async def look_up(key):
        return table.get(key.lower())

    async def keys():
        return table

    async def until(gate, holds):
        deadline = time.monotonic() + 30
        while not holds():
            assert time.monotonic() < deadline and not await gate.aget(next(ABSENT))
            await asyncio.sleep(0.005)

    async def check(filter):
        gate = ms.Gate(look_up, keys=keys, filter=filter, audit=2)
        await until(gate, lambda: gate.stats.skipped)
        table["cat"] = "row"
        assert "row" in await gate.aget_many(["cat", "cat"]) and gate.stats.missed == 1
        before = gate.stats.skipped
        await until(gate, lambda: gate.stats.skipped > before)
        assert await gate.aget_many(["cat", "cat"]) == ["row", "row"]
        assert "row" in [await gate.aget("CAT"), await gate.aget("CAT")] and gate.stats.missed == 2
        await until(gate, lambda: "needs key=, a function" in caplog.text)
        assert await gate.aget_many(["CAT", "Cat"]) == ["row", "row"]
        gate.close()

    async def in_redis(port):
        async with redis.asyncio.Redis(host=redis_server.HOST, port=port) as client:
            await client.flushall()
            await check(lambda: in_async_redis.RedisScalableBloomFilter.open(client, "gate"))

    asyncio.run(check(None) if place == "memory" else in_redis(request.getfixturevalue("port")))
