"""Builds a filter of the right size from keys that can be read only once.

To build in parts, merge the `DistinctCounter` of each part, `fill` an `empty` filter of that
capacity with each part's keys, and join those with `editing.merge_into`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import numpy.typing as npt

import maybeset
from maybeset._native import fuse
from maybeset.core.keys import NativeColumn, hash_many
from maybeset.core.loading import KINDS
from maybeset.core.secret import derive
from maybeset.errors import FilterFullError
from maybeset.filter_files.editing import edit_lock, spool_beside
from maybeset.filter_files.key_reader import KeyReader, column
from maybeset.filters.base import Filter, MutableFilter
from maybeset.filters.fuse import FuseFilter
from maybeset.records.standard_output import refuse_as_output
from maybeset.storage import files
from maybeset.storage.memory import allocate

Hashes: TypeAlias = npt.NDArray[np.uint64]

# Small filters all get this capacity, so that they can be merged and have room for more keys.
LEAST_CAPACITY = 1000
_SAMPLE_KEYS = 1 << 18
_PIECE_KEYS = 1 << 18
_HASH_BYTES = 16


@dataclass(frozen=True)
class FilterOptions:
    """The kind and parameters of a filter to build, from the options of `maybeset build`."""

    kind: str = "bloom"
    error_rate: float = 0.01
    capacity: int | None = None
    """The capacity, or None to count the keys first."""
    window: float | None = None
    secret: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if (self.kind == "window") != (self.window is not None):
            raise ValueError("--kind window and --window SECONDS go together")
        if self.kind == "fuse" and self.capacity is not None:
            raise ValueError("a fuse filter holds just its keys; leave out --capacity")

    def empty(self, capacity: int) -> Any:
        options: dict[str, Any] = {"error_rate": self.error_rate, "secret": self.secret}
        if self.kind == "fuse":
            return FuseFilter([], **options)
        options["initial_capacity" if self.kind == "scalable" else "capacity"] = capacity
        if self.window is not None:
            options["window"] = self.window
        return getattr(maybeset, KINDS[self.kind])(**options)

    @property
    def hash_key(self) -> bytes | None:
        return secret.hash_key if (secret := derive(self.secret)) else None

    def hashes(self, reader: KeyReader) -> Iterator[Hashes]:
        hash_key = self.hash_key
        return reader.map(lambda parsed: hash_many(column(parsed.keys), hash_key))


class DistinctCounter:
    """Counts distinct keys in a few megabytes by their least hashes (Bar-Yossef et al., 2002)."""

    def __init__(self) -> None:
        self.keys = 0
        self._smallest = np.zeros(0, np.uint64)
        self._waiting: list[Hashes] = []
        self._waiting_keys = 0

    def take(self, hashes: Hashes) -> None:
        self.keys += len(hashes)
        self._sample(hashes[:, 0])

    def merge(self, other: "DistinctCounter") -> None:
        self.keys += other.keys
        self._sample(other._settled())

    def _sample(self, words: Hashes) -> None:
        full = len(self._smallest) == _SAMPLE_KEYS
        self._waiting.append(words[words < self._smallest[-1]] if full else words.copy())
        self._waiting_keys += len(self._waiting[-1])
        if self._waiting_keys > _SAMPLE_KEYS:
            self._settled()

    def _settled(self) -> Hashes:
        words = np.sort(np.concatenate([self._smallest, *self._waiting]))
        distinct = np.concatenate([words[:1], words[1:][words[1:] != words[:-1]]])
        self._smallest, self._waiting, self._waiting_keys = distinct[:_SAMPLE_KEYS].copy(), [], 0
        return self._smallest

    @property
    def capacity(self) -> int:
        """A capacity for the distinct keys: their exact count if few, else five standard errors
        more.
        """
        distinct: float = len(smallest := self._settled())
        if distinct == _SAMPLE_KEYS:
            distinct *= 2**64 / int(smallest[-1]) * (1 + 5 / math.sqrt(_SAMPLE_KEYS))
        return max(min(math.ceil(distinct), self.keys), LEAST_CAPACITY)


def fill(target: MutableFilter, pieces: Iterable[Hashes]) -> MutableFilter:
    for hashes in pieces:
        target.update(NativeColumn.hashes(hashes))
    return target


def build_file(path: str, recipe: FilterOptions, reader: KeyReader) -> Filter:
    # A bad recipe or path is refused before any input is read.
    built: Filter = recipe.empty(recipe.capacity or LEAST_CAPACITY)
    refuse_as_output(reader.sources, path)
    files.refuse_shared(path)
    with spool_beside(path) as spool:
        if recipe.capacity and isinstance(built, MutableFilter):
            try:
                fill(built, recipe.hashes(reader))
            except FilterFullError as error:
                raise FilterFullError(
                    f"the input has more keys than --capacity {recipe.capacity}; raise it, or "
                    "leave it out to have the keys counted"
                ) from error
        else:
            built = _build_to_size(recipe, recipe.hashes(reader), spool)
    with edit_lock(path):
        built.save(path)
    return built


def _build_to_size(recipe: FilterOptions, pieces: Iterable[Hashes], spool: BinaryIO) -> Filter:
    counter = DistinctCounter()
    for hashes in pieces:
        counter.take(hashes)
        spool.write(hashes.data)
    spool.seek(0)
    if recipe.kind == "fuse":
        secret = derive(recipe.secret)
        return FuseFilter._from_hashes(
            _read_without_most_repeats(spool, counter), recipe.error_rate, secret
        )
    stored = iter(lambda: spool.read(_PIECE_KEYS * _HASH_BYTES), b"")
    return fill(recipe.empty(counter.capacity), map(_as_hashes, stored))


def _as_hashes(data: Any) -> Hashes:
    return np.frombuffer(data, np.uint64).reshape(-1, 2)


def _read_without_most_repeats(spool: BinaryIO, counter: DistinctCounter) -> Hashes:
    """Reads the spooled hashes, and drops repeats on the way so that memory follows the distinct
    keys.
    """
    step = _HASH_BYTES * max(counter.capacity, _PIECE_KEYS)
    kept, left = allocate(0), counter.keys * _HASH_BYTES
    while True:
        both = allocate(kept.nbytes + min(step, left))
        both[: kept.nbytes] = kept
        spool.readinto(both[kept.nbytes :])  # type: ignore[attr-defined]
        if (left := left - step) <= 0:
            return _as_hashes(both)
        kept = allocate(both.nbytes)
        kept = kept[: _HASH_BYTES * fuse.arrange(both, kept, 1)]
