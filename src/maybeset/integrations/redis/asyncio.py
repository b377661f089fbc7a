"""The classes of `maybeset.integrations.redis` for asyncio clients of redis-py and valkey-py.

They keep the same promises, and share a filter on the server with blocking clients. Make one with
`await Class.open(...)`. Whatever asks the server is awaited, so `in` is `await f.contains(key)`.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Self

from maybeset.filters.bloom import BloomFilter
from maybeset.integrations.redis import description
from maybeset.integrations.redis.async_filter_map import RedisFilterMap
from maybeset.integrations.redis.async_shared_set import RedisSeenSet
from maybeset.integrations.redis.async_transport import AsyncTransport
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import PartUse
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.gate_calls import AsyncGateCalls
from maybeset.integrations.redis.growth import Forgetting, Growing
from maybeset.integrations.redis.properties import (
    FixedProperties,
    GrowingProperties,
    Properties,
    WindowProperties,
)
from maybeset.integrations.redis.steps import Steps, T
from maybeset.integrations.redis.transport import Client
from maybeset.keys import Key, Keys, Mask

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
        """Removes the filter from the server, or what is left of it."""
        await AsyncTransport(client).run(description.delete(cls._kind, name))

    async def estimated_count(self) -> int:
        """The distinct keys that it holds, short by the error rate at most."""
        return (await self._run(self._handle.estimates())).keys

    async def estimated_error_rate(self) -> float:
        """The chance of a false positive now."""
        return (await self._run(self._handle.estimates())).error_rate

    async def size_bytes(self) -> int:
        """The bits on the server."""
        return (await self._run(self._handle.estimates())).size_bytes

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server; use await filter.contains(key)")

    async def contains(self, key: Key) -> bool:
        """False means that the key is certainly absent; True, that it may have been added."""
        return not await self._run(self._handle.one(key, PartUse.TEST))

    async def add(self, key: Key) -> bool:
        """True means that the key is certainly new; False, that it may have been seen."""
        return await self._run(self._handle.one(key, PartUse.ADD))

    async def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """`contains` for each key."""
        return await self._run(self._handle.many(keys, PartUse.TEST, skip_nulls))

    async def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order. An error has `consumed` and `answers`."""
        return await self._run(self._handle.many(keys, PartUse.ADD, skip_nulls))

    async def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key."""
        await self.add_many(keys, skip_nulls=skip_nulls)

    async def clear(self) -> None:
        """Forgets every key, for all clients, one part after another."""
        await self._run(self._handle.clear())


class RedisBloomFilter(AsyncGateCalls, FixedProperties, _AsyncFilter[FixedBits]):
    """A `BloomFilter` under `name` that many clients share. It never forgets a key silently."""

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
        """Without `capacity` it opens an existing filter, and never creates one."""
        create = capacity is not None
        return await cls._open(
            client, name, secret, create=create, capacity=capacity, error_rate=error_rate
        )

    async def download(self) -> BloomFilter:
        """A copy in memory, with every key that was added before this call."""
        return await self._run(self._handle.stored.download(self._handle.secret))

    async def upload(self, local: BloomFilter) -> None:
        """Adds the keys of a filter with the same parameters and secret, if all of them fit."""
        await self._run(self._handle.stored.upload(local, self._handle.secret))


class RedisScalableBloomFilter(AsyncGateCalls, GrowingProperties, _AsyncFilter[Growing]):
    """A shared filter that grows, and reports an absent key at `error_rate` at most at any size."""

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
        """With `create=False` it opens an existing filter, and never creates one."""
        given = {"error_rate": error_rate, "initial_capacity": initial_capacity}
        return await cls._open(client, name, secret, create=create, **given)


class RedisWindowFilter(WindowProperties, _AsyncFilter[Forgetting]):
    """Remembers a key for `window` seconds after its last `add`, and for 1.25 times at most."""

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
        """Without `capacity` and `window` it opens an existing filter, and never creates one."""
        create = capacity is not None and window is not None
        given = {"capacity": capacity, "error_rate": error_rate, "window": window}
        return await cls._open(client, name, secret, create=create, clock=clock, **given)
