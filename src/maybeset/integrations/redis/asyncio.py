"""The classes of `maybeset.integrations.redis` for asyncio clients of redis-py and valkey-py.

They keep the same promises, and share a filter on the server with blocking clients. Make one with
`await Class.open(...)`. Whatever asks the server is awaited, so `in` is `await f.contains(key)`.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Self

from maybeset.core.keys import Key, Keys, Mask
from maybeset.filters.bloom import BloomFilter
from maybeset.integrations.redis import description
from maybeset.integrations.redis.async_filter_map import RedisFilterMap
from maybeset.integrations.redis.async_shared_set import RedisSeenSet
from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.gate_calls import AsyncGateCalls
from maybeset.integrations.redis.growth import ScalableLayers, WindowLayers
from maybeset.integrations.redis.properties import (
    FixedProperties,
    GrowingProperties,
    Properties,
    WindowProperties,
)
from maybeset.integrations.redis.steps import Steps, T
from maybeset.integrations.redis.transport import Client

__all__ = [
    "RedisBloomFilter",
    "RedisFilterMap",
    "RedisScalableBloomFilter",
    "RedisSeenSet",
    "RedisWindowFilter",
]


class _AsyncFilter(Properties[S]):
    _server: AsyncTransport

    def __init__(self, *arguments: NoReturn, **options: NoReturn) -> None:
        raise TypeError(f"make one with await {type(self).__name__}.open(client, name, ...)")

    @classmethod
    async def _open(cls, client: Client, name: str, secret: bytes | None, **given: Any) -> Self:
        opened = cls.__new__(cls)
        opened._server = AsyncTransport(client)
        opened._handle = cls._handle_type(cls._kind, name, secret, opened._server.clustered)
        await opened._run(opened._handle.join(**given))
        return opened

    def _run(self, steps: Steps[T]) -> Awaitable[T]:
        return self._server.run(steps)

    @classmethod
    async def delete(cls, client: Client, name: str) -> None:
        """Removes the filter from the server, even if parts of it are lost. A missing one is no
        error.

        Args:
            client: A client of the server or cluster that holds the filter.
            name: The filter's name.

        Raises:
            IncompatibleError: The name holds other data, or another kind of filter.
        """
        await AsyncTransport(client).run(description.delete(cls._kind, name))

    async def estimated_count(self) -> int:
        """Asks the server how many keys the filter holds.

        Returns:
            The number of distinct keys. False positives make it low by the error rate at most.
        """
        return (await self._run(self._handle.estimates())).keys

    async def estimated_error_rate(self) -> float:
        """Asks the server how full the filter is.

        Returns:
            The chance of a false positive with the keys that it holds now.
        """
        return (await self._run(self._handle.estimates())).error_rate

    async def size_bytes(self) -> int:
        """Asks the server how large the filter is.

        Returns:
            The bytes that the filter's bits take on the server.
        """
        return (await self._run(self._handle.estimates())).size_bytes

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server; use await filter.contains(key)")

    async def contains(self, key: Key) -> bool:
        """Tests a key, as `in` does for the blocking classes.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            False if the key is certainly absent, and True if it may have been added.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        return not await self._run(self._handle.one(key, Operation.TEST))

    async def add(self, key: Key) -> bool:
        """Adds a key. Of racing adds of one key, by any clients, at most one gets True.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key is certainly new, and False if it may have been added before.

        Raises:
            FilterFullError: The filter is full and cannot grow.
            MemoryError: The server has no memory for the filter to grow.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        return await self._run(self._handle.one(key, Operation.ADD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Tests each key of a batch, in one round trip for each 1,000 keys.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key. False is certain; True may be a false
            positive.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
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
            FilterFullError: The filter is full and cannot grow.
            MemoryError: The server has no memory for the filter to grow.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        return await self._run(self._handle.many(keys, Operation.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            FilterFullError: The filter is full and cannot grow.
            MemoryError: The server has no memory for the filter to grow.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def clear(self) -> None:
        """Forgets every key, for all clients. The filter's parts are emptied one after another.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        await self._run(self._handle.clear())


