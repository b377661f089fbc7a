"""The default filter, in memory or in a file that several processes write."""

import atexit
import os
import weakref
from typing import Any, Self

from maybeset._native.bloom import Bloom
from maybeset.arguments import positive_int, probability
from maybeset.errors import IncompatibleError
from maybeset.filters import geometry
from maybeset.filters.bitset import BitsetFilter
from maybeset.filters.geometry import Geometry
from maybeset.secret import Secret, derive
from maybeset.storage import shared
from maybeset.storage.atomic import StrPath
from maybeset.storage.container import Contents
from maybeset.storage.memory import Section, allocate
from maybeset.structure import Layout


def empty_sections(sized: Geometry) -> tuple[Section, Section]:
    return allocate(8), allocate(sized.size_bytes)


class BloomFilter(BitsetFilter, Bloom):
    """Never forgets a key, and reports an absent one at `error_rate` at most, up to `capacity`.

    It takes a few more keys than that, and raises FilterFullError before the rate would double.
    With `secret` (16 bytes or more), nobody who lacks it can craft false positives.
    """

    _kind = "bloom"
    _file: shared.SharedFile | None = None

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
        wanted: dict[str, float] = {}
        if error_rate is not None:
            wanted["error_rate"] = probability("error_rate", error_rate)
        if capacity is not None:
            wanted["capacity"] = positive_int("capacity", capacity)
            if not os.path.exists(path):
                empty = cls(capacity, wanted.get("error_rate", 0.01), secret=secret)
                shared.create(path, empty._contents(empty._layout))
        return cls._join(os.fspath(path), derive(secret), wanted)

    @classmethod
    def _join(cls, path: str, secret: Secret | None, wanted: dict[str, float]) -> Self:
        def accept(contents: Contents) -> None:
            stored = cls._from_contents(contents, path, secret)._params
            for name, value in wanted.items():
                if stored[name] != value:
                    raise IncompatibleError(f"{path} has {name} {stored[name]}, not {value}")

        file = shared.SharedFile(path, accept)
        self = cls._from_layout(
            Layout(file.contents.params, file.contents.sections, secret, file.lock_fd)
        )
        self._file = file
        _shared_filters[id(self)] = self
        return self

    def flush(self) -> None:
        """Makes the keys of a filter from `open` survive a power cut."""
        if self._layout.lock_fd >= 0 and (file := self._file):
            file.flush()

    def close(self) -> None:
        """Frees the filter. The last writer to close a shared file seals it with a checksum."""
        self._start(None)
        if file := vars(self).pop("_file", None):
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._file:
            self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file:
            wanted = {"capacity": self.capacity, "error_rate": self.error_rate}
            return self._join, (self._file.path, self._layout.secret, wanted)
        return super().__reduce__()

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

    def _union_fits(self, mine: Section, theirs: Section) -> bool:
        rate = geometry.measure_rate(Geometry.of(self._params), mine, theirs)
        return rate <= geometry.overfill_rate(self.error_rate)


_shared_filters: "weakref.WeakValueDictionary[int, BloomFilter]" = weakref.WeakValueDictionary()


@atexit.register
def _close_shared_filters() -> None:
    for shared_filter in list(_shared_filters.values()):
        shared_filter.close()


def _rejoin_shared_files() -> None:
    for shared_filter in list(_shared_filters.values()):
        if shared_filter._file:
            shared_filter._file.rejoin_after_fork()


os.register_at_fork(after_in_child=_rejoin_shared_files)
