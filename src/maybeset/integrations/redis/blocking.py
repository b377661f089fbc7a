"""The filters for ordinary clients, whose calls wait for the server."""

from collections.abc import Callable
from typing import Any

from maybeset.core.keys import Key, Keys, Mask
from maybeset.filters.bloom import BloomFilter
from maybeset.integrations.redis import description
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.gate_calls import GateCalls
from maybeset.integrations.redis.growth import ScalableLayers, WindowLayers
from maybeset.integrations.redis.properties import (
    FixedProperties,
    GrowingProperties,
    Properties,
    WindowProperties,
)
from maybeset.integrations.redis.steps import Steps, T
from maybeset.integrations.redis.transport import Client, Transport


class _Filter(Properties[S]):
    def _open(self, client: Client, name: str, secret: bytes | None, **given: Any) -> None:
        self._server = Transport(client)
        self._handle = self._handle_type(self._kind, name, secret, self._server.clustered)
        self._run(self._handle.join(**given))

    def _run(self, steps: Steps[T]) -> T:
        return self._server.run(steps)

    @classmethod
    def delete(cls, client: Client, name: str) -> None:
        """Removes the filter from the server, even if parts of it are lost. A missing one is no
        error.

        Args:
            client: A client of the server or cluster that holds the filter.
            name: The filter's name.

        Raises:
            IncompatibleError: The name holds other data, or another kind of filter.
        """
        Transport(client).run(description.delete(cls._kind, name))

    @property
    def estimated_count(self) -> int:
        """The number of distinct keys. False positives make it low by the error rate at most."""
        return self._run(self._handle.estimates()).keys

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive now."""
        return self._run(self._handle.estimates()).error_rate

    @property
    def size_bytes(self) -> int:
        """The bytes that the filter's bits take on the server."""
        return self._run(self._handle.estimates()).size_bytes

    def __contains__(self, key: Key) -> bool:
        """Returns False if the key is certainly absent, and True if it may have been added."""
        return not self._run(self._handle.one(key, Operation.TEST))

    def add(self, key: Key) -> bool:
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
        return self._run(self._handle.one(key, Operation.ADD))

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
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
        return self._run(self._handle.many(keys, Operation.TEST, skip_nulls))

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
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
        return self._run(self._handle.many(keys, Operation.ADD, skip_nulls))

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            FilterFullError: The filter is full and cannot grow.
            MemoryError: The server has no memory for the filter to grow.
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        self.add_many(keys, skip_nulls=skip_nulls)

    def clear(self) -> None:
        """Forgets every key, for all clients. The filter's parts are emptied one after another.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        self._run(self._handle.clear())


class RedisBloomFilter(GateCalls, FixedProperties, _Filter[FixedBits]):
    """A `BloomFilter` in Redis that many clients share. It never forgets a key silently.

    If a part is evicted or flushed, every call that needs it raises CorruptFileError. If a reply is
    lost, the call raises the client's own error and is not repeated.

    Args:
        client: A client of redis-py or valkey-py, for one server or a cluster.
        name: The Redis key that describes the filter. Its bits are in keys that begin with
            `name:part:`.
        capacity: The number of distinct keys up to which `error_rate` holds. Without it, the filter
            must exist already.
        error_rate: The highest chance of a false positive. The default is that of the existing
            filter, or 0.01 for a new one.
        secret: 16 bytes or more that key the hash. Every client needs the same, and the server
            never gets them.

    Raises:
        IncompatibleError: The name holds something else, or a filter with other parameters or
            another secret.
        CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        MemoryError: The server has no room for a new filter.
        ValueError: There is no such filter, and no `capacity` was given.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        secret: bytes | None = None,
    ) -> None:
        create = capacity is not None
        self._open(client, name, secret, create=create, capacity=capacity, error_rate=error_rate)

    @property
    def size_bytes(self) -> int:
        """The bytes that the filter's bits take on the server."""
        return self._handle.stored.geometry.size_bytes

    def download(self) -> BloomFilter:
        """Copies the filter from the server into memory.

        Returns:
            A `BloomFilter` with every key that was added before this call.

        Raises:
            CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        """
        return self._run(self._handle.stored.download(self._handle.secret))

    def upload(self, local: BloomFilter) -> None:
        """Adds all keys of a local filter to the one on the server. Others may add meanwhile.

        Args:
            local: A `BloomFilter` with the same capacity, error rate and secret.

        Raises:
            IncompatibleError: The two filters differ in one of those.
            FilterFullError: The keys do not fit. No bit has been set.
        """
        self._run(self._handle.stored.upload(local, self._handle.secret))


class RedisScalableBloomFilter(GateCalls, GrowingProperties, _Filter[ScalableLayers]):
    """A Bloom filter in Redis that grows, and keeps its error rate at any size.

    It has the guarantees of `RedisBloomFilter`. An add raises MemoryError if the server has no room
    for the filter to grow.

    Args:
        client: A client of redis-py or valkey-py, for one server or a cluster.
        name: The Redis key that describes the filter. Its bits are in keys that begin with
            `name:part:`.
        error_rate: The highest chance of a false positive. The default is that of the existing
            filter, or 0.01 for a new one.
        initial_capacity: The number of keys that fit before a new filter first grows.
        secret: 16 bytes or more that key the hash. Every client needs the same, and the server
            never gets them.
        create: If False, the filter must exist already.

    Raises:
        IncompatibleError: The name holds something else, or a filter with other parameters or
            another secret.
        CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        MemoryError: The server has no room for a new filter.
        ValueError: There is no such filter, and `create` is False.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        error_rate: float | None = None,
        *,
        initial_capacity: int | None = None,
        secret: bytes | None = None,
        create: bool = True,
    ) -> None:
        given = {"error_rate": error_rate, "initial_capacity": initial_capacity}
        self._open(client, name, secret, create=create, **given)


class RedisWindowFilter(WindowProperties, _Filter[WindowLayers]):
    """A filter in Redis that forgets each key some time after its last `add`.

    It remembers a key for at least `window` seconds, and forgets it by 1.25 times that.

    Args:
        client: A client of redis-py or valkey-py, for one server or a cluster.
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

    Raises:
        IncompatibleError: The name holds something else, or a filter with other parameters or
            another secret.
        CorruptFileError: A part of the filter was evicted, flushed or overwritten.
        MemoryError: The server has no room for a new filter.
        ValueError: There is no such filter, and `capacity` or `window` was not given.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        window: float | None = None,
        clock: Callable[[], float] | None = None,
        secret: bytes | None = None,
    ) -> None:
        create = capacity is not None and window is not None
        given = {"capacity": capacity, "error_rate": error_rate, "window": window}
        self._open(client, name, secret, create=create, clock=clock, **given)
