"""Runs steps through a client of redis-py or valkey-py, and sends each command at most once.

Those clients send a command again when its reply is lost, and an add that ran twice would find its
own key "already seen". So this borrows the client's connections and leaves out its retries.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack
from inspect import signature
from typing import Any, Protocol, TypeAlias

from maybeset.integrations.redis.steps import Command, Steps, T

_RESHARDING_SECONDS = 30
# Each library's package, and its class for one server.
_LIBRARIES = {"redis": "Redis", "valkey": "Valkey"}

# Commands, or their replies, by their position in a round trip.
Numbered: TypeAlias = dict[int, Any]


class Client(Protocol):
    """A client of redis-py or valkey-py, for one server or a cluster."""

    def execute_command(self, *args: Any, **options: Any) -> Any: ...


class BaseTransport:
    """What the blocking and asyncio transports share: checking the client, and when to resend."""

    _submodule = ""

    def __init__(self, client: Client) -> None:
        if hasattr(client, "execute"):
            raise TypeError(
                "client is a pipeline, but maybeset needs each reply at once and cannot queue its "
                "commands there; pass the client that made the pipeline"
            )
        self._client: Any = client
        self._map_is_stale = False
        for self._library, name in _LIBRARIES.items():
            if module := sys.modules.get(self._library + self._submodule):
                self.clustered = isinstance(client, getattr(module, f"{name}Cluster"))
                if self.clustered or isinstance(client, getattr(module, name)):
                    break
        else:
            raise TypeError(
                f"client must be a redis{self._submodule}.Redis or RedisCluster, or the same of "
                f"valkey, not a {type(client).__module__}.{type(client).__name__}; the filters of "
                "maybeset.integrations.redis.asyncio take asyncio clients, and only they do"
            )
        errors = sys.modules[f"{self._library}.exceptions"]
        self._refusal, self._connection_error = errors.ResponseError, errors.ConnectionError
        # A node that answers with one of these has not run the command. MovedError is an AskError.
        self._not_run = errors.AskError, errors.ClusterDownError, errors.TryAgainError
        # valkey-py's pools require the name of a command when they lend a connection.
        self._purpose = ("EVAL",) if self._library == "valkey" else ()

    def _exchanges(self, steps: Steps[T]) -> Generator[tuple[float, Numbered], Numbered, T]:
        """Yields the seconds to wait and the commands to send then, and is sent the replies."""
        try:
            commands = next(steps)
            while True:
                try:
                    replies = yield from self._until_run(commands)
                except BaseException as error:
                    commands = steps.throw(error)
                else:
                    commands = steps.send(replies)
        except StopIteration as done:
            result: T = done.value
            return result

    def _until_run(
        self, commands: list[Command]
    ) -> Generator[tuple[float, Numbered], Numbered, list[Any]]:
        replies: Numbered = {}
        waiting = dict(enumerate(commands))
        deadline, pause = time.monotonic() + _RESHARDING_SECONDS, 0.0
        while waiting:
            replies |= yield pause, waiting
            if not self.clustered or time.monotonic() > deadline:
                break
            waiting = {i: waiting[i] for i in waiting if isinstance(replies[i], self._not_run)}
            self._map_is_stale |= bool(waiting)
            pause = min(2 * pause + 0.002, 0.25)
        for index, reply in replies.items():
            if isinstance(reply, self._refusal) and not commands[index].may_fail:
                raise reply
        return [replies[index] for index in range(len(commands))]


class Transport(BaseTransport):
    def run(self, steps: Steps[T]) -> T:
        """Runs the steps and returns their result.

        Replies are bytes, whatever the client decodes.
        """
        exchanges = self._exchanges(steps)
        try:
            pause, commands = next(exchanges)
            while True:
                try:
                    if pause:
                        time.sleep(pause)
                    replies = self._exchange(commands)
                except BaseException as error:
                    pause, commands = exchanges.throw(error)
                else:
                    pause, commands = exchanges.send(replies)
        except StopIteration as done:
            result: T = done.value
            return result

    def _pool(self, key: str) -> Any:
        node = self._client
        if self.clustered:
            if self._map_is_stale:
                # From 7.2, redis-py would otherwise close connections that are in use.
                refresh, option = node.nodes_manager.initialize, "disconnect_startup_nodes_pools"
                refresh(**({option: False} if option in signature(refresh).parameters else {}))
                self._map_is_stale = False
            node = getattr(node, f"get_{self._library}_connection")(node.get_node_from_key(key))
        return node.connection_pool

    def _exchange(self, commands: Numbered) -> Numbered:
        with ExitStack() as borrowed:
            connections = {}
            try:
                shares = defaultdict(list)
                for index, sent in commands.items():
                    shares[self._pool(sent.key)].append(index)
                # Connections are taken in a fixed order, so that two threads cannot deadlock.
                for pool in sorted(shares, key=id):
                    connections[pool] = pool.get_connection(*self._purpose)
                    borrowed.callback(pool.release, connections[pool])
                for pool, connection in connections.items():
                    words = [commands[index].words for index in shares[pool]]
                    connection.send_packed_command(connection.pack_commands(words))
                return {i: self._read(connections[pool]) for pool in shares for i in shares[pool]}
            except BaseException:
                # An unread reply would reach the connection's next user, and a node may be gone.
                for connection in connections.values():
                    connection.disconnect()
                self._map_is_stale = True
                raise

    def _read(self, connection: Any) -> Any:
        try:
            return connection.read_response(disable_decoding=True)
        except self._refusal as error:
            return error
