"""Filters whose parts are lists of Bloom filters: one that grows, and one that also forgets.

A part's head names its layers, which lie in the head's slot, so an add is still one atomic script.
The server only probes. A client plans each change of a head, which is made if no other came first.
"""

import json
import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from maybeset._native import probes
from maybeset.core.arguments import positive_int, probability
from maybeset.errors import FilterFullError
from maybeset.filters import geometry
from maybeset.filters.geometry import Geometry
from maybeset.integrations.redis import key_names, layer_scripts, scripts, server_memory
from maybeset.integrations.redis.filter_parts import (
    ROUND_KEYS,
    Estimates,
    FilterPart,
    Hashes,
    Operation,
    Round,
    Stored,
    group,
    lost,
)
from maybeset.integrations.redis.layer_scripts import BLOCK_BYTES, HEAD_TEXT_AT, LAYER_HEADER_BYTES
from maybeset.integrations.redis.steps import Command, Steps, command

# A cluster moves a string in one blocking step, so a layer is limited to 128 MiB.
MAX_LAYER_BLOCKS = 1 << 21
MAX_PROBES = 32


class Layer(NamedTuple):
    """One Bloom filter of a part, in a Redis string of its own."""

    place: int
    """The number at the end of the layer's Redis key."""
    blocks: int
    limit: int
    """The number of keys that the layer accepts."""
    epoch: int


class Head(NamedTuple):
    """The list of a part's layers. Each change of it raises `revision`."""

    revision: int
    epoch: int | None
    """For a window filter, the number of the period in which the part was last used."""
    layers: tuple[Layer, ...]
    """The layers, oldest first."""

    def text(self) -> str:
        return json.dumps({"epoch": self.epoch, "layers": self.layers})


def parse_head(key: str, raw: bytes) -> Head:
    try:
        fields = json.loads(raw[HEAD_TEXT_AT:])
        layers = tuple(Layer(*map(int, numbers)) for numbers in fields["layers"])
        if not all(0 < layer.blocks <= MAX_LAYER_BLOCKS for layer in layers):
            raise ValueError("no layer has that size")
        revision = int.from_bytes(raw[scripts.MARKER_BYTES : scripts.HEADER_BYTES], "little")
        return Head(revision, None if fields["epoch"] is None else int(fields["epoch"]), layers)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise lost(key) from error


def fewest_probes(error_rate: float) -> int:
    """Returns the fewest probes that cost little extra memory, as each is a call in a script."""
    counts = range(1, 3 + min(int(-math.log10(error_rate) / 2), MAX_PROBES - 2))
    blocks = {count: geometry.fewest_blocks(10**6, error_rate, 8, count) for count in counts}
    return min(n for n in counts if blocks[n] <= geometry.SIZE_ALLOWANCE * min(blocks.values()))