class RedisBloomFilter(AsyncGateCalls, FixedProperties, _AsyncFilter[FixedBits]):
    """A `BloomFilter` in Redis for asyncio clients.

    Make one with `await RedisBloomFilter.open()`.
    """

    @classmethod
    async def open(
        cls,
        client: Client,
        name: str,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        secret: bytes | None = None,
    ) -> Self:
        """Opens the filter, or creates it. It never forgets a key silently.

        Args:
            client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
            name: The Redis key that describes the filter. Its bits are in keys that begin with
                `name:part:`.
            capacity: The number of distinct keys up to which `error_rate` holds. Without it, the
                filter must exist already.
            error_rate: The highest chance of a false positive. The default is that of the existing
                filter, or 0.01 for a new one.
            secret: 16 bytes or more that key the hash. Every client needs the same, and the server
                never gets them.

        Returns:
            The filter.

        Raises:
            IncompatibleError: The name holds something else, or a filter with other parameters or
                another secret.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
            MemoryError: The server has no room for a new filter.
            ValueError: There is no such filter, and no `capacity` was given.
        """
        create = capacity is not None
        return await cls._open(
            client, name, secret, create=create, capacity=capacity, error_rate=error_rate
        )

    async def download(self) -> BloomFilter:
        """Copies the filter from the server into memory.

        Returns:
            A `BloomFilter` with every key that was added before this call.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        return await self._run(self._handle.stored.download(self._handle.secret))

    async def upload(self, local: BloomFilter) -> None:
        """Adds all keys of a local filter to the one on the server. Others may add meanwhile.

        Args:
            local: A `BloomFilter` with the same capacity, error rate and secret.

        Raises:
            IncompatibleError: The two filters differ in one of those.
            FilterFullError: The keys do not fit. No bit has been set.
        """
        await self._run(self._handle.stored.upload(local, self._handle.secret))


class RedisScalableBloomFilter(AsyncGateCalls, GrowingProperties, _AsyncFilter[ScalableLayers]):
    """A Bloom filter in Redis that grows, for asyncio clients. Make one with `open`."""

    @classmethod
    async def open(
        cls,
        client: Client,
        name: str,
        error_rate: float | None = None,
        *,
        initial_capacity: int | None = None,
        secret: bytes | None = None,
        create: bool = True,
    ) -> Self:
        """Opens the filter, or creates it. It keeps its error rate at any size.

        Args:
            client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
            name: The Redis key that describes the filter. Its bits are in keys that begin with
                `name:part:`.
            error_rate: The highest chance of a false positive. The default is that of the existing
                filter, or 0.01 for a new one.
            initial_capacity: The number of keys that fit before a new filter first grows.
            secret: 16 bytes or more that key the hash. Every client needs the same, and the server
                never gets them.
            create: If False, the filter must exist already.

        Returns:
            The filter.

        Raises:
            IncompatibleError: The name holds something else, or a filter with other parameters or
                another secret.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
            MemoryError: The server has no room for a new filter.
            ValueError: There is no such filter, and `create` is False.
        """
        given = {"error_rate": error_rate, "initial_capacity": initial_capacity}
        return await cls._open(client, name, secret, create=create, **given)


class RedisWindowFilter(WindowProperties, _AsyncFilter[WindowLayers]):
    """A filter in Redis that forgets keys as they age, for asyncio clients.

    Make one with `open`.
    """

    @classmethod
    async def open(
        cls,
        client: Client,
        name: str,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        window: float | None = None,
        clock: Callable[[], float] | None = None,
        secret: bytes | None = None,
    ) -> Self:
        """Opens the filter, or creates it.

        It remembers a key for at least `window` seconds after its last `add`, and forgets it by
        1.25 times that.

        Args:
            client: An asyncio client of redis-py or valkey-py, for one server or a cluster.
            name: The Redis key that describes the filter. Its bits are in keys that begin with
                `name:part:`.
            capacity: The number of distinct keys expected in one window. A burst past it grows the
                filter for a while.
            error_rate: The highest chance of a false positive. The default is that of the existing
                filter, or 0.01 for a new one.
            window: The seconds for which a key is remembered.
            clock: A function that returns the time in seconds, and agrees among all clients. The
                default is the server's clock.
            secret: 16 bytes or more that key the hash. Every client needs the same, and the server
                never gets them.

        Returns:
            The filter.

        Raises:
            IncompatibleError: The name holds something else, or a filter with other parameters or
                another secret.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
            MemoryError: The server has no room for a new filter.
            ValueError: There is no such filter, and `capacity` or `window` was not given.
        """
        create = capacity is not None and window is not None
        given = {"capacity": capacity, "error_rate": error_rate, "window": window}
        return await cls._open(client, name, secret, create=create, clock=clock, **given)
