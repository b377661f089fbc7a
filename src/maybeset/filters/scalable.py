"""A Bloom filter that grows."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from maybeset._native.bloom import Scalable
from maybeset.core.arguments import positive_int, probability
from maybeset.core.secret import derive
from maybeset.core.structure import Layout, require_plausible_capacity
from maybeset.filters import geometry
from maybeset.filters.base import MutableFilter
from maybeset.filters.bloom import empty_sections
from maybeset.filters.geometry import Geometry
from maybeset.storage.memory import Section

# Each layer's rate is this share of the one before, so all of them sum to less than the promise.
TIGHTENING = 0.9
INITIAL_CAPACITY = 65_536


def _layer_capacity(initial_capacity: int, index: int) -> int:
    """Each layer after the first doubles the capacity of the whole."""
    return initial_capacity << max(index - 1, 0)


def size_layer(initial_capacity: int, error_rate: float, index: int) -> Geometry:
    capacity = _layer_capacity(initial_capacity, index)
    rate = error_rate * (1 - TIGHTENING) * TIGHTENING**index
    return geometry.size(capacity, rate)._replace(limit=capacity)


def _with_next_layer(layout: Layout) -> Layout:
    params = layout.params
    layer = size_layer(params["initial_capacity"], params["error_rate"], len(params["layers"]))
    return layout._replace(
        params={**params, "layers": [*params["layers"], layer._asdict()]},
        sections=(*layout.sections, *empty_sections(layer)),
    )


class ScalableBloomFilter(MutableFilter, Scalable):
    """A Bloom filter that grows, for when the number of keys is not known.

    It never forgets a key, and keeps its error rate at any size. It adds a layer whenever it is
    full; repeated keys never grow it.

    Args:
        error_rate: The highest chance that a key which was never added is reported as present.
        initial_capacity: The number of keys that the first layer holds. A value near the final
            number saves memory and time.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> seen = ms.ScalableBloomFilter(initial_capacity=100)
        >>> seen.update(range(10_000))
        >>> 9_999 in seen
        True
    """

    _kind = "scalable"

    def __init__(
        self,
        *,
        error_rate: float = 0.01,
        initial_capacity: int = INITIAL_CAPACITY,
        secret: bytes | None = None,
    ) -> None:
        params = {
            "initial_capacity": positive_int("initial_capacity", initial_capacity),
            "error_rate": probability("error_rate", error_rate),
            "layers": [],
        }
        self._start(_with_next_layer(Layout(params, (), derive(secret))))

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        params = layout.params
        positive_int("initial_capacity", operator.index(params["initial_capacity"]))
        probability("error_rate", params["error_rate"])
        if len(layout.sections) != 2 * len(params["layers"]):
            raise ValueError("each layer has two sections")
        for index, bits in enumerate(layout.sections[1::2]):
            require_plausible_capacity(bits, _layer_capacity(params["initial_capacity"], index))
        return super()._from_layout(layout, **options)

    def _make_room(self) -> None:
        with self._writing() as layout:
            # Another thread may have grown it already.
            if layout.sections[-2].view(np.uint64)[0] >= layout.params["layers"][-1]["limit"]:
                self._replace_layout(_with_next_layer(layout))

    def clear(self) -> None:
        """Forgets every key, and shrinks the filter to its first size.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            bare = layout._replace(params={**layout.params, "layers": []}, sections=())
            self._replace_layout(_with_next_layer(bare))

    def _compared_sections(self, layout: Layout) -> Sequence[Section]:
        return layout.sections[1::2]

    @property
    def capacity(self) -> int:
        """The number of keys at which it next grows."""
        return sum(layer["limit"] for layer in self._params["layers"])

    @property
    def estimated_count(self) -> int:
        """The number of adds that returned True.

        False positives make it low by `error_rate` at most.
        """
        return sum(int(count.view(np.uint64)[0]) for count in self._layout.sections[::2])

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter holds now."""
        layout = self._layout
        layers = zip(layout.params["layers"], layout.sections[1::2], strict=True)
        rates = (geometry.measure_rate(Geometry.of(layer), bits) for layer, bits in layers)
        return abs(math.expm1(sum(math.log1p(-min(rate, 1 - 1e-16)) for rate in rates)))
