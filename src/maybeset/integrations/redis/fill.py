"""Fills a filter for a gate, so that every client can tell whether it holds all of a store's keys.

The lease only keeps clients from doing the same work. What makes a "no" safe is the stamp in each
part: a fill writes its token there before it reads the store, and afterwards turns that token, and
no other, into "complete". Whatever loses a part's bits loses its stamp with them.
"""

import math
import os
from typing import Any

from maybeset.arguments import positive_seconds
from maybeset.errors import CorruptFileError
from maybeset.integrations.redis import description, key_names, scripts
from maybeset.integrations.redis.handle import Handle
from maybeset.integrations.redis.steps import Steps, ask, command, script

LEASE_SECONDS = 10.0


def begin(handle: Handle[Any], lease_seconds: float) -> Steps[str | None]:
    """Takes the lease and gives its token; None if the filter is complete or another has it."""
    token, lease = os.urandom(8).hex(), key_names.lease_key(handle.name)
    lease_ms = _milliseconds(lease_seconds)
    if (yield from _inspect(handle)):
        return None
    if not (yield from ask(command("SET", lease, token, "NX", "PX", lease_ms))):
        return None
    try:
        # Another client may have done the work before this one got the lease.
        if (complete := (yield from _inspect(handle))) is None:
            yield from handle.create_again()
        if not complete:
            yield from _on_parts(handle, scripts.BEGIN_FILL, token)
            return token
    except Exception:
        yield from abandon(handle, token)
        raise
    yield from abandon(handle, token)
    return None


def renew(handle: Handle[Any], token: str, lease_seconds: float) -> Steps[bool]:
    """False means that the lease has lapsed."""
    lease = key_names.lease_key(handle.name)
    sent = script(scripts.EXPIRE_IF, [lease], token, _milliseconds(lease_seconds))
    return bool((yield from ask(sent)))


def finish(handle: Handle[Any], token: str) -> Steps[bool]:
    """Ends the lease. True means that every part still had the token, and is now complete."""
    try:
        yield from handle.stored.refresh()
        complete = all((yield from _on_parts(handle, scripts.FINISH_FILL, token)))
    except CorruptFileError:
        complete = False
    handle.needs_fill = not complete
    yield from abandon(handle, token)
    return complete


def abandon(handle: Handle[Any], token: str) -> Steps[None]:
    yield [script(scripts.DELETE_IF, [key_names.lease_key(handle.name)], token)]


def _inspect(handle: Handle[Any]) -> Steps[bool | None]:
    """Whether the filter that now has the name is complete; None if it is gone or damaged."""
    complete = None
    try:
        if (raw := (yield from description.read(handle.name))) is not None:
            if handle.stored.id.encode() not in raw:
                yield from handle.join(create=False)
            yield from handle.stored.refresh()
            complete = all((yield from _on_parts(handle, scripts.IS_COMPLETE)))
    except (CorruptFileError, description.NoFilterError):
        pass
    handle.needs_fill = not complete
    return complete


def _on_parts(handle: Handle[Any], source: bytes, *arguments: str) -> Steps[list[Any]]:
    stored = handle.stored
    replies: list[Any] = yield from stored.call(
        [part.call(source, *arguments, part.stamp_at) for part in stored.parts]
    )
    return replies


def _milliseconds(lease_seconds: float) -> int:
    return math.ceil(1000 * positive_seconds("lease_seconds", lease_seconds))
