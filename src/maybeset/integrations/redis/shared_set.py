"""An exact set that many machines share, for clients whose calls wait for the server."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, overload

from maybeset.core.keys import Key, Keys, Mask
from maybeset.integrations.redis import description
from maybeset.integrations.redis.claims import BatchClaim
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.set_parts import SetHandle, SetParts
from maybeset.integrations.redis.transport import Client, Transport

Item = TypeVar("Item")


class SetProperties:
    """What a RedisSeenSet can tell without asking the server, with and without asyncio."""

    _handle: SetHandle

    @property
    def name(self) -> str:
        """The Redis key that describes the set."""
        return self._handle.name

    @property
    def ttl(self) -> float | None:
        """The seconds for which a key is remembered after its last add; None for ever."""
        return self._handle.stored.ttl

    def __repr__(self) -> str:
        return f"RedisSeenSet({self.name!r}, ttl={self.ttl})"


class RedisSeenSet(SetProperties):
    """An exact set of keys in Redis, which many clients share. It grows as needed.

    It stores 96 bits of each key's hash, so a billion keys hold a collision with a chance of 6e-12.
    Of racing adds of one key, exactly one gets True. Any number of threads may use one object.

        seen = RedisSeenSet(redis.Redis(), "events")
        with seen.unseen(batch, key=lambda event: event["id"]) as new_events:
            store(new_events)

    Args:
        client: A client of redis-py or valkey-py, for one server or a cluster.
        name: The set's Redis key. Its contents are in keys that begin with `name:part:`.
        ttl: Seconds after its last add at which a key is forgotten. None opens an existing set
            with the ttl that it has, and creates one that never forgets.
        create: If False, the set must exist already.

    Raises:
        IncompatibleError: The name holds something else, or a set with another ttl.
        CorruptFileError: A part of the set was evicted, flushed or overwritten. Every call that
            needs the part raises this too, so a lost key is never reported as new.
        ValueError: There is no such set, and `create` is False.
    """

    def __init__(
        self, client: Client, name: str, *, ttl: float | None = None, create: bool = True
    ) -> None:
        server = Transport(client)
        self._run, self._handle = server.run, SetHandle(name, server.clustered)
        self._run(self._handle.join(create=create, ttl=ttl))

    @classmethod
    def delete(cls, client: Client, name: str) -> None:
        """Removes the set from the server, even if parts of it are lost. Stop its clients first.

        Args:
            client: A client of the server or cluster that holds the set.
            name: The set's name.

        Raises:
            IncompatibleError: The name holds other data.
        """
        Transport(client).run(description.delete(SetParts, name))

    def __len__(self) -> int:
        """The number of keys. With a ttl, this reads the whole set and frees the expired keys."""
        return self._run(self._handle.estimates()).keys

    def __contains__(self, key: Key) -> bool:
        """Whether the key is in the set. A key that is only claimed is not."""
        return not self._run(self._handle.one(key, Operation.TEST))

    def add(self, key: Key) -> bool:
        """Adds a key, or renews its ttl. It does not wait for a claim on the key.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key is new. Of racing adds of one key, exactly one gets True.

        Raises:
            MemoryError: The server is full.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return self._run(self._handle.one(key, Operation.ADD))

    def discard(self, key: Key) -> bool:
        """Forgets a key. An absent key is no error.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True if the key was in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return not self._run(self._handle.one(key, Operation.DISCARD))

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Tests each key of a batch. A key that is only claimed is not in the set.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it is in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return self._run(self._handle.many(keys, Operation.TEST, skip_nulls))

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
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
        return self._run(self._handle.many(keys, Operation.ADD, skip_nulls))

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are added.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            MemoryError: The server is full.
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        self.add_many(keys, skip_nulls=skip_nulls)

    def discard_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `discard` on each key of a batch in order.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it was in the set.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        return self._run(self._handle.many(keys, Operation.DISCARD, skip_nulls))

    def clear(self) -> None:
        """Forgets every key and claim, for all clients. The parts are emptied one after another.

        Raises:
            CorruptFileError: A part of the set was evicted, flushed or overwritten.
        """
        self._run(self._handle.clear())

    @overload
    def unseen(
        self, items: Keys, key: None = None, lease: float = 60, *, skip_nulls: bool = False
    ) -> AbstractContextManager[list[Any]]: ...
    @overload
    def unseen(
        self,
        items: Iterable[Item],
        key: "Callable[[Item], Key | None]",
        lease: float = 60,
        *,
        skip_nulls: bool = False,
    ) -> AbstractContextManager[list[Item]]: ...
    @contextmanager
    def unseen(
        self,
        items: Any,
        key: Callable[[Any], Any] | None = None,
        lease: float = 60,
        *,
        skip_nulls: bool = False,
    ) -> Iterator[list[Any]]:
        """Claims the new items for a `with` block, so that no other block gets them meanwhile.

        Their keys are added if the block succeeds, and released if it fails or the process dies.
        An item that another client has claimed is waited for. So once the block has succeeded,
        every item of the batch has been done by some client, and the batch can be acknowledged.

        Args:
            items: A batch of keys, or of anything if `key` is given.
            key: A function that gives an item's key.
            lease: Seconds for which the claims outlive a process that dies. A thread renews them
                while the block runs, so the block itself may take any time.
            skip_nulls: Leaves out items whose key is missing, which are otherwise an error.

        Returns:
            A context manager that gives a list of the new items, in order, and the first for a key.

        Raises:
            RuntimeError: The call is inside another `unseen` block of the same set.
        """
        claim = BatchClaim(self._handle.stored, items, key, lease, skip_nulls)
        with claim.outermost(), self._renewing(claim):
            try:
                while not self._run(claim.attempt()):
                    time.sleep(claim.next_pause())
                yield claim.new_items()
                self._run(claim.mark())
            finally:
                self._run(claim.abandon())

    @contextmanager
    def _renewing(self, claim: BatchClaim) -> Iterator[None]:
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(claim.renewal_seconds):
                self._run(claim.renew())

        thread = threading.Thread(target=renew, name="maybeset lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
