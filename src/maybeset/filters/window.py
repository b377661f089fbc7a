"""A filter that forgets keys as they age."""

from typing import Any, Self

import numpy as np

from maybeset._native.window import Window
from maybeset.core.arguments import positive_int, positive_seconds, probability
from maybeset.core.clocked import Clock, Clocked
from maybeset.core.secret import derive
from maybeset.core.structure import Layout, require_plausible_capacity
from maybeset.filters import buckets
from maybeset.filters.base import MutableFilter
from maybeset.filters.buckets import BucketShape
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import allocate

# This leaves fingerprint bits for the stricter rates of later layers.
LOWEST_ERROR_RATE = 1e-12
TAG_BITS = 3
# These are the sizes and offsets of `Timeline` and a layer's counts in
# native/kernel/filters/window.hpp.
_TIMELINE_BYTES, _COUNTS_BYTES = 80, 64
_OPEN_BYTE, _LATEST_BYTE, _BLOCKED_BYTE, _CHANGING_BYTE = 72, 75, 76, 77
_EPOCHS_PER_WINDOW = 4.9
# The first layer's share of the error rate. The others split the rest, each taking this share of
# the one before, so all of them sum to less than the promise.
_FIRST_SHARE, _TIGHTENING = 0.75, 0.8


def size_layer(capacity: int, error_rate: float, index: int) -> BucketShape:
    """Returns the shape of the layer at `index`.

    Two bursts that are a window apart are both remembered for a while, so the first layer holds
    twice the capacity. Each later layer doubles the total.
    """
    later_share = (1 - _FIRST_SHARE) * (1 - _TIGHTENING) * _TIGHTENING ** (index - 1)
    share = later_share if index else _FIRST_SHARE
    return buckets.size(capacity << max(index, 1), error_rate * share, TAG_BITS)


def size_bytes(first_layer: BucketShape) -> int:
    """Returns the size of a filter that has not grown past its first layer."""
    return _TIMELINE_BYTES + _COUNTS_BYTES + first_layer.size_bytes(TAG_BITS)


def _first_layers(layout: Layout, count: int) -> Layout:
    params = {**layout.params, "layers": layout.params["layers"][:count]}
    return layout._replace(params=params, sections=layout.sections[: 1 + 2 * count])


def _with_next_layer(layout: Layout) -> Layout:
    params, layers = layout.params, layout.params["layers"]
    shape = size_layer(int(params["capacity"]), params["error_rate"], len(layers))
    buckets.require_addressable(shape)
    sections = *layout.sections, allocate(_COUNTS_BYTES), allocate(shape.size_bytes(TAG_BITS))
    return Layout({**params, "layers": [*layers, shape._asdict()]}, sections, layout.secret)


def _checked(capacity: int, error_rate: float, window: float) -> dict[str, Any]:
    return {
        "capacity": positive_int("capacity", capacity),
        "error_rate": probability("error_rate", error_rate, LOWEST_ERROR_RATE),
        "window": positive_seconds("window", window),
    }


