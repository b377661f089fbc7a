"""Sends each command at most once.

redis-py sends a command again when its reply is lost, and an add that ran twice would find its own
key "already seen". So this borrows the client's connections and leaves out its retries.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from math import inf
from typing import Any, NamedTuple, TypeAlias

import redis
from redis.exceptions import AskError, ClusterDownError, ResponseError, TryAgainError

Client: TypeAlias = redis.Redis | redis.RedisCluster

# A node that answers so has not run the command. MovedError is an AskError.
_NOT_RUN = (AskError, ClusterDownError, TryAgainError)
_RESHARDING_SECONDS = 30


class Command(NamedTuple):
    key: str
    words: tuple[Any, ...]


def command(verb: str, key: str, *arguments: Any) -> Command:
    return Command(key, (verb, key, *arguments))


def script(source: bytes, key: str, *arguments: Any) -> Command:
    # The source goes along each time, so a restart or a failover cannot lose it.
    return Command(key, ("EVAL", source, 1, key, *arguments))


class Transport:
    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            given = f"{type(client).__module__}.{type(client).__name__}"
            raise TypeError(f"client must be a redis.Redis or a redis.RedisCluster, not a {given}")
        self._client: Any = client
        self.clustered = isinstance(client, redis.RedisCluster)
        self._map_is_stale = False

    def one(self, sent: Command) -> Any:
        return self.all([sent])[0]

    def all(self, commands: Sequence[Command]) -> list[Any]:
        """The replies, as bytes whatever the client decodes. Nodes work side by side."""
        replies: dict[int, Any] = {}
        waiting = dict(enumerate(commands))
        deadline, pause = time.monotonic() + _RESHARDING_SECONDS, 0.001
        while True:
            replies |= self._exchange(waiting)
            waiting = {i: waiting[i] for i in waiting if isinstance(replies[i], _NOT_RUN)}
            if not (waiting and self.clustered and time.monotonic() < deadline):
                break
            self._map_is_stale = True
            time.sleep(pause := min(2 * pause, 0.25))
        for reply in replies.values():
            if isinstance(reply, ResponseError):
                raise reply
        return [replies[index] for index in range(len(commands))]

    def memory_bytes(self) -> float:
        """What the primaries may use in all; infinite if they do not say."""
        nodes = [self._client]
        if self.clustered:
            nodes = list(map(self._client.get_redis_connection, self._client.get_primaries()))
        try:
            reports = [node.info("memory") for node in nodes]
        except ResponseError:
            return inf
        return float(
            sum(r.get("maxmemory") or r.get("total_system_memory") or inf for r in reports)
        )

    def _pool(self, key: str) -> Any:
        node = self._client
        if self.clustered:
            if self._map_is_stale:
                node.nodes_manager.initialize(disconnect_startup_nodes_pools=False)
                self._map_is_stale = False
            node = node.get_redis_connection(node.get_node_from_key(key))
        return node.connection_pool

    def _exchange(self, commands: dict[int, Command]) -> dict[int, Any]:
        with ExitStack() as borrowed:
            connections = {}
            try:
                shares = defaultdict(list)
                for index, sent in commands.items():
                    shares[self._pool(sent.key)].append(index)
                # In one order, or two threads could each hold the connection that the other needs.
                for pool in sorted(shares, key=id):
                    connections[pool] = pool.get_connection()
                    borrowed.callback(pool.release, connections[pool])
                for pool, connection in connections.items():
                    words = [commands[index].words for index in shares[pool]]
                    connection.send_packed_command(connection.pack_commands(words))
                return {i: _read(connections[pool]) for pool in shares for i in shares[pool]}
            except BaseException:
                # An unread reply would reach the connection's next user, and a node may be gone.
                for connection in connections.values():
                    connection.disconnect()
                self._map_is_stale = True
                raise


def _read(connection: Any) -> Any:
    try:
        return connection.read_response(disable_decoding=True)
    except ResponseError as error:
        return error
