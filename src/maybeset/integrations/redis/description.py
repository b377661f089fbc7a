"""Opens, creates and deletes a filter by the description that is stored under its name."""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

from maybeset.core.secret import Secret, require_match
from maybeset.errors import IncompatibleError
from maybeset.integrations.redis import cleanup, key_names, scripts, server_memory
from maybeset.integrations.redis.filter_parts import CLUSTER_PARTS, MAX_PARTS, Stored, lost
from maybeset.integrations.redis.layers import Layered
from maybeset.integrations.redis.steps import Steps, ask, command, script

VERSION = 1

S = TypeVar("S", bound=Stored)


class NoFilterError(ValueError):
    """The name is not in use, and too little was given to create a filter."""


def describe(
    kind: type[Stored], wanted: dict[str, Any], secret: Secret | None, clustered: bool
) -> dict[str, Any]:
    """Returns the description to store for a new filter."""
    params, parts = kind.design(wanted, clustered)
    if parts > MAX_PARTS:
        raise MemoryError(f"a filter of that size would take over {MAX_PARTS:,} strings")
    return {
        "format": kind.format,
        "version": VERSION,
        "id": os.urandom(16).hex(),
        "ready": False,
        "parts": parts,
        "secret_check": secret.check if secret else None,
        "params": params,
    }


def parse(kind: type[S], name: str, raw: bytes) -> tuple[dict[str, Any], S]:
    try:
        described = json.loads(raw)
        found, expected = (described["format"], described["version"]), (kind.format, VERSION)
        if found != expected:
            raise IncompatibleError(f"{name!r} holds the format {found}, not {expected}")
        if not 1 <= described["parts"] <= MAX_PARTS:
            raise ValueError("no such number of parts")
        return described, kind(name, described)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise _foreign(name) from error


def _foreign(key: str) -> IncompatibleError:
    return IncompatibleError(f"the Redis key {key!r} holds no maybeset filter")


def read(name: str) -> Steps[bytes | None]:
    raw: bytes | Exception | None = yield from ask(command("GET", name).tolerated())
    if isinstance(raw, Exception):
        raise _foreign(name) if "WRONGTYPE" in str(raw) else raw
    return raw


def join(
    kind: type[S],
    name: str,
    wanted: dict[str, Any],
    secret: Secret | None,
    clustered: bool,
    *,
    create: bool,
    clock: Callable[[], float] | None,
) -> Steps[S]:
    """Opens the filter, whose parameters must be those in `wanted`, or creates it with them.

    Parts in several slots cannot be created atomically. So the description is stored first, marked
    as not ready, and any client that sees that mark creates the missing parts. Once it is ready, a
    missing part counts as lost.
    """
    yield from cleanup.sweep()
    while (raw := (yield from read(name))) is None:
        if not (yield from _clear_leftovers(name)):
            continue
        if not create:
            raise NoFilterError(f"Redis holds no filter {name!r}; give {kind.needs} to create it")
        new = describe(kind, wanted, secret, clustered)
        planned = kind(name, new)
        if clustered and "{}" in name and isinstance(planned, Layered):
            raise ValueError(
                f"on a cluster, this filter's name cannot hold '{{}}', as {name!r} does"
            )
        keys = [part.key for part in planned.parts]
        yield from server_memory.require_room(name, keys, planned.first_sizes())
        reply = yield from ask(command("SET", name, json.dumps(new), "NX").tolerated())
        if isinstance(reply, Exception):
            server_memory.raise_if_out_of_memory(name, reply)
            raise reply

    described, stored = parse(kind, name, raw)
    require_match(repr(name), described.get("secret_check"), secret)
    for field, value in wanted.items():
        if stored.params[field] != value:
            raise IncompatibleError(f"{name!r} has {field} {stored.params[field]}, not {value}")
    yield [cleanup.register(name, stored.id, len(stored.parts))]
    if not described.get("ready"):
        yield from _create_parts(stored, raw, json.dumps({**described, "ready": True}))
    stored.clock = clock
    yield from stored.refresh()
    return stored


def _clear_leftovers(name: str) -> Steps[bool]:
    """Removes the parts that an expired name left. False means that the name is in use by now."""
    keys = [
        key(name, at)
        for key in (key_names.part_key, key_names.head_key)
        for at in range(CLUSTER_PARTS)
    ]
    starts = yield [script(scripts.PEEK, [key]) for key in keys]
    # The name is read after the parts, so parts without a name are not those of a new filter.
    if (yield from read(name)) is not None:
        return False
    ids = set()
    for key, start in zip(keys, starts, strict=True):
        if start is not None:
            if not start.startswith(b"maybeset "):
                raise _foreign(key)
            ids.add(start.split(b" ")[1].decode(errors="replace"))
    if ids and (yield from cleanup.may_be_evicted(name)):
        raise lost(name)
    for filter_id in ids:
        yield from cleanup.remove_parts(name, filter_id)
    return True


def _create_parts(stored: Stored, unready: bytes, ready: str) -> Steps[None]:
    """Creates the parts and marks the filter ready. If the server refuses one, all are removed."""
    creations = map(stored.creation, range(len(stored.parts)))
    for sent in (*creations, script(scripts.SET_IF, [stored.name], unready, ready)):
        if isinstance(reply := (yield from ask(sent.tolerated())), Exception):
            if (yield from ask(script(scripts.DELETE_IF, [stored.name], unready))):
                yield from cleanup.remove_parts(stored.name, stored.id, len(stored.parts))
            elif (yield from read(stored.name)) == ready.encode():
                return  # Another client has finished it.
            server_memory.raise_if_out_of_memory(stored.name, reply)
            raise reply


def delete(kind: type[Stored], name: str) -> Steps[None]:
    """Removes the filter, or what is left of it. Other data under the name is refused."""
    if (raw := (yield from read(name))) is not None:
        _, stored = parse(kind, name, raw)
        yield from cleanup.remove_parts(name, stored.id, len(stored.parts))
    yield from cleanup.remove_parts(name, None)
    yield [command("UNLINK", name)]
