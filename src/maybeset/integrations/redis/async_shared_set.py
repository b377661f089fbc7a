"""An exact set that many machines share, for asyncio clients."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NoReturn, Self, overload

from maybeset.integrations.redis import description
from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.claims import BatchClaim
from maybeset.integrations.redis.filter_parts import PartUse
from maybeset.integrations.redis.set_parts import SetHandle, SetParts
from maybeset.integrations.redis.shared_set import Item, SetProperties
from maybeset.integrations.redis.transport import Client
from maybeset.keys import Key, Keys, Mask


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
        """Opens or creates the set. The arguments are those of the blocking class."""
        opened = cls.__new__(cls)
        opened._server = AsyncTransport(client)
        opened._handle = SetHandle(name, opened._server.clustered)
        await opened._server.run(opened._handle.join(create=create, ttl=ttl))
        return opened

    @classmethod
    async def delete(cls, client: Client, name: str) -> None:
        """Removes the set from the server, or what is left of it. Stop its clients first."""
        await AsyncTransport(client).run(description.delete(SetParts, name))

    async def count(self) -> int:
        """The number of keys. With a ttl, this reads the whole set and frees the expired keys."""
        return (await self._server.run(self._handle.estimates())).keys

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server; use await seen.contains(key)")

    async def contains(self, key: Key) -> bool:
        """Whether the key is in the set. A key that is only claimed is not."""
        return not await self._server.run(self._handle.one(key, PartUse.TEST))

    async def add(self, key: Key) -> bool:
        """Adds a key, or renews its ttl, and returns True if it is new."""
        return await self._server.run(self._handle.one(key, PartUse.ADD))

    async def discard(self, key: Key) -> bool:
        """Forgets a key, and returns True if it was in the set."""
        return not await self._server.run(self._handle.one(key, PartUse.DISCARD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Returns `contains` for each key."""
        return await self._server.run(self._handle.many(keys, PartUse.TEST, skip_nulls))

    async def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order. An error has `consumed` and `answers`."""
        return await self._server.run(self._handle.many(keys, PartUse.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key."""
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def discard_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `discard` on each key in order, and returns True where it was in the set."""
        return await self._server.run(self._handle.many(keys, PartUse.DISCARD, skip_nulls))

    async def clear(self) -> None:
        """Forgets every key and claim, for all clients, one part after another."""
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
        """Claims the new items for an `async with` block, as the blocking class's `unseen` does.

        A task renews the claims, so the block must not stall the event loop for most of `lease`
        seconds. Cancelling the block releases its claims.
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
