"""Tells every client whether a filter in Redis holds all of a gate's keys: whether it is complete.

A *fill* adds the keys. A lease only keeps clients from doing that at the same time. What makes a
"no" safe is the *stamp* in each part: a fill writes its token there before it reads the store, and
afterwards turns that token, and no other, into "complete". Whatever loses a part's bits loses its
stamp too, and a stamp counts only on the server, and in the term as primary, that it names.
"""

import math
import os
from typing import Any

import numpy as np

from maybeset.core.arguments import positive_seconds
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.integrations.redis import description, key_names, scripts
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import Hashes, Operation, Round
from maybeset.integrations.redis.handle import Handle
from maybeset.integrations.redis.steps import Steps, ask, command, script

LEASE_SECONDS = 10.0


class UnidentifiedServerError(MaybesetError):
    """The server does not let a script find out whether it has restarted or failed over."""


class FillHandle(Handle[S]):
    """The handle of a filter that can serve a gate."""

    needs_fill = True
    """Whether the filter was lost or incomplete when last heard of."""

    def _round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        if purpose is not Operation.RULE_OUT:
            return (yield from self.stored.round(hashes, purpose))
        try:
            outcome = yield from self.stored.round(hashes, purpose)
        except CorruptFileError:
            outcome = Round(np.zeros(len(hashes), np.bool_), incomplete=True)
        self.needs_fill |= outcome.incomplete
        return outcome

    def begin_fill(self, lease_seconds: float) -> Steps[str | None]:
        """Returns the lease's token; None if the filter is complete or another has the lease."""
        lease_ms = _milliseconds(lease_seconds)
        if (yield from self.check_complete()):
            return None
        token = yield from self.begin_refill(lease_ms)
        if token and not self.needs_fill:  # Another client did the work in between.
            yield from self.release(token)
            return None
        return token

    def begin_refill(self, lease_ms: int = int(1000 * LEASE_SECONDS)) -> Steps[str | None]:
        """Acts as `begin_fill`, but takes the lease of a complete filter too, which stays so."""
        if not (token := (yield from self._take_lease(lease_ms))):
            return None
        try:
            yield from self._create_if_lost()
            if not (yield from self.check_complete()):
                yield from self._on_parts(scripts.BEGIN_FILL, token)
        except Exception:
            yield from self.release(token)
            raise
        return token

    def renew(self, token: str, lease_seconds: float = LEASE_SECONDS) -> Steps[bool]:
        """Extends the lease, or returns False if it has lapsed."""
        lease = key_names.lease_key(self.name)
        sent = script(scripts.EXPIRE_IF, [lease], token, _milliseconds(lease_seconds))
        return bool((yield from ask(sent)))

    def mark_complete(self, token: str) -> Steps[bool]:
        """Completes the parts that still have the token, and returns whether all of them had it."""
        try:
            yield from self.stored.refresh()
            had_token = all((yield from self._on_parts(scripts.FINISH_FILL, token)))
        except CorruptFileError:
            had_token = False
        yield from self.check_complete()
        return had_token

    def finish_fill(self, token: str) -> Steps[bool]:
        """Acts as `mark_complete`, and then ends the lease."""
        complete = yield from self.mark_complete(token)
        yield from self.release(token)
        return complete

    def release(self, token: str) -> Steps[None]:
        """Ends the lease, unless it has passed to another client."""
        yield [script(scripts.DELETE_IF, [key_names.lease_key(self.name)], token)]

    def check_complete(self) -> Steps[bool]:
        """Asks whether the filter that now has the name is complete, and sets `needs_fill`."""
        replies = yield from self._on_current_parts(scripts.IS_COMPLETE)
        self.needs_fill = replies is None or set(replies) != {1}
        if replies and scripts.UNIDENTIFIED in replies:
            raise UnidentifiedServerError(
                f"the filter {self.name!r} can rule no key out: a restart or a failover can lose "
                "adds, and only INFO shows one, by its run_id and master_replid. Let this Redis "
                "user run it, as with ACL SETUSER NAME +info"
            )
        return not self.needs_fill

    def mark_incomplete(self) -> Steps[None]:
        """Removes the stamps, so that only a fill which begins later can complete the filter."""
        self.needs_fill = True
        yield from self._on_current_parts(scripts.UNSTAMP)

    def restore(self) -> Steps[None]:
        """Joins the filter that now has the name. If it is lost, one client creates it again."""
        if (yield from self._on_current_parts(scripts.IS_COMPLETE)) is not None:
            return
        if token := (yield from self._take_lease(_milliseconds(LEASE_SECONDS))):
            try:
                yield from self._create_if_lost()
            except Exception:
                yield from self.release(token)
                raise
            yield from self.release(token)

    def read_record(self) -> Steps[bytes]:
        """Returns what gates have stored about this filter's fills, or no bytes."""
        raw: bytes = (yield from ask(command("GET", key_names.record_key(self.name)))) or b""
        marker = self.stored.marker("fills")
        return raw[len(marker) :] if raw.startswith(marker) else b""

    def write_record(self, record: bytes) -> Steps[None]:
        yield [
            command("SET", key_names.record_key(self.name), self.stored.marker("fills") + record)
        ]

    def _take_lease(self, lease_ms: int) -> Steps[str | None]:
        token, lease = os.urandom(8).hex(), key_names.lease_key(self.name)
        return (
            token if (yield from ask(command("SET", lease, token, "NX", "PX", lease_ms))) else None
        )

    def _create_if_lost(self) -> Steps[None]:
        """Replaces a missing or damaged filter with an empty one. The caller has the lease."""
        if (yield from self._on_current_parts(scripts.IS_COMPLETE)) is None:
            self.needs_fill = True
            yield from description.delete(self.kind, self.name)
            yield from self.join(create=True, **self._sizing)

    def _on_current_parts(self, source: bytes) -> Steps[list[Any] | None]:
        """Runs a script on the filter that now has the name; None if that is missing or damaged."""
        try:
            if (raw := (yield from description.read(self.name))) is None:
                return None
            if self.stored.id.encode() not in raw:
                self.needs_fill = True
                yield from self.join(create=False)
            yield from self.stored.refresh()
            return (yield from self._on_parts(source))
        except (CorruptFileError, description.NoFilterError):
            return None

    def _on_parts(self, source: bytes, *arguments: str) -> Steps[list[Any]]:
        stored = self.stored
        replies: list[Any] = yield from stored.call(
            [part.call(source, *arguments, part.stamp_at) for part in stored.parts]
        )
        return replies


def _milliseconds(lease_seconds: float) -> int:
    return math.ceil(1000 * positive_seconds("lease_seconds", lease_seconds))
