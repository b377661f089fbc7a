"""A small filter for each user, for asyncio clients."""

from typing import NoReturn, Self

from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.filter_map import MapProperties
from maybeset.integrations.redis.filter_parts import PartUse
from maybeset.integrations.redis.owner_filters import MapSettings, OwnerHandle
from maybeset.integrations.redis.transport import Client
from maybeset.keys import Key, Keys, Mask


class OwnerFilter:
    """One owner's filter, as `RedisFilterMap[owner]` gives it. Its calls are awaited."""

    def __init__(self, server: AsyncTransport, handle: OwnerHandle) -> None:
        self._run, self._handle = server.run, handle

    @property
    def name(self) -> str:
        """The filter's Redis key."""
        return self._handle.key

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server; use await seen[owner].contains(key)")

    async def contains(self, key: Key) -> bool:
        """False means that the key is certainly absent; True, that it may have been added."""
        return not await self._run(self._handle.one(key, PartUse.TEST))

    async def add(self, key: Key) -> bool:
        """Adds a key and starts the filter's ttl anew. True means that the key is certainly new."""
        return await self._run(self._handle.one(key, PartUse.ADD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Returns `contains` for each key."""
        return await self._run(self._handle.many(keys, PartUse.TEST, skip_nulls))

    async def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order. An error has `consumed` and `answers`."""
        return await self._run(self._handle.many(keys, PartUse.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key."""
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def clear(self) -> None:
        """Removes the filter from the server, if there is one."""
        await self._run(self._handle.delete())

    def __repr__(self) -> str:
        return f"OwnerFilter({self.name!r})"


class RedisFilterMap(MapProperties):
    """A growing Bloom filter for each owner, with the blocking class's arguments and promises.

    Blocking and asyncio clients can share one map:

        seen = RedisFilterMap(redis.asyncio.Redis(), "seen", ttl=30 * 86400)
        if await seen["user-1"].add("reel-7"):
            print("certainly new to this user")
        await seen["user-1"].clear()
    """

    def __init__(
        self,
        client: Client,
        name: str,
        error_rate: float = 0.01,
        *,
        ttl: float | None = None,
        secret: bytes | None = None,
    ) -> None:
        self._server = AsyncTransport(client)
        self._settings = MapSettings(name, error_rate, ttl, secret)

    @classmethod
    async def open(
        cls,
        client: Client,
        name: str,
        error_rate: float = 0.01,
        *,
        ttl: float | None = None,
        secret: bytes | None = None,
    ) -> Self:
        """Makes the map as the other asyncio classes are made. It does not ask the server."""
        return cls(client, name, error_rate, ttl=ttl, secret=secret)

    def __getitem__(self, owner: Key) -> OwnerFilter:
        """The filter of an owner, which may be anything that is a key. 42 and "42" are the same."""
        return OwnerFilter(self._server, OwnerHandle(self._settings, owner))

    def __delitem__(self, owner: Key) -> NoReturn:
        raise TypeError("`del` cannot wait for the server; use await seen[owner].clear()")
