"""A RedisSeenSet on the server, and the steps that add, test and discard its keys."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset.core.arguments import positive_seconds
from maybeset.integrations.redis import bucket_scripts, key_names
from maybeset.integrations.redis.bucket_scripts import ABSENT, DIGEST_BYTES
from maybeset.integrations.redis.filter_parts import (
    CLUSTER_PARTS,
    ROUND_KEYS,
    SERVER_PARTS,
    Estimates,
    FilterPart,
    Hashes,
    Operation,
    Round,
    Stored,
    group,
)
from maybeset.integrations.redis.handle import Handle
from maybeset.integrations.redis.steps import Command, Steps

_SCRIPTS = {
    Operation.ADD: bucket_scripts.ADD,
    Operation.TEST: bucket_scripts.TEST,
    Operation.DISCARD: bucket_scripts.DISCARD,
}
_HASH_KEY_BYTES = 16
_EMPTY_PART_BYTES = 256
# This keeps a script to a few milliseconds.
_SWEPT_BUCKETS = 500
# Times are stored in 48 bits of milliseconds. This is about 300 years.
MAX_SECONDS = 1e10


def whole_milliseconds(name: str, seconds: float) -> int:
    """Checks a duration that a user gave, and rounds it up."""
    if positive_seconds(name, seconds) > MAX_SECONDS:
        raise ValueError(f"{name} must be at most {MAX_SECONDS:g} seconds, not {seconds}")
    return math.ceil(1000 * seconds)


class SetParts(Stored):
    """The parts of an exact set. Each holds the first 12 bytes of the hashes that belong to it."""

    format = "maybeset seen set"
    needs = "create=True"

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        super().__init__(name, described)
        self.ttl: float | None = self.params["ttl"]
        self._ttl_ms = 0 if self.ttl is None else whole_milliseconds("ttl", self.ttl)
        self.hash_key = bytes.fromhex(self.params["hash_key"])
        if len(self.hash_key) != _HASH_KEY_BYTES:
            raise ValueError("the hash key has the wrong length")
        self.parts = [
            FilterPart(key_names.part_key(name, index), self.marker(index), stamp_at=0)
            for index in range(described["parts"])
        ]

    @classmethod
    def design(cls, wanted: dict[str, Any], clustered: bool) -> tuple[dict[str, Any], int]:
        # A random hash key stops outsiders from crafting keys that collide or fill one bucket.
        params = {"ttl": wanted.get("ttl"), "hash_key": os.urandom(_HASH_KEY_BYTES).hex()}
        return params, CLUSTER_PARTS if clustered else SERVER_PARTS

    def first_sizes(self) -> list[int]:
        return [_EMPTY_PART_BYTES] * len(self.parts)

    def creation(self, index: int) -> Command:
        return self.parts[index].call(bucket_scripts.CREATE)

    def refresh(self) -> Steps[None]:
        yield from self._stored_entries()

    def sure_room(self) -> int:
        return ROUND_KEYS

    def estimates(self) -> Steps[Estimates]:
        """The count is exact. With a ttl, it first removes every expired entry."""
        for part in self.parts if self._ttl_ms else ():
            first, buckets = 0, 1
            while first < buckets:
                end = first + _SWEPT_BUCKETS
                sweep = part.call(bucket_scripts.SWEEP, self._ttl_ms, first, end)
                first, (buckets,) = end, (yield from self.call([sweep]))
        count = yield from self._stored_entries()
        return Estimates(count, 0.0, count * DIGEST_BYTES)

    def _stored_entries(self) -> Steps[int]:
        counts = yield from self.call([part.call(bucket_scripts.COUNT) for part in self.parts])
        return int(sum(counts))

    def clear(self) -> Steps[None]:
        yield from self.call([part.call(bucket_scripts.CLEAR) for part in self.parts])

    def round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        return Round((yield from self.answers(_SCRIPTS[purpose], hashes)) == ABSENT)

    def by_part(self, hashes: Hashes) -> dict[int, npt.NDArray[np.intp]]:
        """For each part, the positions of its hashes. The bits that choose it are not stored."""
        return group((hashes[:, 1] >> 32) * len(self.parts) >> 32)

    def command(self, source: bytes, index: int, hashes: Hashes, *arguments: Any) -> Command:
        """A call of a script that takes the ttl and digests, on the part with that index."""
        digests = hashes.view(np.uint8)[:, :DIGEST_BYTES].tobytes()
        return self.parts[index].call(source, self._ttl_ms, digests, *arguments)

    def answers(
        self, source: bytes, hashes: Hashes, *arguments: Any
    ) -> Steps[npt.NDArray[np.uint8]]:
        """Runs a script on the parts that own these hashes, and gives its answer for each hash."""
        places = self.by_part(hashes)
        replies = yield from self.call(
            [self.command(source, index, hashes[at], *arguments) for index, at in places.items()]
        )
        answers = np.empty(len(hashes), np.uint8)
        answers[np.concatenate(list(places.values()))] = np.frombuffer(b"".join(replies), np.uint8)
        return answers


class SetHandle(Handle[SetParts]):
    """One client's handle on an exact set. It hashes with the key that is stored with the set."""

    def __init__(self, name: str, clustered: bool) -> None:
        super().__init__(SetParts, name, None, clustered)

    def join(
        self, *, create: bool, clock: Callable[[], float] | None = None, **given: Any
    ) -> Steps[None]:
        yield from super().join(create=create, clock=clock, **given)
        self._hash_key = self.stored.hash_key
