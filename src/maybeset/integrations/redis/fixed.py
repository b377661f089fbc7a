"""A Bloom filter of a fixed size. Each part is one string, with some of its regions of bits."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from maybeset._native import probes
from maybeset.core.arguments import positive_int, probability
from maybeset.core.secret import Secret
from maybeset.core.structure import Layout
from maybeset.errors import FilterFullError
from maybeset.filters import geometry
from maybeset.filters.bloom import BloomFilter, empty_sections
from maybeset.filters.geometry import Geometry
from maybeset.integrations.redis import key_names, scripts
from maybeset.integrations.redis.filter_parts import (
    CLUSTER_PARTS,
    SERVER_PARTS,
    Estimates,
    FilterPart,
    Hashes,
    Operation,
    Round,
    Stored,
    group,
)
from maybeset.integrations.redis.steps import Command, Steps

# A cluster moves a string in one blocking step, so a part is limited to 128 MiB.
MAX_PART_REGIONS = 64
# Uploads and downloads go in chunks of this size, which keeps a script to a few milliseconds.
TRANSFER_BYTES = 1 << 18


class FixedBits(Stored):
    """A RedisBloomFilter on the server. It has the `params` and bits of the same `BloomFilter`."""

    format = "maybeset bloom"
    needs = "a capacity"

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        super().__init__(name, described)
        probability("error_rate", self.params["error_rate"])
        for field in ("capacity", *Geometry._fields):
            positive_int(field, self.params[field])
        self.geometry = sized = Geometry.of(self.params)
        if (count := described["parts"]) > sized.regions:
            raise ValueError("more parts than regions")
        edges = [sized.regions * index // count for index in range(count + 1)]
        self._first_regions = np.array(edges[:-1], np.uint64)
        # The bytes of the filter that each part holds, from a start to an end.
        self._spans = list(pairwise(edge * (sized.size_bytes // sized.regions) for edge in edges))
        self.parts = [
            FilterPart(key_names.part_key(name, index), self.marker(index), stamp_at=size)
            for index, size in enumerate(self.first_sizes())
        ]
        self._limits = self._shares(sized.limit)
        # The keys that each part can still take, as last heard. Others may have added some since.
        self._room = np.array(self._limits)

    @classmethod
    def design(cls, wanted: dict[str, Any], clustered: bool) -> tuple[dict[str, Any], int]:
        capacity, error_rate = wanted["capacity"], wanted.get("error_rate", 0.01)
        sized = geometry.size(capacity, error_rate)
        # Each part refuses keys at its share of the limit. A part's count of keys varies by its
        # square root, so parts must be large enough that five deviations fit in the headroom.
        headroom = max(sized.limit / capacity - 1, 0.005)
        even = int(capacity / (5 / headroom) ** 2)
        usual = CLUSTER_PARTS if clustered else SERVER_PARTS
        count = max(min(sized.regions, usual, even), -(-sized.regions // MAX_PART_REGIONS))
        return {"capacity": capacity, "error_rate": error_rate, **sized._asdict()}, count

    def first_sizes(self) -> list[int]:
        return [scripts.HEADER_BYTES + end - start for start, end in self._spans]

    def creation(self, index: int) -> Command:
        return self.parts[index].call(scripts.CREATE, self.parts[index].stamp_at)

    def refresh(self) -> Steps[None]:
        counts = yield from self.call([part.call(scripts.COUNT) for part in self.parts])
        self._room = np.subtract(self._limits, counts)

    def sure_room(self) -> int:
        return int(self._room.min())

    def estimates(self) -> Steps[Estimates]:
        count = sum((yield from self.call([part.call(scripts.COUNT) for part in self.parts])))
        rate = geometry.expected_rate(self.geometry, count)
        return Estimates(count, rate, self.geometry.size_bytes)

    def clear(self) -> Steps[None]:
        for part in self.parts:
            yield from self.call([part.call(scripts.CLEAR, part.stamp_at)])
        self._room = np.array(self._limits)

    def round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        adding, for_gate = purpose is Operation.ADD, purpose is Operation.RULE_OUT
        regions = np.frombuffer(probes.regions(self.params, hashes), np.uint64)
        places = group(np.searchsorted(self._first_regions, regions, "right") - 1)
        end = len(hashes)
        if adding and len(places) > 1:
            # Other parts must not take keys that come after one which is refused.
            rooms = {part: max(self._room[part], 0) for part in places}
            last = (at[rooms[part]] for part, at in places.items() if len(at) > rooms[part])
            end = min(last, default=end - 1) + 1
            places = {part: at[at < end] for part, at in places.items() if at[0] < end}

        source = scripts.probe(8 * self.geometry.block_words, self.geometry.probes, for_gate)
        calls = []
        for index, at in places.items():
            part, limit = self.parts[index], self._limits[index] if adding else -1
            shift = scripts.HEADER_BYTES - self._spans[index][0]
            bits = probes.describe(self.params, hashes[at], shift)
            calls.append(part.call(source, bits, limit, *[part.stamp_at] * for_gate))
        replies = yield from self.call(calls)

        absent = np.zeros(end, np.bool_)
        for (index, at), reply in zip(places.items(), replies, strict=True):
            if not reply:
                continue
            count, answers = reply
            self._room[index] = room = self._limits[index] - count
            # A full part may have refused a key that the store now holds.
            if room > 0 or not for_gate:
                absent[at[: len(answers)]] = np.frombuffer(answers, np.bool_)
            if len(answers) < len(at):
                end = min(end, at[len(answers)])
        refusal = self._full("is full") if end < len(absent) else None
        return Round(absent[:end], refusal, incomplete=0 in replies)

    def download(self, secret: Secret | None) -> Steps[BloomFilter]:
        count, bits = empty_sections(self.geometry)
        for part, at, piece in self._pieces(bits):
            (stored,) = yield from self.call([part.call(scripts.READ, at, at + piece.nbytes - 1)])
            piece[:] = np.frombuffer(stored, np.uint8)
        held = (yield from self.estimates()).keys
        count.view(np.uint64)[0] = min(held, self.geometry.limit)
        return BloomFilter._from_layout(Layout(self.params, (count, bits), secret))

    def upload(self, local: BloomFilter, secret: Secret | None) -> Steps[None]:
        if not isinstance(local, BloomFilter):
            raise TypeError(f"expected a BloomFilter, not {type(local).__name__}")
        union = yield from self.download(secret)
        # Keys are estimated from the bits, as the server's count may include an unfinished upload.
        before = union.estimated_count
        union |= local
        held = int(local._layout.sections[0].view(np.uint64)[0])
        brought = self._shares(min(max(union.estimated_count - before, 0), held))
        claims = zip(self.parts, brought, self._limits, strict=True)
        granted = yield from self.call(
            [part.call(scripts.RESERVE, *rest) for part, *rest in claims]
        )
        if not all(granted):
            raise self._full("cannot hold the upload")
        source = scripts.merge(8 * self.geometry.block_words)
        for part, at, piece in self._pieces(union._layout.sections[1]):
            yield from self.call([part.call(source, at, piece.tobytes())])
        yield from self.refresh()

    def _shares(self, keys: int) -> list[int]:
        """Divides a number of keys among the parts in proportion to their sizes, exactly."""
        whole = self.geometry.size_bytes
        return [keys * end // whole - keys * start // whole for start, end in self._spans]

    def _pieces(self, bits: Any) -> Iterator[tuple[FilterPart, int, Any]]:
        """Yields each chunk of `bits` after its part and its offset in that part's string."""
        for part, (start, end) in zip(self.parts, self._spans, strict=True):
            for at in range(start, end, TRANSFER_BYTES):
                piece = bits[at : min(at + TRANSFER_BYTES, end)]
                yield part, scripts.HEADER_BYTES + at - start, piece

    def _full(self, state: str) -> FilterFullError:
        return FilterFullError(
            f"the Redis filter {self.name!r} {state}: it was sized for {self.params['capacity']:,} "
            f"keys at an error rate of {self.params['error_rate']:g}; make one with a larger "
            "capacity, or a RedisScalableBloomFilter, which grows"
        )
