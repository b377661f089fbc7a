"""The default filter, in memory or in a file that several processes write."""

from typing import Any, Self

from maybeset._native.bloom import Bloom
from maybeset.arguments import positive_int, probability
from maybeset.filters import geometry
from maybeset.filters.bitset import BitsetFilter
from maybeset.filters.geometry import Geometry
from maybeset.secret import derive
from maybeset.shareable import Shareable
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section, allocate
from maybeset.structure import Layout


def empty_sections(sized: Geometry) -> tuple[Section, Section]:
    return allocate(8), allocate(sized.size_bytes)


class BloomFilter(Shareable, BitsetFilter, Bloom):
    """Never forgets a key, and reports an absent one at `error_rate` at most, up to `capacity`.

    It takes a few more keys than that, and raises FilterFullError before the rate would double.
    With `secret` (16 bytes or more), nobody who lacks it can craft false positives.
    """

    _kind = "bloom"
    _fixed_params = "capacity", "error_rate"

    def __init__(
        self, capacity: int, error_rate: float = 0.01, *, secret: bytes | None = None
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate)
        sized = geometry.size(capacity, error_rate)
        params = {"capacity": capacity, "error_rate": error_rate, **sized._asdict()}
        self._start(Layout(params, empty_sections(sized), derive(secret)))

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        positive_int("capacity", layout.params["capacity"])
        probability("error_rate", layout.params["error_rate"])
        return super()._from_layout(layout, **options)

    @classmethod
    def open(
        cls,
        path: StrPath,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        secret: bytes | None = None,
    ) -> Self:
        """Opens a file that any number of processes may write at once, creating it if need be.

        An existing file is never wiped: a `capacity` or `error_rate` other than its own raises
        IncompatibleError. An added key survives the death of its process at once, and a power
        cut after `flush` or `close`. A pickle or a fork of the filter writes to the same file.
        """
        return cls._open(path, {"capacity": capacity, "error_rate": error_rate}, secret)

    def _erase(self, layout: Layout) -> None:
        self._before_losing_keys()
        super()._erase(layout)

    def _before_losing_keys(self) -> None:
        """Resets a shared file's note, in which gates record that the filter is complete."""
        if self._file:
            self._file.write_note(0)

    @property
    def capacity(self) -> int:
        """The number of distinct keys up to which `error_rate` holds."""
        return int(self._params["capacity"])

    @property
    def bits(self) -> int:
        return 8 * Geometry.of(self._params).size_bytes

    @property
    def hashes(self) -> int:
        return Geometry.of(self._params).hashes

    @property
    def estimated_error_rate(self) -> float:
        return geometry.measure_rate(Geometry.of(self._params), self._layout.sections[1])

    def _combine_bits(self, mine: Layout, theirs: Layout, *, union: bool) -> None:
        if not union:
            self._before_losing_keys()
        super()._combine_bits(mine, theirs, union=union)

    def _union_fits(self, mine: Section, theirs: Section) -> bool:
        rate = geometry.measure_rate(Geometry.of(self._params), mine, theirs)
        return rate <= geometry.overfill_rate(self.error_rate)
