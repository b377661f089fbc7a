"""The methods with which a gate trusts a "no" only while a filter holds all of its store's keys.

`Gate` does all this by itself; the methods are public for those who build a gate of their own. Ask
`rules_out`, and the store whenever that says False. While `needs_fill` is true, try `begin_fill`
now and then. Given a token, add the store's keys with `update`, call `renew_fill` well within each
lease, and end with `finish_fill`, or after an error with `abandon_fill`.

An add raises CorruptFileError once the filter is lost or has been created again. Call `begin_fill`
then, which moves this client to the new filter, and add again.
"""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from maybeset.integrations.redis.fill import LEASE_SECONDS, FillHandle
from maybeset.integrations.redis.filter_parts import PartUse
from maybeset.integrations.redis.steps import Steps, T
from maybeset.keys import Key, Keys, Mask, key_list


class _FillState:
    _handle_type: Any = FillHandle

    @property
    def _fills(self) -> FillHandle[Any]:
        return self._handle  # type: ignore[attr-defined, no-any-return]

    @property
    def needs_fill(self) -> bool:
        """Whether the filter was lost or incomplete when last heard of. It asks no server.

        It is true at first, and stays so until `begin_fill` or `finish_fill` finds it complete.
        """
        return self._fills.needs_fill


class GateCalls(_FillState):
    """Gives those methods to a blocking filter."""

    if TYPE_CHECKING:

        def _run(self, steps: Steps[T]) -> T: ...

    def rules_out(self, key: Key) -> bool:
        """Returns True only if the filter is complete and lacks the key, in one round trip.

        It is False while the filter is unfilled, lost or full, after its server restarted or failed
        over, and for a user who may not run INFO. If the server is away, the client raises.
        """
        return self._run(self._fills.one(key, PartUse.RULE_OUT))

    def rules_out_many(self, keys: Keys) -> Mask:
        """Returns `rules_out` for each key."""
        return self._run(self._fills.many(keys, PartUse.RULE_OUT))

    async def arules_out(self, key: Key) -> bool:
        """Runs `rules_out` on another thread, so that the event loop goes on."""
        from asyncio import to_thread

        return await to_thread(self.rules_out, key)

    async def arules_out_many(self, keys: Keys) -> Mask:
        """Runs `rules_out_many` on another thread."""
        from asyncio import to_thread

        return await to_thread(self.rules_out_many, key_list(keys))

    def begin_fill(self, lease_seconds: float = LEASE_SECONDS) -> str | None:
        """Begins a fill. Read the store only after this call.

        A filter that is missing or damaged is created again, empty.

        Args:
            lease_seconds: How long others wait for this client, so that one which dies is replaced.

        Returns:
            A token if this client is to fill the filter; None if it is complete or being filled.

        Raises:
            MaybesetError: The Redis user may not run INFO, so no fill could be trusted.
        """
        return self._run(self._fills.begin_fill(lease_seconds))

    def renew_fill(self, token: str, lease_seconds: float = LEASE_SECONDS) -> bool:
        """Extends the lease. False means that it has lapsed, and another client may take over."""
        return self._run(self._fills.renew(token, lease_seconds))

    def finish_fill(self, token: str) -> bool:
        """Marks the filter complete, and ends the lease.

        False means that it was lost, cleared or taken over since `begin_fill`, and needs a refill.
        """
        return self._run(self._fills.finish_fill(token))

    def abandon_fill(self, token: str) -> None:
        """Ends the lease and leaves the filter incomplete, so that another fill can begin."""
        self._run(self._fills.release(token))


class AsyncGateCalls(_FillState):
    """Gives those methods to an asyncio filter."""

    if TYPE_CHECKING:

        def _run(self, steps: Steps[T]) -> Awaitable[T]: ...

    async def arules_out(self, key: Key) -> bool:
        """Returns True only if the filter is complete and lacks the key."""
        return await self._run(self._fills.one(key, PartUse.RULE_OUT))

    async def arules_out_many(self, keys: Keys) -> Mask:
        """Returns `arules_out` for each key."""
        return await self._run(self._fills.many(keys, PartUse.RULE_OUT))

    async def begin_fill(self, lease_seconds: float = LEASE_SECONDS) -> str | None:
        """Returns a token if this client is to fill the filter, as the blocking method does."""
        return await self._run(self._fills.begin_fill(lease_seconds))

    async def renew_fill(self, token: str, lease_seconds: float = LEASE_SECONDS) -> bool:
        """Extends the lease. False means that it has lapsed."""
        return await self._run(self._fills.renew(token, lease_seconds))

    async def finish_fill(self, token: str) -> bool:
        """Marks the filter complete. False means that it was lost or taken over meanwhile."""
        return await self._run(self._fills.finish_fill(token))

    async def abandon_fill(self, token: str) -> None:
        """Ends the lease and leaves the filter incomplete."""
        await self._run(self._fills.release(token))
