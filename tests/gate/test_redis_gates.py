"""Gates whose Redis restarts, fails over, refuses commands or is away."""

import asyncio
from contextlib import ExitStack

import pytest
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry
from support import redis_server
from support.gates import GROWING, REDIS, STORED, keeps_asking, misses_nothing, skips, wait_until
from support.redis_server import HOST

import maybeset as ms
from maybeset.integrations.redis import RedisBloomFilter, RedisScalableBloomFilter
from maybeset.integrations.redis import asyncio as in_async_redis

pytestmark = pytest.mark.system

LATE = [f"late {number}" for number in range(500)]
USUAL_USER = "--user", "app", "on", "nopass", "~*", "+@all", "-@dangerous"
QUICK_SYNC = "--repl-diskless-sync-delay", 0, "--repl-diskless-sync", "no"
KINDS = {
    "fixed": lambda client: RedisBloomFilter(client, "gate", 2 * STORED),
    "growing": lambda client: RedisScalableBloomFilter(client, "gate"),
}


def connect(port, **options):
    return redis_server.client(port, retry=Retry(NoBackoff(), 0), **options)


def gates_on(client, table):
    """A gate for each kind of filter. They do not audit, so that only the stamps protect them."""
    filters = (
        RedisBloomFilter(client, "fixed", 2 * STORED),
        RedisScalableBloomFilter(client, "more"),
    )
    return [ms.Gate(table.get, keys=table.keys, filter=each, audit=None) for each in filters]


def write_late_rows(gates, table):
    for gate in gates:
        gate.update(LATE)
    table.update(dict.fromkeys(LATE, "row"))


def recover(gates, table):
    for gate in gates:
        assert misses_nothing(gate, table)
        wait_until(lambda gate=gate: skips(gate))
        assert misses_nothing(gate, table)


def follow(replica, primary):
    replica.replicaof(HOST, primary.get_connection_kwargs()["port"])
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up")


def test_a_user_without_info_rules_nothing_out_and_is_told_what_it_needs(tmp_path, table, caplog):
    with redis_server.server("--dir", tmp_path, *USUAL_USER) as port:
        gates = gates_on(user := connect(port, username="app", password="any"), table)
        gates_on(admin := connect(port), table)
        admin.save()
        write_late_rows(gates, table)
    with redis_server.server("--dir", tmp_path, *USUAL_USER, port=port), user, admin:
        assert all(misses_nothing(gate, table) and keeps_asking(gate) for gate in gates)
        assert caplog.text.count("ACL SETUSER NAME +info") == len(gates)
        with pytest.raises(ms.MaybesetError, match=r"\+info"):
            gates[0].refill()
        admin.flushall()
        write_late_rows(gates, table)
        admin.execute_command("ACL", "SETUSER", "app", "+info")
        recover(gates, table)


@pytest.fixture
def pair():
    with ExitStack() as stack:
        ports = [stack.enter_context(redis_server.server(*QUICK_SYNC)) for _ in range(2)]
        primary, replica = (stack.enter_context(connect(port)) for port in ports)
        follow(replica, primary)
        yield primary, replica


def test_a_failover_to_a_lagging_replica_and_back_is_noticed(pair, table):
    first, second = pair
    gates = gates_on(first, table)
    recover(gates, table)
    wait_until(lambda: first.info()["master_repl_offset"] == second.info()["master_repl_offset"])
    second.replicaof("NO", "ONE")
    write_late_rows(gates, table)
    follow(first, second)
    assert all(misses_nothing(gate, table) for gate in gates)
    first.replicaof("NO", "ONE")
    assert not all(LATE[0] in gate.filter for gate in gates)
    recover(gates, table)


def test_a_failover_back_to_a_lagging_former_primary_is_noticed(pair, table):
    first, second = pair
    gates = gates_on(first, table)
    recover(gates, table)
    wait_until(lambda: first.info()["master_repl_offset"] == second.info()["master_repl_offset"])
    second.replicaof("NO", "ONE")
    follow(first, second)
    first.replicaof("NO", "ONE")
    write_late_rows(gates_on(second, table), table)
    recover(gates, table)


def test_a_gate_is_made_while_redis_is_away(table, caplog):
    with redis_server.server() as port:
        opened = KINDS["fixed"](client := connect(port))
    gates = [
        ms.Gate(table.get, keys=table.keys, filter=filter)
        for filter in (opened, lambda: RedisScalableBloomFilter(client, "lazy"))
    ]
    assert "cannot use Redis" in caplog.text and gates[1].filter is None
    for gate in gates:
        assert misses_nothing(gate, table) and not skips(gate)
        with pytest.raises(redis.ConnectionError):
            gate.add("cat")
    with redis_server.server(port=port), client:
        recover(gates, table)


def test_a_function_that_opens_the_wrong_filter_is_an_error(client):
    KINDS["fixed"](client)
    with pytest.raises(ms.IncompatibleError):
        ms.Gate({}.get, keys=list, filter=lambda: KINDS["growing"](client))
    with pytest.raises(TypeError, match="must return a RedisBloomFilter"):
        ms.Gate({}.get, keys=list, filter=ms.ScalableBloomFilter)


@pytest.mark.parametrize("awaited", [False, True])
def test_if_the_add_after_a_write_fails_the_filter_loses_trust(client, port, table, awaited):
    def set_user(*rules):
        client.execute_command("ACL", "SETUSER", "writer", "on", "nopass", "~*", *rules)

    def write_slowly():
        """The first add is lost, the refill comes before the commit, and the second add fails."""
        client.flushall()
        assert not skips(reader)
        reader.refill()
        set_user("-@all")
        table["cat"] = "row"

    async def write():
        if awaited:
            async with redis.asyncio.Redis(host=HOST, port=port, **login) as own:
                shared = await in_async_redis.RedisScalableBloomFilter.open(own, "gate")
                async with (writer := ms.Gate(table.get, filter=shared)).aadding("cat"):
                    write_slowly()
                await check(writer)
        else:
            with connect(port, **login) as own:
                with (writer := ms.Gate(table.get, filter=KINDS["growing"](own))).adding("cat"):
                    write_slowly()
                await check(writer)

    async def check(writer):
        set_user("+@all")
        await asyncio.to_thread(wait_until, lambda: reader.get("cat"))  # The writer stays idle.
        assert await writer.aget("cat")
        writer.close()

    set_user("+@all")
    login = {"username": "writer", "password": "any"}
    reader = ms.Gate(table.get, table.keys, filter=KINDS["growing"](client), audit=None)
    asyncio.run(write())
    recover([reader], table)


def test_a_failed_write_keeps_its_own_error_though_redis_is_gone(table):
    with ExitStack() as running:
        client = connect(running.enter_context(redis_server.server()))
        gate = ms.Gate(table.get, table.keys, filter=KINDS["fixed"](client))
        with gate, pytest.raises(ZeroDivisionError), gate.adding("cat"):
            running.close()
            _ = 1 / 0


@pytest.mark.parametrize("shared", [REDIS, GROWING], indirect=True)
def test_deleting_the_filter_removes_its_record_of_fills(shared, client):
    type(shared.gate().filter).delete(client, "gate")
    assert not client.keys()
