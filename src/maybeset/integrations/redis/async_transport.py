"""Runs steps through an asyncio client, and sends each command at most once."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from typing import Any

from maybeset.integrations.redis.steps import Steps, T
from maybeset.integrations.redis.transport import BaseTransport, Numbered


class AsyncTransport(BaseTransport):
    _submodule = ".asyncio"

    async def run(self, steps: Steps[T]) -> T:
        exchanges = self._exchanges(steps)
        try:
            pause, commands = next(exchanges)
            while True:
                try:
                    if pause:
                        await asyncio.sleep(pause)
                    replies = await self._exchange(commands)
                except BaseException as error:
                    pause, commands = exchanges.throw(error)
                else:
                    pause, commands = exchanges.send(replies)
        except StopIteration as done:
            result: T = done.value
            return result

    async def _shares(self, commands: Numbered) -> list[tuple[Any, list[int]]]:
        """Groups the commands by the connection pool, or the cluster's node, that they go to."""
        client = self._client
        if not self.clustered:
            return [(client.connection_pool, list(commands))]
        await client.initialize()
        if self._map_is_stale:
            await client.nodes_manager.initialize()
            self._map_is_stale = False
        # Nodes are looked up by name, because they are not hashable.
        nodes, shares = {}, defaultdict(list)
        for index, sent in commands.items():
            node = client.get_node_from_key(sent.key)
            nodes[node.name] = node
            shares[node.name].append(index)
        return [(nodes[name], share) for name, share in shares.items()]

    async def _borrow(self, source: Any, borrowed: AsyncExitStack) -> Any:
        if not self.clustered:
            connection = await source.get_connection(*self._purpose)
            borrowed.push_async_callback(source.release, connection)
        else:
            connection = source.acquire_connection()
            # In valkey-py, and redis-py before 6.2, no call gives a node its connection back.
            release = source.release if hasattr(source, "release") else source._free.append
            borrowed.callback(release, connection)
            await self._disconnect_if_closed(connection)
        return connection

    async def _disconnect_if_closed(self, connection: Any) -> None:
        """Drops a socket that the server closed while it was idle, so that sending opens another.

        A pool does this before it lends a connection, but a cluster's node does not.
        """
        if not connection.is_connected:
            return
        # redis-py renamed this method in 8.0.
        can_read = getattr(connection, "can_read", None) or connection.can_read_destructive
        with suppress(self._connection_error, OSError):
            if not await can_read():
                return
        await connection.disconnect(nowait=True)

    async def _exchange(self, commands: Numbered) -> Numbered:
        async with AsyncExitStack() as borrowed:
            used: list[tuple[Any, list[int]]] = []
            try:
                for source, share in await self._shares(commands):
                    used.append((await self._borrow(source, borrowed), share))
                for connection, share in used:
                    words = [commands[index].words for index in share]
                    await connection.send_packed_command(connection.pack_commands(words))
                return {
                    i: await self._read(connection) for connection, share in used for i in share
                }
            except BaseException as error:
                # An unread reply would reach the connection's next user, and a node may be gone.
                for connection, _ in used:
                    await connection.disconnect(nowait=True)
                self._map_is_stale |= isinstance(error, Exception)
                raise

    async def _read(self, connection: Any) -> Any:
        try:
            return await connection.read_response(disable_decoding=True)
        except self._refusal as error:
            return error
