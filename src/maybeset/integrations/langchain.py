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


def _speller(store: ByteStore) -> Callable[[str], str]:
    """Gives one spelling for all the keys that may name one value in the store.

    A store of files takes "./a//b" and lists it as "a/b". Any store may have one inside it, and
    where two spellings are different keys after all, the gate only asks once in vain.
    """
    root = getattr(store, "root_path", None)
    if not isinstance(root, os.PathLike):
        return lambda key: posixpath.normpath(key) if "/" in key else key

    @lru_cache(maxsize=1024)
    def real_folder(folder: str) -> str:
        return os.path.relpath(os.path.realpath(os.path.join(root, folder)), os.path.realpath(root))

    def spell(key: str) -> str:
        folder, name = posixpath.split(key.rstrip("/"))
        # A file system may ignore case.
        return posixpath.normpath(f"{real_folder(folder)}/{name}").lower()

    return spell


class _Asked(str):
    """A key as the filter knows it, with the caller's own spelling and the way to fetch that."""

    key: str
    fetch: Callable[[list[str]], Any]


def _asked(spelling: str, key: str, fetch: Callable[[list[str]], Any]) -> _Asked:
    asked = _Asked(spelling)
    asked.key, asked.fetch = key, fetch
    return asked


def _fetch(asked: list[Any]) -> Any:
    return asked[0].fetch([each.key for each in asked])


class GatedStore(ByteStore):
    """Answers as `store` does, without asking it for most keys that it lacks.

    It reads the store's keys once, and learns later ones from its own `mset`. If others write to
    the store, call `rebuild` afterwards, or give all writers one `filter`. One in a file or in
    Redis is filled from the store; any other is trusted to hold the store's keys already.
    """

    def __init__(self, store: ByteStore, *, filter: KeyFilter | None = None) -> None:
        self.store = store
        self._shared_filter, self._spell = filter, _speller(store)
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
        return map(self._spell, self.store.yield_keys())

    @property
    def stats(self) -> GateStats:
        """Since the last rebuild."""
        return self._gate.stats

    def rebuild(self) -> None:
        """Reads the store's keys again. Other threads may read and write meanwhile.

        Its own filter also forgets the deleted keys; a shared one only gains keys.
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
        """Keeps a write in this store's own filter, though a rebuild replaces that meanwhile."""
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
        asked = [_asked(self._spell(key), key, self.store.mget) for key in keys]
        values: list[bytes | None] = self._gate.get_many(asked)
        again = self._as_spelled(asked, values)
        for place, value in zip(again, self._gate.get_many(list(again.values())), strict=True):
            values[place] = value
        return values

    async def amget(self, keys: Sequence[str]) -> list[bytes | None]:
        asked = [_asked(self._spell(key), key, self.store.amget) for key in keys]
        values: list[bytes | None] = await self._gate.aget_many(asked)
        again = self._as_spelled(asked, values)
        found = await self._gate.aget_many(list(again.values()))
        for place, value in zip(again, found, strict=True):
            values[place] = value
        return values

    def _as_spelled(self, asked: list[_Asked], values: list[bytes | None]) -> dict[int, _Asked]:
        """The misses that others may have put in a shared filter in the caller's spelling."""
        return {
            place: _asked(each.key, each.key, each.fetch)
            for place, each in enumerate(asked)
            if self._shared_filter is not None and values[place] is None and each != each.key
        }

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        pairs = list(key_value_pairs)
        keys = [self._spell(key) for key, _ in pairs]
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
        pairs = list(key_value_pairs)
        keys = [self._spell(key) for key, _ in pairs]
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
        self.store.mdelete(keys)

    async def amdelete(self, keys: Sequence[str]) -> None:
        await self.store.amdelete(keys)

    def yield_keys(self, *, prefix: str | None = None) -> Iterator[str]:
        return self.store.yield_keys(prefix=prefix)

    async def ayield_keys(self, *, prefix: str | None = None) -> AsyncIterator[str]:
        async for key in self.store.ayield_keys(prefix=prefix):
            yield key
