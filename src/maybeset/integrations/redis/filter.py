"""The Bloom filter's API over strings on a server. Keys are hashed here and never sent."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import core, probes
from maybeset.arguments import positive_int, probability
from maybeset.errors import FilterFullError
from maybeset.filters import geometry
from maybeset.filters.bloom import BloomFilter, empty_sections
from maybeset.filters.geometry import Geometry
from maybeset.integrations.redis import parts, scripts
from maybeset.integrations.redis.parts import Part
from maybeset.integrations.redis.transport import Client, Transport, script
from maybeset.keys import Key, Keys, Mask, batch, hash_many, name_position
from maybeset.nulls import past_nulls
from maybeset.secret import derive
from maybeset.structure import Layout

# The server does nothing else during a script. These keep one to a few milliseconds.
ROUND_KEYS = 1000
TRANSFER_BYTES = 1 << 18

Hashes: TypeAlias = npt.NDArray[np.uint64]


class RedisBloomFilter:
    """A `BloomFilter` under `name` that many clients share. It never forgets a key silently.

    Of racing adds of one key, at most one gets True. An evicted or flushed part raises
    CorruptFileError, and a lost reply the client's own error. Without `capacity` it opens an
    existing filter; other parameters than the stored ones raise IncompatibleError.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        secret: bytes | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        wanted: dict[str, Any] = {}
        if capacity is not None:
            wanted["capacity"] = positive_int("capacity", capacity)
        if error_rate is not None:
            wanted["error_rate"] = probability("error_rate", error_rate)
        self.name, self._server, self._secret = name, Transport(client), derive(secret)
        self._hash_key = self._secret.hash_key if self._secret else None
        self._params, self._parts = parts.join(self._server, name, wanted, self._secret)
        self._geometry = Geometry.of(self._params)
        self._first_regions = np.array([part.first_region for part in self._parts], np.uint64)
        self._limits = self._shares(self._geometry.limit)
        # As last heard from the server. Others may have used some since.
        self._room = np.subtract(self._limits, self._counts())

    @staticmethod
    def delete(client: Client, name: str) -> None:
        """Removes the filter from the server, or what is left of it."""
        parts.delete(client, name)

    @property
    def capacity(self) -> int:
        return int(self._params["capacity"])

    @property
    def error_rate(self) -> float:
        return float(self._params["error_rate"])

    @property
    def size_bytes(self) -> int:
        """The bits on the server, as `BloomFilter.size_bytes` counts them."""
        return self._geometry.size_bytes

    @property
    def estimated_count(self) -> int:
        """The keys that were new: short of the distinct keys by the error rate at most."""
        return sum(self._counts())

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive at `estimated_count`."""
        return geometry.expected_rate(self._geometry, self.estimated_count)

    def __contains__(self, key: Key) -> bool:
        absent, _ = self._round(self._hash(key), adding=False)
        return not absent[0]

    def add(self, key: Key) -> bool:
        """True means that the key is certainly new; False, that it may have been seen."""
        absent, full = self._round(self._hash(key), adding=True)
        if full:
            raise self._full("is full")
        return bool(absent[0])

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """`key in self` for each key."""
        if skip_nulls:
            return past_nulls(self.contains_many, keys)
        return ~self._run(keys, adding=False)

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order. An error has `consumed` and `answers`."""
        if skip_nulls:
            return past_nulls(self.add_many, keys)
        return self._run(keys, adding=True)

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key."""
        if skip_nulls:
            past_nulls(self.update, keys)
        else:
            self._run(keys, adding=True)

    def clear(self) -> None:
        """Forgets every key, for all clients, one part after another."""
        for part in self._parts:
            self._call(scripts.CLEAR, [(part, part.string_bytes)])
        self._room = np.array(self._limits)

    def download(self) -> BloomFilter:
        """A copy in memory, with every key that was added before this call."""
        count, bits = empty_sections(self._geometry)
        for part, at, piece in self._pieces(bits):
            (stored,) = self._call(scripts.READ, [(part, at, at + piece.nbytes - 1)])
            piece[:] = np.frombuffer(stored, np.uint8)
        count.view(np.uint64)[0] = min(self.estimated_count, self._geometry.limit)
        return BloomFilter._from_layout(Layout(self._params, (count, bits), self._secret))

    def upload(self, local: BloomFilter) -> None:
        """Adds the keys of a filter with the same parameters and secret. Others may add meanwhile.

        If they do not fit, it raises FilterFullError and sets no bit.
        """
        if not isinstance(local, BloomFilter):
            raise TypeError(f"expected a BloomFilter, not {type(local).__name__}")
        union = self.download()
        # Judged by the bits, since the server's count may hold an upload that is still on its way.
        before = union.estimated_count
        union |= local
        held = int(local._layout.sections[0].view(np.uint64)[0])
        brought = self._shares(min(max(union.estimated_count - before, 0), held))
        bits = union._layout.sections[1]
        claims = zip(self._parts, brought, self._limits, strict=True)
        if not all(self._call(scripts.RESERVE, list(claims))):
            raise self._full("cannot hold the upload")
        source = scripts.merge(8 * self._geometry.block_words)
        for part, at, piece in self._pieces(bits):
            self._call(source, [(part, at, piece.tobytes())])
        self._room = np.subtract(self._limits, self._counts())

    def __repr__(self) -> str:
        promise = f"capacity={self.capacity}, error_rate={self.error_rate}"
        return f"RedisBloomFilter({self.name!r}, {promise}, size_bytes={self.size_bytes})"

    def _call(self, source: bytes, calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Each call is a part, then the script's arguments."""
        sent = [script(source, part.key, part.marker, *rest) for part, *rest in calls]
        replies = self._server.all(sent)
        if None in replies:
            raise parts.lost(sent[replies.index(None)].key)
        return replies

    def _counts(self) -> list[int]:
        return self._call(scripts.COUNT, [(part,) for part in self._parts])

    def _shares(self, keys: int) -> list[int]:
        return [part.share(keys, self.size_bytes) for part in self._parts]

    def _pieces(self, bits: Any) -> Iterator[tuple[Part, int, Any]]:
        """Views of the bits, each with its part and its position in that string."""
        for part in self._parts:
            for at in range(part.start, part.end, TRANSFER_BYTES):
                piece = bits[at : min(at + TRANSFER_BYTES, part.end)]
                yield part, scripts.HEADER_BYTES + at - part.start, piece

    def _full(self, state: str) -> FilterFullError:
        return FilterFullError(
            f"the Redis filter {self.name!r} {state}: it was sized for {self.capacity:,} keys at "
            f"an error rate of {self.error_rate:g}; make one with a larger capacity (only a local "
            "ScalableBloomFilter grows)"
        )

    def _hash(self, key: Key) -> Hashes:
        return np.array([core.hash_one(key, self._hash_key)], np.uint64)

    def _hash_in_rounds(self, keys: Keys, adding: bool) -> Iterator[Hashes]:
        source: Any = batch(keys)
        if isinstance(source, tuple):
            hashes = core.hash_many(source, self._hash_key, 1)
            yield np.frombuffer(hashes, np.uint64).reshape(-1, 2)
            return
        rest = iter(source)
        while True:
            # A key that is read from an iterator and then refused would be lost to the caller.
            sure = int(self._room.min()) if adding and rest is source else ROUND_KEYS
            taken: list[Key] = []
            try:
                taken.extend(islice(rest, min(max(sure, 1), ROUND_KEYS)))
                hashed = hash_many(taken, self._hash_key)
            except Exception:
                yield from map(self._hash, taken)  # The keys before the bad one still count.
                raise
            if not taken:
                return
            yield hashed

    def _run(self, keys: Keys, *, adding: bool) -> Mask:
        absent = bytearray()
        try:
            for hashes in self._hash_in_rounds(keys, adding):
                while len(hashes):
                    answers, full = self._round(hashes[:ROUND_KEYS], adding=adding)
                    absent += answers.data
                    if full:
                        raise self._full("is full")
                    hashes = hashes[len(answers) :]
        except BaseException as error:
            name_position(error, len(absent))
            done = np.frombuffer(absent, np.bool_)
            vars(error).update(consumed=len(done), answers=done if adding else ~done)
            raise
        return np.frombuffer(absent, np.bool_)

    def _round(self, hashes: Hashes, *, adding: bool) -> tuple[Mask, bool]:
        """One exchange with each node: whether each of some leading keys was absent, and whether
        the key after them was refused."""
        regions = np.frombuffer(probes.regions(self._params, hashes), np.uint64)
        owners = np.searchsorted(self._first_regions, regions, "right") - 1
        places = {part: np.flatnonzero(owners == part) for part in set(owners.tolist())}
        end = len(hashes)
        if adding and len(places) > 1:
            # Other parts must not take keys that come after one which is refused.
            rooms = {part: max(self._room[part], 0) for part in places}
            last = (at[rooms[part]] for part, at in places.items() if len(at) > rooms[part])
            end = min(last, default=end - 1) + 1
            places = {part: at[at < end] for part, at in places.items() if at[0] < end}

        calls = []
        for index, at in places.items():
            part, limit = self._parts[index], self._limits[index] if adding else -1
            shift = scripts.HEADER_BYTES - part.start
            calls.append((part, probes.describe(self._params, hashes[at], shift), limit))
        source = scripts.probe(8 * self._geometry.block_words, self._geometry.probes)
        absent = np.zeros(end, np.bool_)
        for index, (count, answers) in zip(places, self._call(source, calls), strict=True):
            at = places[index]
            absent[at[: len(answers)]] = np.frombuffer(answers, np.bool_)
            if len(answers) < len(at):
                end = min(end, at[len(answers)])
            self._room[index] = self._limits[index] - count
        return absent[:end], end < len(absent)