class WindowFilter(Clocked, MutableFilter, Window):
    """A filter that forgets each key some time after its last `add`.

    It remembers a key for at least `window` seconds, and forgets it by 1.25 times that. A burst
    past `capacity` grows the filter, which shrinks again afterwards. A clock that steps back can
    only delay forgetting.

    Args:
        capacity: The number of distinct keys expected in any one window.
        error_rate: The highest chance that a forgotten or never added key is reported as present.
        window: The seconds for which a key is remembered.
        clock: A function that returns the time in seconds. The default clock ignores changes to the
            system's time.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> now = 0
        >>> recent = ms.WindowFilter(1000, window=60, clock=lambda: now)
        >>> recent.add("alert-7"), recent.add("alert-7")
        (True, False)
        >>> now = 80
        >>> "alert-7" in recent
        False
    """

    _kind = "window"
    _fixed_params = "capacity", "error_rate", "window"

    def __init__(
        self,
        capacity: int,
        error_rate: float = 0.01,
        *,
        window: float,
        clock: Clock | None = None,
        secret: bytes | None = None,
    ) -> None:
        params = {**_checked(capacity, error_rate, window), "layers": []}
        self._start(_with_next_layer(Layout(params, (allocate(_TIMELINE_BYTES),), derive(secret))))
        self._set_clock(clock)

    @classmethod
    def open(
        cls,
        path: StrPath,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        window: float | None = None,
        clock: Clock | None = None,
        secret: bytes | None = None,
    ) -> Self:
        """Opens a file that any number of processes may use at once, creating it if need be.

        A process that is killed loses no key and blocks nobody. An existing file is never wiped.

        Args:
            path: The local file.
            capacity: As for the constructor. Only a new file needs it.
            error_rate: As for the constructor. The default is the file's, or 0.01 for a new file.
            window: As for the constructor. Only a new file needs it.
            clock: As for the constructor. The clocks of all processes must agree.
            secret: As for the constructor. Every process must give the same one.

        Returns:
            A filter that works on the file in place. Close it, or use it in a `with` block.

        Raises:
            FileNotFoundError: The file does not exist, and `capacity` or `window` was not given.
            IncompatibleError: The file has another kind, parameter or secret.
            CorruptFileError: The file is damaged.
        """
        given = {"capacity": capacity, "error_rate": error_rate, "window": window}
        return cls._open(path, given, secret, clock=clock)

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        _checked(*(layout.params[name] for name in ("capacity", "error_rate", "window")))
        for index, table in enumerate(layout.sections[2::2]):
            require_plausible_capacity(table, int(layout.params["capacity"]) << index)
        return super()._from_layout(layout, **options)

    def _latest_reading(self) -> float | None:
        timeline = self._layout.sections[0]
        if not timeline[_OPEN_BYTE]:
            return None
        epoch = timeline.view(np.float64)[timeline[_LATEST_BYTE] % (1 << TAG_BITS)]
        return float(epoch) * self.window / _EPOCHS_PER_WINDOW

    def _on_file_attached(self) -> None:
        super()._on_file_attached()
        if self._file and self._file.was_abandoned:
            # After a power cut, the counts may be older than the slots. The next add recounts.
            self._layout.sections[0][_CHANGING_BYTE] = 1

    @property
    def capacity(self) -> int:
        """The number of distinct keys in any one window that fit without growing."""
        return int(self._params["capacity"])

    @property
    def window(self) -> float:
        """The seconds for which a key is certainly remembered after its last `add`."""
        return float(self._params["window"])

    def _live_layers(self) -> list[list[float]]:
        """Returns, for each layer, its unexpired fingerprints and its `BucketShape.hash_space`."""
        return np.frombuffer(self._live_counts()).reshape(-1, 2).tolist()

    @property
    def estimated_count(self) -> int:
        """The approximate number of distinct keys that the filter remembers now."""
        return sum(buckets.estimate_count(*layer) for layer in self._live_layers())

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter remembers now."""
        rate = 0.0
        for live, hash_space in self._live_layers():
            rate += (1 - rate) * live / hash_space
        return rate

    def clear(self) -> None:
        """Forgets every key and the clock's readings, and shrinks the filter to its first size.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            bare = _first_layers(layout, 0)._replace(sections=(allocate(_TIMELINE_BYTES),))
            self._replace_layout(_with_next_layer(bare))

    def _make_room(self) -> None:
        """Adds a layer if a key did not fit, and otherwise drops the empty layers at the end.

        Native code calls this in both cases.
        """
        unfit = self._layout
        with self._writing() as layout:
            if layout is not unfit:
                return  # Another thread or process has already resized it.
            timeline, counts = layout.sections[0], layout.sections[1::2]
            if timeline[_BLOCKED_BYTE]:
                timeline[_BLOCKED_BYTE] = 0
                self._replace_layout(_with_next_layer(layout))
            elif not timeline[_CHANGING_BYTE]:
                last_used = max((at for at, layer in enumerate(counts) if layer.any()), default=0)
                if last_used + 1 < len(counts):
                    self._replace_layout(_first_layers(layout, last_used + 1))

    def _repr_fields(self) -> dict[str, object]:
        return {**super()._repr_fields(), "window": self.window}
