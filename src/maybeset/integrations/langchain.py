"""A LangChain store that answers certain misses itself."""

import os
import posixpath
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

try:
    from langchain_core.stores import ByteStore
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error}; install it with pip install "maybeset[langchain]"'
    ) from None

from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate import Gate, GateStats, KeyFilter, is_shared


def _normalizer(store: ByteStore) -> Callable[[str], str]:
    """Returns a function that maps all keys which may name one value in the store to one form.

    A store of files takes "./a//b" and lists it as "a/b", and any store may wrap such a one. If two
    keys with one form are different after all, the cost is only a needless look-up.
    """
    root = getattr(store, "root_path", None)
    if not isinstance(root, os.PathLike):
        return lambda key: posixpath.normpath(key) if "/" in key else key

    @lru_cache(maxsize=1024)
    def real_folder(folder: str) -> str:
        return os.path.relpath(os.path.realpath(os.path.join(root, folder)), os.path.realpath(root))

    def normalize(key: str) -> str:
        folder, name = posixpath.split(key.rstrip("/"))
        # A file system may ignore case.
        return posixpath.normpath(f"{real_folder(folder)}/{name}").lower()

    return normalize


class _NormalizedKey(str):
    """A normalized key, which carries the caller's own key and the function that fetches it."""

    key: str
    fetch: Callable[[list[str]], Any]


def _normalized_key(spelling: str, key: str, fetch: Callable[[list[str]], Any]) -> _NormalizedKey:
    asked = _NormalizedKey(spelling)
    asked.key, asked.fetch = key, fetch
    return asked


def _fetch(asked: list[Any]) -> Any:
    return asked[0].fetch([each.key for each in asked])


