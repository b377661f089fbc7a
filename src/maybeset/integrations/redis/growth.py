"""How the growing filter and the window filter size their layers, and when a layer expires."""

import math
from collections.abc import Callable
from typing import Any

from maybeset.core.arguments import positive_int, positive_seconds
from maybeset.filters import geometry
from maybeset.filters.scalable import INITIAL_CAPACITY
from maybeset.integrations.redis.filter_parts import CLUSTER_PARTS, SERVER_PARTS
from maybeset.integrations.redis.layers import MAX_LAYER_BLOCKS, Head, Layered, fewest_probes

# Each layer costs every call a read on the server, so a new one multiplies a part's capacity by 4.
GROWTH = 4
# A filter for this many keys takes about 2 MB.
_SMALL_KEYS = 1 << 20
# A key is remembered for the rest of its epoch and this many more, which make up the window.
EPOCHS = 4
# A window filter has a part for each so many keys of its capacity, up to the usual number.
_WINDOW_PART_KEYS = 250_000


def _layer_rate(error_rate: float, tightening: float, number: int) -> float:
    """Returns a layer's error rate. The rates fall geometrically, and sum to under `error_rate`."""
    return geometry.TARGET_SHARE * error_rate * (1 - tightening) * tightening**number


def _layer_capacity(first_keys: float, number: int, stretch: float = 1) -> int:
    if number == 0:  # A part's count of keys varies by its square root.
        return math.ceil(first_keys + 4 * math.sqrt(first_keys))
    return math.ceil(stretch * max(first_keys, 16) * (GROWTH - 1) * math.pow(GROWTH, number - 1))


def _design(first_keys: int, rates: Callable[[int], float], fewest_parts: int) -> tuple[int, int]:
    """Returns the probes for a key, chosen for the early layers, and the number of parts."""
    geometry.require_possible(first_keys)
    probes = fewest_probes(rates(2))
    blocks = geometry.fewest_blocks(first_keys, rates(0), 8, probes)
    return probes, max(fewest_parts, math.ceil(1.02 * blocks / MAX_LAYER_BLOCKS))


class ScalableLayers(Layered):
    """A RedisScalableBloomFilter on the server. A part gets a new layer when its last is full."""

    format = "maybeset scalable"
    needs = "create=True"
    renews = False
    _TIGHTENING = 0.85

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        super().__init__(name, described)
        positive_int("initial_capacity", self.params["initial_capacity"])

    @classmethod
    def design(cls, wanted: dict[str, Any], clustered: bool) -> tuple[dict[str, Any], int]:
        params = {"initial_capacity": INITIAL_CAPACITY, "error_rate": 0.01, **wanted}
        probes, parts = _design(
            params["initial_capacity"],
            lambda number: _layer_rate(params["error_rate"], cls._TIGHTENING, number),
            CLUSTER_PARTS if clustered else SERVER_PARTS,
        )
        return {**params, "probes": probes}, parts

    def _layer_promise(self, index: int, number: int) -> tuple[int, float]:
        # The parts grow at different times, so the whole grows in small steps.
        stretch = GROWTH ** ((index + 0.5) / len(self.parts) - 0.5)
        first_keys = self.params["initial_capacity"] / len(self.parts)
        rate = _layer_rate(self.params["error_rate"], self._TIGHTENING, number)
        if number and self.params["initial_capacity"] * GROWTH**2 <= _SMALL_KEYS:
            # A small filter merges two layers: the first would save little memory, and slow every
            # call.
            both = sum(_layer_capacity(first_keys, each, stretch) for each in (1, 2))
            return both if number == 1 else _layer_capacity(first_keys, number + 1, stretch), rate
        return _layer_capacity(first_keys, number, stretch), rate


class WindowLayers(Layered):
    """A RedisWindowFilter on the server.

    Time is divided into epochs of a quarter of the window. Each epoch has layers of its own, and
    the first of those is sized for even traffic.
    """

    format = "maybeset window"
    needs = "a capacity and a window"
    renews = True
    _TIGHTENING = 0.7

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        super().__init__(name, described)
        positive_int("capacity", self.params["capacity"])
        self._epoch_seconds = positive_seconds("window", self.params["window"]) / EPOCHS

    @classmethod
    def design(cls, wanted: dict[str, Any], clustered: bool) -> tuple[dict[str, Any], int]:
        params = {"error_rate": 0.01, **wanted}
        usual = CLUSTER_PARTS if clustered else SERVER_PARTS
        probes, parts = _design(
            -(-params["capacity"] // EPOCHS),
            lambda number: cls._rate(params["error_rate"], number),
            min(usual, -(-params["capacity"] // _WINDOW_PART_KEYS)),
        )
        return {**params, "probes": probes}, parts

    @classmethod
    def _rate(cls, error_rate: float, number: int) -> float:
        return _layer_rate(error_rate / (EPOCHS + 1), cls._TIGHTENING, number)

    def _layer_promise(self, index: int, number: int) -> tuple[int, float]:
        first_keys = self.params["capacity"] / EPOCHS / len(self.parts)
        return _layer_capacity(first_keys, number), self._rate(self.params["error_rate"], number)

    def _times(self, head: Head) -> tuple[object, object]:
        ends = -math.inf if head.epoch is None else (head.epoch + 1) * self._epoch_seconds
        if self.clock is None:
            return ends, ""
        if not math.isfinite(now := float(self.clock())):
            raise ValueError(f"the clock gave {now}, which is no time")
        return ends, now

    def _aged(self, head: Head, now: float) -> Head:
        epoch = math.floor(now / self._epoch_seconds)
        if head.epoch is not None:
            epoch = max(epoch, head.epoch + 1)  # The division may round the other way.
        return Head(
            0, epoch, tuple(layer for layer in head.layers if layer.epoch >= epoch - EPOCHS)
        )
