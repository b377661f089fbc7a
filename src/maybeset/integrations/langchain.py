"""A LangChain store that answers certain misses itself."""

import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager

try:
    from langchain_core.stores import ByteStore
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error}; install it with pip install "maybeset[langchain]"'
    ) from None

from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate import Gate, GateStats, KeyFilter


class GatedStore(ByteStore):
    """Answers as `store` does, without asking it for most keys that it lacks.

    It reads the store's keys once, and learns later ones from its own `mset`. If others write to
    the store, call `rebuild` afterwards, or give all writers one `filter`, which is trusted to
    hold the store's keys already.
    """

    def __init__(self, store: ByteStore, *, filter: KeyFilter | None = None) -> None:
        self.store = store
        self._shared_filter = filter
        self._changing, self._rebuilding = threading.Lock(), threading.Lock()
        self._writes: dict[object, list[str]] = {}
        # `_next` is the gate that a rebuild is filling, and otherwise the one in use.
        self._gate = self._next = self._new_gate()
        if filter is None:
            self.rebuild()

    def _new_gate(self) -> Gate:
        keys = ScalableBloomFilter() if self._shared_filter is None else self._shared_filter
        mget = self.store.mget
        return Gate(lambda key: mget([key])[0], filter=keys, lookup_many=mget)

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
            gate.update(self.store.yield_keys())
            with self._changing:
                self._gate = gate

    @contextmanager
    def _writing(self, pairs: list[tuple[str, bytes]]) -> Iterator[None]:
        write, keys = object(), [key for key, _ in pairs]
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
        return self._gate.get_many(list(keys))

    async def amget(self, keys: Sequence[str]) -> list[bytes | None]:
        gate = self._gate
        places, asked = gate._doubtful(list(keys))
        return gate._placed(await self.store.amget(asked) if asked else [], places, len(keys), None)

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        with self._writing(pairs := list(key_value_pairs)):
            self.store.mset(pairs)

    async def amset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        with self._writing(pairs := list(key_value_pairs)):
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