class GatedStore(ByteStore):
    """A LangChain byte store that answers as `store` does, without asking it for most absent keys.

    It reads the store's keys once, and learns later ones from its own `mset`. If others write to
    the store, call `rebuild` afterwards, or give all writers one `filter`.

    Args:
        store: The store to wrap. It must implement `yield_keys`.
        filter: A filter to use instead of a private one. One in a file or in Redis is filled from
            the store; any other is trusted to hold the store's keys already.

    Raises:
        TypeError: `filter` is of a kind that forgets keys.

    Example:
        >>> from langchain_core.stores import InMemoryByteStore
        >>> from maybeset.integrations.langchain import GatedStore
        >>> store = GatedStore(InMemoryByteStore())
        >>> store.mset([("cat", b"meow")])
        >>> store.mget(["cat", "eel"]), store.stats.skipped
        ([b'meow', None], 1)
    """

    def __init__(self, store: ByteStore, *, filter: KeyFilter | None = None) -> None:
        self.store = store
        self._shared_filter, self._normalize = filter, _normalizer(store)
        self._is_refilled = is_shared(filter)
        self._changing, self._rebuilding = threading.Lock(), threading.Lock()
        self._writes: dict[object, list[str]] = {}
        # `_next` is the gate that a rebuild is filling, and otherwise the one in use.
        self._gate = self._next = self._new_gate()
        if filter is None:
            self.rebuild()

    def _new_gate(self) -> Gate:
        filter = ScalableBloomFilter() if self._shared_filter is None else self._shared_filter
        keys = self._stored_keys if self._is_refilled else None
        return Gate(lambda key: _fetch([key])[0], keys, filter=filter, lookup_many=_fetch)

    def _stored_keys(self) -> Iterator[str]:
        return map(self._normalize, self.store.yield_keys())

    @property
    def stats(self) -> GateStats:
        """The counts of skipped and answered look-ups since the last rebuild."""
        return self._gate.stats

    def rebuild(self) -> None:
        """Reads the store's keys again. Other threads may read and write meanwhile.

        A private filter also forgets the deleted keys; a shared one only gains keys.

        Raises:
            Exception: Any error of the store's `yield_keys` is passed on.
        """
        with self._rebuilding:
            gate = self._new_gate()
            with self._changing:
                self._next = gate
                # These writes may reach the store after the scan has passed their place.
                for keys in self._writes.values():
                    gate.update(keys)
            gate.update(self._stored_keys())
            with self._changing:
                self._gate = gate

    @contextmanager
    def _writing(self, keys: list[str]) -> Iterator[None]:
        """Registers a write in progress, so that a concurrent rebuild puts its keys in the new
        filter.
        """
        write = object()
        with self._changing:
            for gate in {self._gate, self._next}:
                gate.update(keys)
            self._writes[write] = keys
        try:
            yield
        finally:
            with self._changing:
                del self._writes[write]

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        """Gets values, and asks the store only for the keys that the filter cannot rule out.

        Args:
            keys: The keys to look up.

        Returns:
            The value for each key in order, or None where the store lacks it.

        Raises:
            Exception: Any error of the store is passed on.
        """
        asked = [_normalized_key(self._normalize(key), key, self.store.mget) for key in keys]
        values: list[bytes | None] = self._gate.get_many(asked)
        again = self._unnormalized_misses(asked, values)
        for place, value in zip(again, self._gate.get_many(list(again.values())), strict=True):
            values[place] = value
        return values

    async def amget(self, keys: Sequence[str]) -> list[bytes | None]:
        """Acts as `mget`, through the store's `amget`.

        Args:
            keys: The keys to look up.

        Returns:
            The value for each key in order, or None where the store lacks it.

        Raises:
            Exception: Any error of the store is passed on.
        """
        asked = [_normalized_key(self._normalize(key), key, self.store.amget) for key in keys]
        values: list[bytes | None] = await self._gate.aget_many(asked)
        again = self._unnormalized_misses(asked, values)
        found = await self._gate.aget_many(list(again.values()))
        for place, value in zip(again, found, strict=True):
            values[place] = value
        return values

    def _unnormalized_misses(
        self, asked: list[_NormalizedKey], values: list[bytes | None]
    ) -> dict[int, _NormalizedKey]:
        """Returns the misses to try again with the caller's own key, by their positions.

        Other writers may have added keys to a shared filter without normalizing them.
        """
        return {
            place: _normalized_key(each.key, each.key, each.fetch)
            for place, each in enumerate(asked)
            if self._shared_filter is not None and values[place] is None and each != each.key
        }

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        """Adds the keys to the filter, and then writes the values to the store.

        Args:
            key_value_pairs: Pairs of a key and its value.

        Raises:
            Exception: Any error of the store is passed on. After one of the filter, nothing is
                written.
        """
        pairs = list(key_value_pairs)
        keys = [self._normalize(key) for key, _ in pairs]
        if self._shared_filter is None:
            with self._writing(keys):
                self.store.mset(pairs)
            return
        if self._is_refilled:
            with self._gate._adding(keys):
                self.store.mset(pairs)
        else:
            self._gate.update(keys)
            self.store.mset(pairs)

    async def amset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        """Acts as `mset`, through the store's `amset`.

        Args:
            key_value_pairs: Pairs of a key and its value.

        Raises:
            Exception: Any error of the store is passed on. After one of the filter, nothing is
                written.
        """
        pairs = list(key_value_pairs)
        keys = [self._normalize(key) for key, _ in pairs]
        if self._shared_filter is None:
            with self._writing(keys):
                await self.store.amset(pairs)
            return
        if self._is_refilled:
            async with self._gate._aadding(keys):
                await self.store.amset(pairs)
        else:
            self._gate.update(keys)
            await self.store.amset(pairs)

    def mdelete(self, keys: Sequence[str]) -> None:
        """Deletes keys from the store. They stay in the filter, so the store is still asked for
        them.

        Args:
            keys: The keys to delete.

        Raises:
            Exception: Any error of the store is passed on.
        """
        self.store.mdelete(keys)

    async def amdelete(self, keys: Sequence[str]) -> None:
        """Acts as `mdelete`, through the store's `amdelete`.

        Args:
            keys: The keys to delete.

        Raises:
            Exception: Any error of the store is passed on.
        """
        await self.store.amdelete(keys)

    def yield_keys(self, *, prefix: str | None = None) -> Iterator[str]:
        """Lists the store's keys. The filter plays no part.

        Args:
            prefix: If given, only the keys that begin with it are listed.

        Returns:
            An iterator over the keys.

        Raises:
            Exception: Any error of the store is passed on.
        """
        return self.store.yield_keys(prefix=prefix)

    async def ayield_keys(self, *, prefix: str | None = None) -> AsyncIterator[str]:
        """Acts as `yield_keys`, through the store's `ayield_keys`.

        Args:
            prefix: If given, only the keys that begin with it are listed.

        Yields:
            Each key.

        Raises:
            Exception: Any error of the store is passed on.
        """
        async for key in self.store.ayield_keys(prefix=prefix):
            yield key
