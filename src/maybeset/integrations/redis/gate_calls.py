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

from maybeset.core.keys import Key, Keys, Mask, key_list
from maybeset.integrations.redis.fill import LEASE_SECONDS, FillHandle
from maybeset.integrations.redis.filter_parts import Operation
from maybeset.integrations.redis.steps import Steps, T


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
    """The methods that a blocking filter offers to a gate."""

    if TYPE_CHECKING:

        def _run(self, steps: Steps[T]) -> T: ...

    def rules_out(self, key: Key) -> bool:
        """Asks, in one round trip, whether the store certainly lacks a key.

        The answer is False while the filter is unfilled, lost or full, after its server restarted
        or failed over, and for a user who may not run INFO.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True only if the filter is complete and lacks the key, so that the store need not be
            asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return self._run(self._fills.one(key, Operation.RULE_OUT))

    def rules_out_many(self, keys: Keys) -> Mask:
        """Calls `rules_out` on each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.

        Returns:
            A NumPy array with one bool for each key: True where the store need not be asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return self._run(self._fills.many(keys, Operation.RULE_OUT))

    async def arules_out(self, key: Key) -> bool:
        """Runs `rules_out` on another thread, so that the event loop goes on.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True only if the filter is complete and lacks the key, so that the store need not be
            asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        from asyncio import to_thread

        return await to_thread(self.rules_out, key)

    async def arules_out_many(self, keys: Keys) -> Mask:
        """Calls `arules_out` on each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.

        Returns:
            A NumPy array with one bool for each key: True where the store need not be asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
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
        """Extends the lease of a fill.

        Args:
            token: The result of `begin_fill`.
            lease_seconds: The length of the lease from now.

        Returns:
            False if the lease has lapsed, so that another client may take over.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return self._run(self._fills.renew(token, lease_seconds))

    def finish_fill(self, token: str) -> bool:
        """Marks the filter complete, and ends the lease.

        Args:
            token: The result of `begin_fill`.

        Returns:
            False if the filter was lost, cleared or taken over since `begin_fill`, and needs
            another fill.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return self._run(self._fills.finish_fill(token))

    def abandon_fill(self, token: str) -> None:
        """Ends the lease and leaves the filter incomplete, so that another fill can begin.

        Args:
            token: The result of `begin_fill`.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        self._run(self._fills.release(token))


class AsyncGateCalls(_FillState):
    """The methods that an asyncio filter offers to a gate."""

    if TYPE_CHECKING:

        def _run(self, steps: Steps[T]) -> Awaitable[T]: ...

    async def arules_out(self, key: Key) -> bool:
        """Asks, in one round trip, whether the store certainly lacks a key.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            True only if the filter is complete and lacks the key, so that the store need not be
            asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return await self._run(self._fills.one(key, Operation.RULE_OUT))

    async def arules_out_many(self, keys: Keys) -> Mask:
        """Calls `arules_out` on each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.

        Returns:
            A NumPy array with one bool for each key: True where the store need not be asked.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return await self._run(self._fills.many(keys, Operation.RULE_OUT))

    async def begin_fill(self, lease_seconds: float = LEASE_SECONDS) -> str | None:
        """Begins a fill. Read the store only after this call.

        A filter that is missing or damaged is created again, empty.

        Args:
            lease_seconds: How long others wait for this client, so that one which dies is replaced.

        Returns:
            A token if this client is to fill the filter; None if it is complete or being filled.

        Raises:
            MaybesetError: The Redis user may not run INFO, so no fill could be trusted.
        """
        return await self._run(self._fills.begin_fill(lease_seconds))

    async def renew_fill(self, token: str, lease_seconds: float = LEASE_SECONDS) -> bool:
        """Extends the lease of a fill.

        Args:
            token: The result of `begin_fill`.
            lease_seconds: The length of the lease from now.

        Returns:
            False if the lease has lapsed, so that another client may take over.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return await self._run(self._fills.renew(token, lease_seconds))

    async def finish_fill(self, token: str) -> bool:
        """Marks the filter complete, and ends the lease.

        Args:
            token: The result of `begin_fill`.

        Returns:
            False if the filter was lost, cleared or taken over since `begin_fill`, and needs
            another fill.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        return await self._run(self._fills.finish_fill(token))

    async def abandon_fill(self, token: str) -> None:
        """Ends the lease and leaves the filter incomplete, so that another fill can begin.

        Args:
            token: The result of `begin_fill`.

        Raises:
            redis.RedisError: The server cannot be reached, or refuses the command.
        """
        await self._run(self._fills.release(token))
