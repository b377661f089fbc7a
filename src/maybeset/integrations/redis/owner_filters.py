"""The filters of a RedisFilterMap: their keys and sizes, and the steps that add and test."""

import math
import struct
from itertools import count
from typing import Any
from urllib.parse import quote

import numpy as np

from maybeset._native import core
from maybeset.core.arguments import probability
from maybeset.core.keys import Key, Mask
from maybeset.core.secret import derive, require_match
from maybeset.errors import CorruptFileError, FilterFullError, IncompatibleError
from maybeset.integrations.redis import owner_scripts, server_memory
from maybeset.integrations.redis.filter_parts import Hashes, Operation, Round
from maybeset.integrations.redis.owner_scripts import HEADER_BYTES, MAGIC, PRIME, SIGNATURE
from maybeset.integrations.redis.rounds import KeySender
from maybeset.integrations.redis.set_parts import whole_milliseconds
from maybeset.integrations.redis.steps import Steps, ask, script

VERSION = 1
_FIRST_CAPACITY, _GROWTH = 100, 3
# Each layer's error rate is this share of the one before, and together they stay under the map's.
_TIGHTENING = 0.75
# With more, a probe's polynomial would outgrow the integers that Lua holds exactly.
_MAX_PROBES = 40
# A cluster moves a string between nodes in one blocking step.
_MAX_BYTES = 128 << 20
# Sending this much of a filter costs the server about as much as testing one key there.
_FETCHED_BYTES_PER_KEY, _ALWAYS_FETCHED_BYTES = 1024, 4096


def layer_sizes(error_rate: float, probes: int) -> list[tuple[int, int]]:
    """The capacity and the bytes of each layer that a filter can have."""
    layers, total = [], 0
    for number in count():
        capacity = _FIRST_CAPACITY * _GROWTH**number
        rate = error_rate * (1 - _TIGHTENING) * _TIGHTENING**number
        size = math.ceil(-probes * capacity / math.log1p(-(rate ** (1 / probes))) / 8)
        if (total := total + size) > _MAX_BYTES:
            break
        layers.append((capacity, size))
    return layers


def absent_from(value: bytes, hashes: Hashes, probes: int) -> Mask | None:
    """For each hash, whether the filter in `value` lacks it. None means that it is damaged."""
    absent = np.ones(len(hashes), np.bool_)
    if not value:
        return absent
    stored = np.frombuffer(value, np.uint8)
    powers = np.arange(probes)[:, None] ** np.arange(4)
    words = (powers @ hashes.view(np.uint32).T % PRIME).astype(np.uint32)
    at = HEADER_BYTES
    while at < len(value):
        size = int.from_bytes(value[at : at + 4], "little")
        start, at = at + 4, at + 4 + size
        if not size or at > len(value):
            return None
        positions = words % np.uint32(8 * size)
        # Redis counts the bits of a byte from the most significant.
        bits = stored[start:at].take(positions >> 3) << (positions & 7).astype(np.uint8)
        absent &= bits.min(axis=0) < 0x80
    return absent


class MapSettings:
    """The checked arguments of a RedisFilterMap, and what follows from them."""

    def __init__(
        self, name: str, error_rate: float, ttl: float | None, secret: bytes | None
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        self.name, self.error_rate = name, probability("error_rate", error_rate)
        self.ttl, self.ttl_ms = ttl, 0 if ttl is None else whole_milliseconds("ttl", ttl)
        self.secret = derive(secret)
        # This is the best number for a rate of about an eighth of the map's, as early layers have.
        self.probes = min(4 - math.frexp(self.error_rate)[1], _MAX_PROBES)
        check = bytes.fromhex(self.secret.check) if self.secret else b""
        self.signature = SIGNATURE.pack(MAGIC, VERSION, self.probes, self.error_rate, check)
        layers = layer_sizes(self.error_rate, self.probes)
        self.capacity = sum(capacity for capacity, _ in layers)
        self.packed_layers = b"".join(struct.pack("<II", *layer) for layer in layers)

    def key_of(self, owner: Key) -> str:
        """The owner's Redis key. Escaping keeps an owner from naming another key or a hash tag."""
        spelled, is_tuple = core.encode_key(owner)
        text = quote(spelled, safe="@")
        return f"{self.name}:({text})" if is_tuple else f"{self.name}:{text}"

    def refusal(self, key: str, start: bytes) -> Exception:
        """The error for a key whose value, which begins with `start`, cannot be used."""
        if not start.startswith(MAGIC):
            return IncompatibleError(f"the Redis key {key!r} holds no filter of a RedisFilterMap")
        if len(start) >= SIGNATURE.size:
            _, version, _, error_rate, check = SIGNATURE.unpack_from(start)
            if version != VERSION:
                return IncompatibleError(f"{key!r} has format version {version}, not {VERSION}")
            if error_rate != self.error_rate:
                return IncompatibleError(
                    f"{key!r} has error_rate {error_rate}, not {self.error_rate}"
                )
            try:
                require_match(repr(key), check.hex() if any(check) else None, self.secret)
            except IncompatibleError as error:
                return error
        return CorruptFileError(f"the filter in the Redis key {key!r} is damaged; delete it")


class OwnerHandle(KeySender):
    """The steps on one owner's filter. It remembers nothing about the filter between calls."""

    def __init__(self, settings: MapSettings, owner: Key) -> None:
        self._settings, self.key = settings, settings.key_of(owner)
        self._hash_key = settings.secret.hash_key if settings.secret else None

    def delete(self) -> Steps[None]:
        """Removes the filter, whatever its rate and secret. Other data in its key is refused."""
        reply = yield from ask(script(owner_scripts.DELETE, [self.key]))
        if isinstance(reply, list):
            raise self._settings.refusal(self.key, reply[0])

    def _round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        settings = self._settings
        if purpose is Operation.ADD:
            source = owner_scripts.add(settings.probes)
            options: tuple[Any, ...] = settings.packed_layers, settings.ttl_ms
        else:
            source = owner_scripts.test(settings.probes)
            options = (_ALWAYS_FETCHED_BYTES + len(hashes) * _FETCHED_BYTES_PER_KEY,)
        try:
            reply = yield from ask(
                script(source, [self.key], settings.signature, hashes.tobytes(), *options)
            )
        except Exception as error:
            server_memory.raise_if_out_of_memory(self.key, error)
            raise
        match reply:
            case [1, answers] if len(answers) == len(hashes):
                return Round(np.frombuffer(answers, np.bool_))
            case [1, answers]:
                full = FilterFullError(
                    f"the filter {self.key!r} is full at {settings.capacity:,} keys; for an owner "
                    "with so many, use a RedisScalableBloomFilter"
                )
                return Round(np.frombuffer(answers, np.bool_), full)
            case [0, value] if (absent := absent_from(value, hashes, settings.probes)) is not None:
                return Round(absent)
        raise settings.refusal(self.key, reply[-1])
