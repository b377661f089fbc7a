"""A small filter for each user, for asyncio clients."""

from typing import NoReturn, Self

from maybeset.core.keys import Key, Keys, Mask
from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.filter_map import MapProperties
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.owner_filters import MapSettings, OwnerHandle
from maybeset.integrations.redis.transport import Client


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
        """Tests a key, as `in` does for the blocking class.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            False if the key is certainly absent, and True if it may have been added.

        Raises:
            IncompatibleError: The owner's Redis key holds other data, or a filter with another
                error rate or secret.
        """
        return not await self._run(self._handle.one(key, Operation.TEST))

    async def add(self, key: Key) -> bool:
        """Adds a key, and starts the filter's ttl anew.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key is certainly new, and False if it may have been added before. Of racing
            adds of one key, at most one gets True.

        Raises:
            MemoryError: The server is full.
            FilterFullError: The filter cannot grow further, which takes millions of keys.
        """
        return await self._run(self._handle.one(key, Operation.ADD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Tests each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key. False is certain; True may be a false
            positive.

        Raises:
            IncompatibleError: The owner's Redis key holds other data, or a filter with another
                error rate or secret.
        """
        return await self._run(self._handle.many(keys, Operation.TEST, skip_nulls))

    async def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key of a batch in order, and returns the answers.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where the key is certainly new.

        Raises:
            MemoryError: The server is full.
            FilterFullError: The filter cannot grow further.
        """
        return await self._run(self._handle.many(keys, Operation.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            MemoryError: The server is full.
            FilterFullError: The filter cannot grow further.
        """
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def clear(self) -> None:
        """Removes the filter from the server, if there is one.

        Raises:
            IncompatibleError: The owner's Redis key holds other data.
        """
        await self._run(self._handle.delete())

    def __repr__(self) -> str:
        return f"OwnerFilter({self.name!r})"


class RedisFilterMap(MapProperties):
    """A growing Bloom filter for each owner, such as a user, for asyncio clients.

    It has the guarantees of the blocking class, and can share a map with it. `await
    seen[owner].add(key)` adds a key, and `await seen[owner].clear()` removes the owner's filter.

    Args:
        client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
        name: An owner's Redis key is `name:owner`.
        error_rate: The highest chance that a filter reports a key which was never added to it.
        ttl: Seconds after an owner's last add at which Redis removes the whole filter. With None,
            adds leave the key's expiry as it is.
        secret: 16 bytes or more that key the hash. Every client needs the same, and the server
            never gets them.

    Raises:
        TypeError: `client` is not an asyncio client.
        ValueError: An argument is out of range.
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
        """Makes the map in the way that the other asyncio classes are made, without asking the
        server.

        Args:
            client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
            name: An owner's Redis key is `name:owner`.
            error_rate: The highest chance that a filter reports a key which was never added to it.
            ttl: Seconds after an owner's last add at which Redis removes the whole filter. With
                None, adds leave the key's expiry as it is.
            secret: 16 bytes or more that key the hash. Every client needs the same, and the server
                never gets them.

        Returns:
            The map.

        Raises:
            TypeError: `client` is not an asyncio client.
            ValueError: An argument is out of range.
        """
        return cls(client, name, error_rate, ttl=ttl, secret=secret)

    def __getitem__(self, owner: Key) -> OwnerFilter:
        """The filter of an owner, which may be anything that is a key. 42 and "42" are the same."""
        return OwnerFilter(self._server, OwnerHandle(self._settings, owner))

    def __delitem__(self, owner: Key) -> NoReturn:
        raise TypeError("`del` cannot wait for the server; use await seen[owner].clear()")
