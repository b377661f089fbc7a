"""How a filter lies in Redis: a description under its name, and its bits in several strings."""

import json
import os
import re
from itertools import pairwise
from typing import Any, NamedTuple

from maybeset.arguments import format_size, positive_int, probability
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.filters import geometry
from maybeset.filters.geometry import Geometry
from maybeset.integrations.redis import scripts
from maybeset.integrations.redis.transport import Client, Transport, command, script
from maybeset.secret import Secret, require_match

FORMAT = "maybeset bloom"
VERSION = 1
# A batch makes a call for each part, so only a cluster gets many: enough to spread over its nodes.
SERVER_PARTS, CLUSTER_PARTS = 8, 64
# A string is moved between nodes in one blocking step. This is 128 MiB at most.
MAX_PART_REGIONS = 64
MAX_PARTS = 1 << 16


class Part(NamedTuple):
    key: str
    marker: bytes
    first_region: int
    start: int
    """It holds the filter's bytes from `start` to `end`."""
    end: int

    @property
    def string_bytes(self) -> int:
        return scripts.HEADER_BYTES + self.end - self.start

    def share(self, keys: int, size_bytes: int) -> int:
        """Its part of a number that belongs to the whole filter. The shares add up."""
        return keys * self.end // size_bytes - keys * self.start // size_bytes


class Stored(NamedTuple):
    params: dict[str, Any]
    """Those of the same filter in memory."""
    parts: list[Part]


def lost(key: str) -> CorruptFileError:
    return CorruptFileError(
        f"the Redis key {key!r} was evicted, flushed or overwritten, so its filter has lost keys; "
        "RedisBloomFilter.delete it and fill it again, on a server that does not evict"
    )


def _part_key(name: str, index: int) -> str:
    return f"{name}:part:{index}"


def _count_parts(capacity: int, sized: Geometry, clustered: bool) -> int:
    # Each part refuses keys at its share of the limit. Chance moves its share of the keys by a
    # square root, and five times that must not take it there before the filter's capacity.
    headroom = max(sized.limit / capacity - 1, 0.005)
    even = int(capacity / (5 / headroom) ** 2)
    usual = CLUSTER_PARTS if clustered else SERVER_PARTS
    count = max(min(sized.regions, usual, even), -(-sized.regions // MAX_PART_REGIONS))
    if count > MAX_PARTS:
        raise MemoryError(f"a filter of {capacity:,} keys would take over {MAX_PARTS:,} strings")
    return count


def _describe(
    capacity: int, error_rate: float, secret: Secret | None, clustered: bool
) -> dict[str, Any]:
    sized = geometry.size(capacity, error_rate)
    return {
        "format": FORMAT,
        "version": VERSION,
        "id": os.urandom(16).hex(),
        "ready": False,
        "parts": _count_parts(capacity, sized, clustered),
        "secret_check": secret.check if secret else None,
        "params": {"capacity": capacity, "error_rate": error_rate, **sized._asdict()},
    }


def _parse(name: str, raw: bytes) -> tuple[dict[str, Any], Stored]:
    try:
        described = json.loads(raw)
        if (found := (described["format"], described["version"])) != (FORMAT, VERSION):
            raise IncompatibleError(f"{name!r} holds the format {found}, not {FORMAT, VERSION}")
        params, count = described["params"], described["parts"]
        probability("error_rate", params["error_rate"])
        for field in ("capacity", *Geometry._fields):
            positive_int(field, params[field])
        sized = Geometry.of(params)
        if not 1 <= count <= min(sized.regions, MAX_PARTS):
            raise ValueError("no such number of parts")
        region_bytes = sized.size_bytes // sized.regions
        edges = pairwise(sized.regions * index // count for index in range(count + 1))
        parts = [
            Part(
                _part_key(name, index),
                f"maybeset {described['id']} {index}".encode().ljust(scripts.MARKER_BYTES),
                first,
                first * region_bytes,
                end * region_bytes,
            )
            for index, (first, end) in enumerate(edges)
        ]
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise IncompatibleError(f"the Redis key {name!r} holds no maybeset filter") from error
    return described, Stored(params, parts)


def join(server: Transport, name: str, wanted: dict[str, Any], secret: Secret | None) -> Stored:
    """Opens the filter, or creates it if `wanted` has a capacity.

    Parts in several slots cannot appear at once. So the description comes first, not yet ready;
    whoever finds it so creates the missing parts, and after that a missing part is a lost one.
    """
    # Parts are looked for first: any that are found have had a description before them.
    keys = [_part_key(name, index) for index in range(CLUSTER_PARTS)]
    parts_exist = any(server.all([command("EXISTS", key) for key in keys]))
    if server.one(command("TYPE", name)) not in (b"none", b"string"):
        raise IncompatibleError(f"the Redis key {name!r} holds no maybeset filter")
    while (raw := server.one(command("GET", name))) is None:
        if parts_exist:
            raise lost(name)
        if "capacity" not in wanted:
            raise ValueError(f"Redis holds no filter {name!r}; give a capacity to create it")
        new = _describe(
            wanted["capacity"], wanted.get("error_rate", 0.01), secret, server.clustered
        )
        needed, available = Geometry.of(new["params"]).size_bytes, server.memory_bytes()
        if needed > available:
            raise MemoryError(
                f"this filter needs {format_size(needed)}, and Redis has {format_size(available)}"
            )
        server.one(command("SET", name, json.dumps(new), "NX"))

    described, stored = _parse(name, raw)
    require_match(repr(name), described.get("secret_check"), secret)
    for field, value in wanted.items():
        if stored.params[field] != value:
            raise IncompatibleError(f"{name!r} has {field} {stored.params[field]}, not {value}")
    if not described.get("ready"):
        for part in stored.parts:
            server.one(script(scripts.CREATE, part.key, part.marker, part.string_bytes))
        server.one(command("SET", name, json.dumps({**described, "ready": True}), "XX"))
    return stored


def delete(client: Client, name: str) -> None:
    server, prefix = Transport(client), _part_key(name, 0).removesuffix("0")
    if (raw := server.one(command("GET", name))) is not None:
        _parse(name, raw)
    # They are searched for, since the description may be what was lost.
    for found in client.scan_iter(re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*", 10_000):
        key = found if isinstance(found, str) else found.decode(errors="replace")
        if key.removeprefix(prefix).isdecimal():
            server.one(command("UNLINK", key))
    server.one(command("UNLINK", name))
