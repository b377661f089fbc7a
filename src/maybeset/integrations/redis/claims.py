"""The claims behind `RedisSeenSet.unseen`, as steps that both the blocking and asyncio class run.

A client claims all the new keys of its batch, or none. If another client holds one of them, it
releases what it got, waits for that key, and tries again. A client that waits therefore holds
nothing, so clients cannot deadlock.
"""

import logging
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from maybeset.core.keys import hash_many
from maybeset.core.nulls import items_and_keys
from maybeset.integrations.redis import bucket_scripts
from maybeset.integrations.redis.bucket_scripts import ABSENT, HELD, TOKEN_BYTES
from maybeset.integrations.redis.filter_parts import ROUND_KEYS, Hashes
from maybeset.integrations.redis.set_parts import SetParts, whole_milliseconds
from maybeset.integrations.redis.steps import Steps

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.1
# Two renewals in a row may fail before the lease lapses.
_RENEWALS_PER_LEASE = 4

_log = logging.getLogger("maybeset.redis")
# It has no state that a seed or a fork could make alike in two clients.
_jitter = random.SystemRandom()
# The `unseen` blocks that this thread or task is inside.
_enclosing: ContextVar[tuple["BatchClaim", ...]] = ContextVar("maybeset_claims", default=())
# On free-threaded Python a new thread inherits that variable, though it is not inside the block.
_THREADS_INHERIT_CONTEXT = getattr(sys.flags, "thread_inherit_context", False)


class BatchClaim:
    """One `unseen` block's claim on the new keys of its batch."""

    def __init__(
        self,
        stored: SetParts,
        items: Any,
        key: Callable[[Any], Any] | None,
        lease: float,
        skip_nulls: bool,
    ) -> None:
        self._stored, self._token = stored, os.urandom(TOKEN_BYTES)
        self._lease_ms = whole_milliseconds("lease", lease)
        self.renewal_seconds = lease / _RENEWALS_PER_LEASE
        self._items, keys = items_and_keys(items, key, skip_nulls)
        hashes = hash_many(keys, stored.hash_key)
        _, firsts = np.unique(hashes.view("V16"), return_index=True)
        # In this order a round touches few parts, and clients meet at their first common key.
        self._positions = firsts[np.argsort(hashes[firsts, 1])]
        self._hashes = hashes[self._positions]
        self._new = np.zeros(len(self._hashes), np.bool_)
        # For each round that may hold claims, by its first row, the parts where it may.
        self._claimed: dict[int, list[int]] = {}
        self._awaited: Hashes | None = None
        self._pause = _FIRST_PAUSE_SECONDS
        self._open, self._thread = False, 0

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Refuses a block inside another of the same set, which would wait while holding claims."""
        enclosing = tuple(claim for claim in _enclosing.get() if claim._open)
        self._thread = threading.get_ident()
        if _THREADS_INHERIT_CONTEXT:
            enclosing = tuple(claim for claim in enclosing if claim._thread == self._thread)
        if any(claim._stored.id == self._stored.id for claim in enclosing):
            raise RuntimeError(
                f"an `unseen` block of {self._stored.name!r} is already open here, and one inside "
                "it could wait forever; claim all the items in one block, or use a second set"
            )
        _enclosing.set((*enclosing, self))
        self._open = True
        try:
            yield
        finally:
            self._open = False
            _enclosing.set(tuple(claim for claim in _enclosing.get() if claim._open))

    def attempt(self) -> Steps[bool]:
        """Tries to claim the new keys. After False, wait for `next_pause` seconds and try again."""
        if self._awaited is not None:
            answers = yield from self._stored.answers(bucket_scripts.CLAIM, self._awaited, b"", 0)
            if HELD in answers:
                return False
        for first in range(0, len(self._hashes), ROUND_KEYS):
            hashes = self._hashes[first : first + ROUND_KEYS]
            # This is noted beforehand, so that the claims are released if the reply is lost.
            self._claimed[first] = list(self._stored.by_part(hashes))
            answers = yield from self._stored.answers(
                bucket_scripts.CLAIM, hashes, self._claim_id(first), self._lease_ms
            )
            if HELD in answers:
                self._awaited = hashes[answers == HELD]
                yield from self._release()
                return False
            self._new[first : first + ROUND_KEYS] = new = answers == ABSENT
            if not new.any():
                del self._claimed[first]
        return True

    def next_pause(self) -> float:
        """Seconds to wait. They are random, so that clients who blocked each other fall apart."""
        self._pause = min(1.5 * self._pause, _LONGEST_PAUSE_SECONDS)
        return _jitter.uniform(0, self._pause)

    def new_items(self) -> list[Any]:
        """The claimed items, in the order of the batch."""
        return [self._items[at] for at in np.sort(self._positions[self._new]).tolist()]

    def renew(self) -> Steps[None]:
        """Starts the lease anew. It may run beside the other steps, and only logs an error."""
        indexes = set().union(*self._claimed.copy().values())
        parts = [self._stored.parts[index] for index in indexes]
        try:
            if parts:
                yield [p.call(bucket_scripts.RENEW, self._token, self._lease_ms) for p in parts]
        except Exception as error:
            _log.warning("Could not renew the claims on %r: %s", self._stored.name, error)

    def mark(self) -> Steps[None]:
        """Adds the claimed keys to the set, and ends their claims."""
        stored, all_held = self._stored, True
        for first in list(self._claimed):
            rows = slice(first, first + ROUND_KEYS)
            hashes, claim_id = self._hashes[rows][self._new[rows]], self._claim_id(first)
            calls = [
                stored.command(bucket_scripts.MARK, index, hashes[at], claim_id)
                for index, at in stored.by_part(hashes).items()
            ]
            all_held &= all((yield from stored.call(calls)))
            del self._claimed[first]
        if not all_held:
            _log.warning(
                "The claims on %r ended before their block did, so another client may have done "
                "the same items; if this process was stalled, give `unseen` a longer lease",
                stored.name,
            )

    def abandon(self) -> Steps[None]:
        """Releases whatever is still claimed. An error here must not hide that of the block."""
        try:
            yield from self._release()
        except Exception as error:
            _log.warning(
                "Could not release the claims on %r, which end with their lease: %s",
                self._stored.name,
                error,
            )

    def _release(self) -> Steps[None]:
        for first, indexes in list(self._claimed.items()):
            parts = [self._stored.parts[index] for index in indexes]
            yield [part.call(bucket_scripts.RELEASE, self._claim_id(first)) for part in parts]
            del self._claimed[first]

    def _claim_id(self, first_row: int) -> bytes:
        return self._token + (first_row // ROUND_KEYS).to_bytes(4, "little")
