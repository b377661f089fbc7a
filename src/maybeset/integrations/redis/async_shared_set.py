"""An exact set that many machines share, for asyncio clients."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NoReturn, Self, overload

from maybeset.core.keys import Key, Keys, Mask
from maybeset.integrations.redis import description
from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.claims import BatchClaim
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.set_parts import SetHandle, SetParts
from maybeset.integrations.redis.shared_set import Item, SetProperties
from maybeset.integrations.redis.transport import Client


class RedisSeenSet(SetProperties):
    """An exact set of keys in Redis, with the promises and errors of the blocking `RedisSeenSet`.

    Blocking and asyncio clients can share one set:

        seen = await RedisSeenSet.open(redis.asyncio.Redis(), "events")
        async with seen.unseen(batch, key=lambda event: event["id"]) as new_events:
            await store(new_events)
    """

    _server: AsyncTransport

    def __init__(self, *arguments: NoReturn, **options: NoReturn) -> None:
        raise TypeError("make one with await RedisSeenSet.open(client, name, ...)")

    @classmethod
    async def open(
        cls, client: Client, name: str, *, ttl: float | None = None, create: bool = True
    ) -> Self:
        """Opens the set, or creates it.

        Args:
            client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
            name: The set's Redis key. Its contents are in keys that begin with `name:part:`.
            ttl: Seconds after its last add at which a key is forgotten. None opens an existing set
                with the ttl that it has, and creates one that never forgets.
            create: If False, the set must exist already.

        Returns:
            The set.

        Raises:
            IncompatibleError: The name holds something else, or a set with another ttl.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
            ValueError: There is no such set, and `create` is False.
        """
        opened = cls.__new__(cls)
        opened._server = AsyncTransport(client)
        opened._handle = SetHandle(name, opened._server.clustered)
        await opened._server.run(opened._handle.join(create=create, ttl=ttl))
        return opened

    @classmethod
    async def delete(cls, client: Client, name: str) -> None:
        """Removes the set from the server, even if parts of it are lost. Stop its clients first.

        Args:
            client: A client of the server or cluster that holds the set.
            name: The set's name.

        Raises:
            IncompatibleError: The name holds other data.
        """
        await AsyncTransport(client).run(description.delete(SetParts, name))

    async def count(self) -> int:
        """Counts the keys. With a ttl, this reads the whole set and frees the expired keys.

        Returns:
            The exact number of keys.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return (await self._server.run(self._handle.estimates())).keys

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server; use await seen.contains(key)")

    async def contains(self, key: Key) -> bool:
        """Tests a key, as `in` does for the blocking class.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key is in the set. A key that is only claimed is not.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return not await self._server.run(self._handle.one(key, Operation.TEST))

    async def add(self, key: Key) -> bool:
        """Adds a key, or renews its ttl. It does not wait for a claim on the key.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key is new. Of racing adds of one key, exactly one gets True.

        Raises:
            MemoryError: The server is full.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return await self._server.run(self._handle.one(key, Operation.ADD))

    async def discard(self, key: Key) -> bool:
        """Forgets a key. An absent key is no error.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key was in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return not await self._server.run(self._handle.one(key, Operation.DISCARD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Tests each key of a batch. A key that is only claimed is not in the set.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it is in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return await self._server.run(self._handle.many(keys, Operation.TEST, skip_nulls))

    async def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key of a batch in order, in one round trip for each 1,000.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys, and
        the next 1,000 may be in the set.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it is new.

        Raises:
            MemoryError: The server is full.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return await self._server.run(self._handle.many(keys, Operation.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            MemoryError: The server is full.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def discard_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `discard` on each key of a batch in order.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it was in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return await self._server.run(self._handle.many(keys, Operation.DISCARD, skip_nulls))

    async def clear(self) -> None:
        """Forgets every key and claim, for all clients. The parts are emptied one after another.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        await self._server.run(self._handle.clear())

    @overload
    def unseen(
        self, items: Keys, key: None = None, lease: float = 60, *, skip_nulls: bool = False
    ) -> AbstractAsyncContextManager[list[Any]]: ...
    @overload
    def unseen(
        self,
        items: Iterable[Item],
        key: "Callable[[Item], Key | None]",
        lease: float = 60,
        *,
        skip_nulls: bool = False,
    ) -> AbstractAsyncContextManager[list[Item]]: ...
    @asynccontextmanager
    async def unseen(
        self,
        items: Any,
        key: Callable[[Any], Any] | None = None,
        lease: float = 60,
        *,
        skip_nulls: bool = False,
    ) -> AsyncIterator[list[Any]]:
        """Claims the new items for an `async with` block, so that no other block gets them.

        Their keys are added if the block succeeds, and released if it fails, is cancelled or its
        process dies. An item that another client has claimed is waited for.

        Args:
            items: A batch of keys, or of anything if `key` is given.
            key: A function that gives an item's key.
            lease: Seconds for which the claims outlive a process that dies. A task renews them, so
                the block must not stall the event loop for most of that time.
            skip_nulls: Leaves out items whose key is missing, which are otherwise an error.

        Returns:
            A context manager that gives a list of the new items, in order, and the first for a key.

        Raises:
            RuntimeError: The call is inside another `unseen` block of the same set.
        """
        claim = BatchClaim(self._handle.stored, items, key, lease, skip_nulls)
        with claim.outermost():
            renewing = asyncio.create_task(self._keep_renewing(claim))
            try:
                while not await self._server.run(claim.attempt()):
                    await asyncio.sleep(claim.next_pause())
                yield claim.new_items()
                await self._server.run(claim.mark())
            finally:
                renewing.cancel()
                await self._server.run(claim.abandon())
                await asyncio.wait([renewing])

    async def _keep_renewing(self, claim: BatchClaim) -> None:
        # A client's own timeout can swallow a cancellation, but the task still counts it.
        while (task := asyncio.current_task()) and not task.cancelling():
            await asyncio.sleep(claim.renewal_seconds)
            await self._server.run(claim.renew())
