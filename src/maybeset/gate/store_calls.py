"""Asks a gate's store, through the `lookup` and `lookup_many` functions that the user gave."""

from collections.abc import Callable, Mapping
from typing import Any

from maybeset.gate.event_loop import await_if_needed, refuse_awaitable
from maybeset.gate.rows import CanonicalKeys

_ASK_AGAIN = object()


class StoreCalls:
    """Gives the store's value for each key, or None for a key that it lacks."""

    def __init__(
        self,
        lookup: Callable[[Any], Any],
        lookup_many: Callable[[list[Any]], Any] | None,
        canonical: CanonicalKeys,
    ) -> None:
        self._lookup, self._lookup_many, self._canonical = lookup, lookup_many, canonical

    def get(self, key: Any, async_method: str = "aget") -> Any:
        try:
            return refuse_awaitable(self._lookup(key), "the look-up", async_method)
        except KeyError:
            return None

    async def aget(self, key: Any) -> Any:
        try:
            return await await_if_needed(self._lookup(key))
        except KeyError:
            return None

    def get_many(self, keys: list[Any]) -> list[Any]:
        if not (keys and self._lookup_many):
            return [self.get(key, "aget_many") for key in keys]
        found = refuse_awaitable(self._lookup_many(keys), "the look-up", "aget_many")
        return [
            self.get(key, "aget_many") if value is _ASK_AGAIN else value
            for key, value in zip(keys, self._in_order(keys, found), strict=True)
        ]

    async def aget_many(self, keys: list[Any]) -> list[Any]:
        if not (keys and self._lookup_many):
            return [await self.aget(key) for key in keys]
        found = await await_if_needed(self._lookup_many(keys))
        return [
            await self.aget(key) if value is _ASK_AGAIN else value
            for key, value in zip(keys, self._in_order(keys, found), strict=True)
        ]

    def _in_order(self, keys: list[Any], found: Any) -> list[Any]:
        """Returns a value, None or _ASK_AGAIN for each key, from the result of `lookup_many`."""
        if isinstance(found, Mapping):
            return self._from_mapping(keys, found)
        if len(values := list(found)) != len(keys):
            raise ValueError(
                f"lookup_many gave {len(values)} values for {len(keys)} keys; "
                "return None for each absent key, or a dict of those found"
            )
        return values

    def _from_mapping(self, keys: list[Any], found: Mapping[Any, Any]) -> list[Any]:
        """A query returns keys as the store spells them, such as 42 where "042" was asked for.

        A key that the mapping may hold under another spelling is left for `lookup` to decide.
        """
        if self._canonical.function:
            canonical = self._canonical.of_asked
            forms = set(map(canonical, found))
            return [found.get(key, _ASK_AGAIN if canonical(key) in forms else None) for key in keys]
        has_other_spellings = len(found) > len({key for key in keys if key in found})
        return [found.get(key, _ASK_AGAIN if has_other_spellings else None) for key in keys]
