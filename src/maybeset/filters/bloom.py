"""The default filter, in memory or in a file that several processes write."""

from typing import Any, Self

from maybeset._native.bloom import Bloom
from maybeset.core.arguments import positive_int, probability
from maybeset.core.secret import derive
from maybeset.core.shareable import Shareable
from maybeset.core.structure import Layout
from maybeset.filters import geometry
from maybeset.filters.bitset import BitsetFilter
from maybeset.filters.geometry import Geometry
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section, allocate


def empty_sections(sized: Geometry) -> tuple[Section, Section]:
    return allocate(8), allocate(sized.size_bytes)


class BloomFilter(Shareable, BitsetFilter, Bloom):
    """A set of fixed size that never forgets a key, and seldom reports one that it was not given.

    `key in filter` is True for every key that was added. Up to `capacity` keys, it is True for any
    other with a chance of `error_rate` at most. The filter takes a few more keys than that, and
    raises FilterFullError before the rate would double. Threads may share it. `a | b` and `a & b`
    combine filters with the same parameters and secret.

    Args:
        capacity: The number of distinct keys up to which `error_rate` holds.
        error_rate: The highest chance that a key which was never added is reported as present.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> seen = ms.BloomFilter(1_000_000, error_rate=0.001)
        >>> seen.add("cat"), seen.add("cat")
        (True, False)
        >>> seen.update(["dog", 42])
        >>> seen.contains_many(["dog", "eel"]).tolist()
        [True, False]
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

        An existing file is never wiped. An added key survives the death of its process at once, and
        a power cut after `flush` or `close`. A pickle or a fork of the filter writes to the same
        file.

        Args:
            path: The local file.
            capacity: As for the constructor. Only a new file needs it.
            error_rate: As for the constructor. The default is the file's, or 0.01 for a new file.
            secret: As for the constructor. Every process must give the same one.

        Returns:
            A filter that works on the file in place. Close it, or use it in a `with` block.

        Raises:
            FileNotFoundError: The file does not exist, and no `capacity` was given.
            IncompatibleError: The file has another kind, capacity, error rate or secret.
            CorruptFileError: The file is damaged.

        Example:
            >>> import maybeset as ms
            >>> with ms.BloomFilter.open("urls.mset", 10_000) as seen:
            ...     seen.add("https://example.com/")
            True
            >>> with ms.BloomFilter.open("urls.mset") as seen:
            ...     "https://example.com/" in seen
            True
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
        """The number of bits, m."""
        return 8 * Geometry.of(self._params).size_bytes

    @property
    def hashes(self) -> int:
        """The number of bits that a key sets, k."""
        return Geometry.of(self._params).hashes

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter holds now."""
        return geometry.measure_rate(Geometry.of(self._params), self._layout.sections[1])

    def _combine_bits(self, mine: Layout, theirs: Layout, *, union: bool) -> None:
        if not union:
            self._before_losing_keys()
        super()._combine_bits(mine, theirs, union=union)

    def _union_fits(self, mine: Section, theirs: Section) -> bool:
        rate = geometry.measure_rate(Geometry.of(self._params), mine, theirs)
        return rate <= geometry.overfill_rate(self.error_rate)