class Layered(Stored):
    renews: ClassVar[bool]
    """Whether an add puts a key in the last layer though an older one has it."""

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        super().__init__(name, described)
        probability("error_rate", self.params["error_rate"])
        if (probe_count := positive_int("probes", self.params["probes"])) > MAX_PROBES:
            raise ValueError("too many probes")
        self._probes = probe_count
        self.parts = [
            FilterPart(key_names.head_key(name, index), self.marker(index), scripts.HEADER_BYTES)
            for index in range(described["parts"])
        ]
        # Each part's head, as last heard. No real head has revision -1, so the first call fetches
        # it.
        self._heads = [Head(-1, None, ())] * len(self.parts)

    @abstractmethod
    def _layer_promise(self, index: int, number: int) -> tuple[int, float]:
        """Returns the capacity and error rate of a part's layer, by its number within its epoch."""

    def _times(self, head: Head) -> tuple[object, object]:
        """Returns when the head's epoch ends and the time now, as the scripts take."""
        return "", ""

    def _aged(self, head: Head, now: float) -> Head:
        """Returns the head for the epoch at `now`, without the layers that have expired."""
        return head

    def first_sizes(self) -> list[int]:
        # The first layers of all parts are alike. Each is made when a key needs it.
        return [_string_bytes(self._next_layer(0, Head(0, None, ())))] * len(self.parts)

    def creation(self, index: int) -> Command:
        part, text = self.parts[index], Head(0, None, ()).text().encode()
        return command(
            "SET", part.key, part.marker + bytes(8) + b" " * scripts.STAMP_BYTES + text, "NX"
        )

    def refresh(self) -> Steps[None]:
        yield from self.estimates()

    def sure_room(self) -> int:
        return ROUND_KEYS

    def estimates(self) -> Steps[Estimates]:
        count, rate, size_bytes = 0, 0.0, 0
        waiting = set(range(len(self.parts)))
        while waiting:
            heads = {index: self._heads[index] for index in waiting}
            calls = [self._call(index, head, layer_scripts.COUNTS) for index, head in heads.items()]
            for (index, head), reply in zip(
                heads.items(), (yield from self.call(calls)), strict=True
            ):
                if (yield from self._was_current(index, head, reply)):
                    waiting.remove(index)
                    for layer, held, moved in zip(head.layers, *reply, strict=True):
                        shape = Geometry(1, layer.blocks, 8, self._probes, layer.limit)
                        count += held - moved
                        rate += geometry.expected_rate(shape, held) / len(self.parts)
                        size_bytes += shape.size_bytes
        return Estimates(max(count, 0), rate, size_bytes)

    def clear(self) -> Steps[None]:
        for index in range(len(self.parts)):
            emptied = False
            while not emptied:
                head = self._heads[index]
                emptied = yield from self._replace(index, head, Head(0, None, ()), None, "unstamp")

    def round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        adding, for_gate = purpose is Operation.ADD, purpose is Operation.RULE_OUT
        source = layer_scripts.probe(
            self._probes, adding=adding, renewing=self.renews, for_gate=for_gate
        )
        absent, incomplete = np.zeros(len(hashes), np.bool_), False
        waiting = group(
            (hashes[:, 0] >> np.uint64(32)) * np.uint64(len(self.parts)) >> np.uint64(32)
        )
        while waiting:
            try:
                heads = {index: self._heads[index] for index in waiting}
                calls = [
                    self._probe(index, head, source, hashes[waiting[index]])
                    for index, head in heads.items()
                ]
                replies, full = (yield from self.call(calls)), []
                for (index, head), reply in zip(heads.items(), replies, strict=True):
                    if reply == 0:
                        incomplete = True
                        del waiting[index]
                    elif (yield from self._was_current(index, head, reply)):
                        answers, at = np.frombuffer(reply[1], np.bool_), waiting.pop(index)
                        absent[at[: len(answers)]] = answers
                        if len(answers) < len(at):
                            waiting[index] = at[len(answers) :]
                            full.append(index)
                for index in full:
                    head = heads[index]
                    yield from self._replace(index, head, head, self._next_layer(index, head))
            except (MemoryError, FilterFullError) as refusal:
                return Round(absent[: min(at[0] for at in waiting.values())], refusal)
        return Round(absent, incomplete=incomplete)

    def _call(self, index: int, head: Head, source: bytes, *arguments: Any) -> Command:
        part = self.parts[index]
        keys = [key_names.layer_key(part.key, layer.place) for layer in head.layers]
        return part.call(source, head.revision, *self._times(head), *arguments, other_keys=keys)

    def _probe(self, index: int, head: Head, source: bytes, hashes: Hashes) -> Command:
        blocks = np.array([layer.blocks for layer in head.layers], np.uint64)
        records = probes.describe_layers(hashes, blocks, self._probes, LAYER_HEADER_BYTES)
        is_open = head.layers and head.layers[-1].epoch == (head.epoch or 0)
        limit = head.layers[-1].limit if is_open else 0
        return self._call(index, head, source, records, limit, self.parts[index].stamp_at)

    def _was_current(self, index: int, head: Head, reply: Any) -> Steps[bool]:
        """Returns whether the script ran with the current head. If not, it updates the head."""
        if isinstance(reply, bytes):
            self._heads[index] = parse_head(self.parts[index].key, reply)
            return False
        if len(reply) == 1:
            yield from self._replace(index, head, self._aged(head, float(reply[0])), None)
            return False
        return True

    def _next_layer(self, index: int, head: Head) -> Layer:
        if not (free := set(range(key_names.MAX_LAYERS)) - {layer.place for layer in head.layers}):
            raise FilterFullError(
                f"the Redis filter {self.name!r} has all the layers that it can have; make one "
                "with a larger first capacity"
            )
        epoch = head.epoch or 0
        limit, rate = self._layer_promise(index, sum(each.epoch == epoch for each in head.layers))
        while (blocks := geometry.fewest_blocks(limit, rate, 8, self._probes)) > MAX_LAYER_BLOCKS:
            limit = limit * MAX_LAYER_BLOCKS // blocks * 99 // 100
        return Layer(min(free), blocks, limit, epoch)

    def _replace(
        self, index: int, old: Head, new: Head, added: Layer | None, *options: str
    ) -> Steps[bool]:
        """Replaces the head `old` by `new`, with the layer `added` if given.

        It returns False if another client changed the head first.
        """
        part, size = self.parts[index], 0
        changed = [layer for layer in old.layers if layer not in new.layers]
        if added:
            size, new = _string_bytes(added), new._replace(layers=(*new.layers, added))
            changed.append(added)
            try:
                yield from server_memory.require_room(self.name, [part.key], [size])
            except MemoryError:
                # The memory may have gone to this very layer, which another client made.
                (reply,) = yield from self.call([self._call(index, old, layer_scripts.COUNTS)])
                if (yield from self._was_current(index, old, reply)):
                    raise
                return False
        keys = [key_names.layer_key(part.key, layer.place) for layer in changed]
        sent = part.call(
            layer_scripts.REPLACE, old.revision, new.text(), size, *options, other_keys=keys
        )
        (reply,) = yield from self.call([sent])
        made = isinstance(reply, list)
        self._heads[index] = parse_head(part.key, reply[0] if made else reply)
        return made


def _string_bytes(layer: Layer) -> int:
    return LAYER_HEADER_BYTES + layer.blocks * BLOCK_BYTES
