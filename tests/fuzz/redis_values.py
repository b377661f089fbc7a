"""Targets: what a Redis filter reads back from its server. No server is needed."""

import json

from fuzz.mutation import damaged, lying
from maybeset.core.keys import hash_many
from maybeset.integrations.redis import description, layers, owner_filters
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.growth import ScalableLayers, WindowLayers
from maybeset.integrations.redis.layer_scripts import HEAD_TEXT_AT
from maybeset.integrations.redis.set_parts import SetParts

WANTED = {
    FixedBits: {"capacity": 10**7},
    ScalableLayers: {},
    WindowLayers: {"capacity": 100, "window": 6.0},
}
WANTED[SetParts] = {"ttl": 6.0}


def spoiled(rng, value):
    if rng.random() < 0.3:
        return damaged(rng, json.dumps(value).encode())
    return json.dumps(lying(rng, value)).encode()


def redis_description(folder):
    def attempt(rng):
        kind, wanted = rng.choice(list(WANTED.items()))
        described = description.describe(kind, wanted, None, clustered=False) | {"id": "0" * 32}
        description.parse(kind, "name", spoiled(rng, described))

    return attempt


def redis_head(folder):
    head = {"epoch": 7, "layers": [[0, 3, 100, 6], [1, 9, 300, 7]]}
    return lambda rng: layers.parse_head("key", bytes(HEAD_TEXT_AT) + spoiled(rng, head))


def redis_owner_filter(folder):
    settings = owner_filters.MapSettings("name", 0.01, None, None)
    body = b"".join(size.to_bytes(4, "little") + b"\xaa" * size for size in (9, 30))
    hashes = hash_many(range(20), None)

    def attempt(rng):
        value = damaged(rng, settings.signature + bytes(4) + body)
        if owner_filters.absent_from(value, hashes, settings.probes) is None:
            raise settings.refusal("name:owner", value)

    return attempt


TARGETS = {
    "redis_description": redis_description,
    "redis_head": redis_head,
    "redis_owner_filter": redis_owner_filter,
}
