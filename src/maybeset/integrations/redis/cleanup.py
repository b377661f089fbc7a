"""Removes the parts of filters. EXPIRE or DEL on a filter's name removes only its description."""

import json
from itertools import count

from maybeset.integrations.redis import key_names, scripts, server_memory
from maybeset.integrations.redis.steps import Command, Steps, ask, command, script

_PARTS_AT_ONCE = 64
_SWEPT_AT_ONCE = 32


def _entry(name: str, filter_id: str, parts: int) -> str:
    return json.dumps([name, filter_id, parts])


def register(name: str, filter_id: str, parts: int) -> Command:
    # The client's permissions may not reach this key. Its filters work all the same.
    return command("SADD", key_names.REGISTRY, _entry(name, filter_id, parts)).tolerated()


def may_be_evicted(key: str) -> Steps[bool]:
    """Returns whether the server, rather than a user, may have removed this key."""
    (report,) = yield from server_memory.reports([key])
    evicts = report.get("maxmemory_policy", "allkeys").startswith("allkeys")
    return evicts and report.get("evicted_keys") != "0"


def remove_parts(name: str, filter_id: str | None, parts: int = 1) -> Steps[None]:
    """Removes the parts of the filter with that id or, given None, anything under their keys.

    It looks at the first `parts` indexes, and goes on for as long as it finds more.
    """
    start = "" if filter_id is None else key_names.marker_start(filter_id)
    for first in count(0, _PARTS_AT_ONCE):
        indexes = range(first, first + _PARTS_AT_ONCE)
        groups = [[key_names.part_key(name, index)] for index in indexes]
        if first == 0:
            groups.append([key_names.record_key(name)])
        for head in (key_names.head_key(name, index) for index in indexes):
            groups.append(
                [head, *(key_names.layer_key(head, at) for at in range(key_names.MAX_LAYERS))]
            )
        # A group fails on a cluster only if the name is one that no layered filter can have.
        removed = yield [
            script(scripts.REMOVE, keys, start)._replace(may_fail=len(keys) > 1) for keys in groups
        ]
        if not any(type(n) is int and n for n in removed) and indexes.stop >= parts:
            break
    if filter_id is not None:
        yield [command("SREM", key_names.REGISTRY, _entry(name, filter_id, parts)).tolerated()]


def sweep() -> Steps[None]:
    """Removes the parts of filters whose names have expired or been deleted.

    Like Redis's own expiry, it checks random samples until at most a quarter of one is gone.
    """
    while True:
        entries = yield from ask(
            command("SRANDMEMBER", key_names.REGISTRY, _SWEPT_AT_ONCE).tolerated()
        )
        if isinstance(entries, Exception):
            return
        filters = [json.loads(entry) for entry in entries]
        found = yield [command("GET", name).tolerated() for name, _, _ in filters]
        swept = 0
        for (name, filter_id, parts), text in zip(filters, found, strict=True):
            replaced = isinstance(text, bytes) and filter_id.encode() not in text
            if replaced or (text is None and not (yield from may_be_evicted(name))):
                yield from remove_parts(name, filter_id, parts)
                swept += 1
        if 4 * swept <= _SWEPT_AT_ONCE:
            return
