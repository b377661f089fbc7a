"""The filters for ordinary clients, whose calls wait for the server."""

from collections.abc import Callable
from typing import Any

from maybeset.filters.bloom import BloomFilter
from maybeset.integrations.redis import description
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import PartUse
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.gate_calls import GateCalls
from maybeset.integrations.redis.growth import Forgetting, Growing
from maybeset.integrations.redis.properties import (
    FixedProperties,
    GrowingProperties,
    Properties,
    WindowProperties,
)
from maybeset.integrations.redis.steps import Steps, T
from maybeset.integrations.redis.transport import Client, Transport
from maybeset.keys import Key, Keys, Mask


class _Filter(Properties[S]):
    def _open(self, client: Client, name: str, secret: bytes | None, **given: Any) -> None:
        self._server = Transport(client)
        self._handle = self._handle_type(self._kind, name, secret, self._server.clustered)
        self._run(self._handle.join(**given))

    def _run(self, steps: Steps[T]) -> T:
        return self._server.run(steps)

    @classmethod
    def delete(cls, client: Client, name: str) -> None:
        """Removes the filter from the server, or what is left of it."""
        Transport(client).run(description.delete(cls._kind, name))

    @property
    def estimated_count(self) -> int:
        """The distinct keys that it holds, short by the error rate at most."""
        return self._run(self._handle.estimates()).keys

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive now."""
        return self._run(self._handle.estimates()).error_rate

    @property
    def size_bytes(self) -> int:
        """The bits on the server."""
        return self._run(self._handle.estimates()).size_bytes

    def __contains__(self, key: Key) -> bool:
        return not self._run(self._handle.one(key, PartUse.TEST))

    def add(self, key: Key) -> bool:
        """True means that the key is certainly new; False, that it may have been seen."""
        return self._run(self._handle.one(key, PartUse.ADD))

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """`key in self` for each key."""
        return self._run(self._handle.many(keys, PartUse.TEST, skip_nulls))

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order. An error has `consumed` and `answers`."""
        return self._run(self._handle.many(keys, PartUse.ADD, skip_nulls))

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key."""
        self.add_many(keys, skip_nulls=skip_nulls)

    def clear(self) -> None:
        """Forgets every key, for all clients, one part after another."""
        self._run(self._handle.clear())


class RedisBloomFilter(GateCalls, FixedProperties, _Filter[FixedBits]):
    """A `BloomFilter` under `name` that many clients share. It never forgets a key silently.

    Of racing adds of one key, at most one gets True. An evicted or flushed part raises
    CorruptFileError, and a lost reply the client's own error. Without `capacity` it opens an
    existing filter; other parameters than the stored ones raise IncompatibleError.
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
        """The bits on the server, as `BloomFilter.size_bytes` counts them."""
        return self._handle.stored.geometry.size_bytes

    def download(self) -> BloomFilter:
        """A copy in memory, with every key that was added before this call."""
        return self._run(self._handle.stored.download(self._handle.secret))

    def upload(self, local: BloomFilter) -> None:
        """Adds the keys of a filter with the same parameters and secret. Others may add meanwhile.

        If they do not fit, it raises FilterFullError and sets no bit.
        """
        self._run(self._handle.stored.upload(local, self._handle.secret))


class RedisScalableBloomFilter(GateCalls, GrowingProperties, _Filter[Growing]):
    """A shared filter that grows, and reports an absent key at `error_rate` at most at any size.

    It keeps the promises of `RedisBloomFilter`. An add raises MemoryError if the server has no room
    for the filter to grow. With `create=False` it opens an existing filter, and never creates one.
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


class RedisWindowFilter(WindowProperties, _Filter[Forgetting]):
    """Remembers a key for `window` seconds after its last `add`, and forgets it by 1.25 times that.

    Any other key is reported at `error_rate` at most. `capacity` is the distinct keys of one
    window; a burst past it grows the filter for a while. Time is the server's, unless all clients
    give one `clock`. Without `capacity` and `window` it opens an existing filter.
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
