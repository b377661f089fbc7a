"""A small filter for each user, for clients whose calls wait for the server."""

from maybeset.core.keys import Key, Keys, Mask
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.owner_filters import MapSettings, OwnerHandle
from maybeset.integrations.redis.transport import Client, Transport


class MapProperties:
    """What a RedisFilterMap can tell without asking the server, with and without asyncio."""

    _settings: MapSettings
    # Without these, Python would answer `in` and `for` by trying self[0], self[1], ... for ever.
    __iter__ = __contains__ = None

    @property
    def name(self) -> str:
        """What the Redis keys of the owners begin with."""
        return self._settings.name

    @property
    def error_rate(self) -> float:
        """The highest chance that an owner's filter reports a key which was never added."""
        return self._settings.error_rate

    @property
    def ttl(self) -> float | None:
        """The seconds after an owner's last add at which its filter expires; None for never."""
        return self._settings.ttl

    def __repr__(self) -> str:
        return f"RedisFilterMap({self.name!r}, error_rate={self.error_rate}, ttl={self.ttl})"


class OwnerFilter:
    """One owner's filter, as `RedisFilterMap[owner]` gives it.

    Each call is one round trip for each 1,000 keys, and raises IncompatibleError if the owner's
    Redis key holds other data, or a filter with another error rate or secret.
    """

    def __init__(self, server: Transport, handle: OwnerHandle) -> None:
        self._run, self._handle = server.run, handle

    @property
    def name(self) -> str:
        """The filter's Redis key."""
        return self._handle.key

    def __contains__(self, key: Key) -> bool:
        """False means that the key is certainly absent; True, that it may have been added."""
        return not self._run(self._handle.one(key, Operation.TEST))

    def add(self, key: Key) -> bool:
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
        return self._run(self._handle.one(key, Operation.ADD))

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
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
            MemoryError: The server is full.
            FilterFullError: The filter cannot grow further.
        """
        return self._run(self._handle.many(keys, Operation.ADD, skip_nulls))

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            MemoryError: The server is full.
            FilterFullError: The filter cannot grow further.
        """
        self.add_many(keys, skip_nulls=skip_nulls)

    def clear(self) -> None:
        """Removes the filter from the server, if there is one.

        Raises:
            IncompatibleError: The owner's Redis key holds other data.
        """
        self._run(self._handle.delete())

    def __repr__(self) -> str:
        return f"OwnerFilter({self.name!r})"


class RedisFilterMap(MapProperties):
    """A growing Bloom filter for each owner, such as a user, each in one Redis key.

    An owner's filter comes into being with its first add, and holds every key until it expires or
    is deleted. Making the map, or taking an owner from it, does not ask the server.

        seen = RedisFilterMap(redis.Redis(), "seen", ttl=30 * 86400)
        if seen["user-1"].add("reel-7"):
            print("certainly new to this user")
        del seen["user-1"]

    Args:
        client: A client of redis-py or valkey-py, for one server or a cluster.
        name: An owner's Redis key is `name:owner`.
        error_rate: The highest chance that a filter reports a key which was never added to it.
        ttl: Seconds after an owner's last add at which Redis removes the whole filter. With None,
            adds leave the key's expiry as it is.
        secret: At least 16 bytes that key the hash, so that nobody can craft false positives.
            Every client needs the same, and the server never gets it.

    Raises:
        TypeError: `client` is a pipeline or an asyncio client.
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
        self._server, self._settings = Transport(client), MapSettings(name, error_rate, ttl, secret)

    def __getitem__(self, owner: Key) -> OwnerFilter:
        """The filter of an owner, which may be anything that is a key. 42 and "42" are the same."""
        return OwnerFilter(self._server, OwnerHandle(self._settings, owner))

    def __delitem__(self, owner: Key) -> None:
        """Removes the owner's filter from the server, if there is one."""
        self[owner].clear()
