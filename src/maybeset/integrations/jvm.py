"""What Guava's and Spark's Bloom filters share: typed keys, sizes and their files' words."""

import io
import math
import os
import struct
import sys
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, BinaryIO, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from maybeset._native.jvm import Jvm
from maybeset.core.arguments import LOWEST_ERROR_RATE, probability
from maybeset.core.nulls import is_null
from maybeset.core.structure import Layout, Structure, in_chunks
from maybeset.errors import CorruptFileError, FilterFullError, IncompatibleError
from maybeset.filters import geometry
from maybeset.filters.classic import FillLimitedFilter
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section, allocate

# Each value of `keys=`, and what it takes. Native code knows them by their positions.
KEY_TYPES = {"text": "str", "bytes": "bytes", "long": "int", "int": "int", "utf16": "str"}
# Both formats give the number of words as a Java int.
MAX_WORDS = 2**31 - 1


class Scheme(IntEnum):
    """How a key's bits are chosen; native/kernel/filters/jvm_bloom.hpp has the same numbers."""

    GUAVA_32 = 0
    GUAVA_64 = 1
    SPARK_1 = 2
    SPARK_2 = 3


class JavaShape(NamedTuple):
    """All that a file's header says. Filters of one shape can be merged."""

    scheme: Scheme
    bits: int
    hashes: int
    seed: int = 0

    @property
    def reachable_bits(self) -> int:
        """The older schemes compute a position as a Java int, and leave later bits clear."""
        narrow = self.scheme in (Scheme.GUAVA_32, Scheme.SPARK_1)
        return min(self.bits, 2**31) if narrow else self.bits


def java_bits(capacity: int, error_rate: float) -> int:
    """Returns the bits that both libraries ask for, before they round up to whole words."""
    geometry.require_possible(capacity)
    return int(geometry.classic_bits(capacity, min(error_rate, geometry.HIGHEST_RATE)))


def java_round(number: float) -> int:
    """Rounds as Java's `Math.round` does: unlike `round`, it takes a half upwards."""
    return math.floor(number + 0.5)


def whole_words(bits: int) -> int:
    return max(-(-bits // 64), 1) * 64


def read_fields(file: BinaryIO, layout: str) -> tuple[int, ...]:
    """Reads the next fields of a header. `layout` is a format of the `struct` module."""
    data = file.read(struct.calcsize(layout))
    if len(data) < struct.calcsize(layout):
        raise ValueError("it ends within the header")
    return struct.unpack(layout, data)


class JvmBloomFilter(FillLimitedFilter, Jvm):
    """A Bloom filter with a Java library's bits. A subclass reads and writes its header."""

    _writer: ClassVar[str]
    """The Java method whose output this class reads."""
    _key_types: ClassVar[tuple[str, ...]]
    _max_hashes: ClassVar[int]

    @staticmethod
    def _read_header(file: BinaryIO) -> JavaShape:
        """Raises ValueError, with the reason, for a header that is not of this format."""
        raise NotImplementedError

    def _header(self) -> bytes:
        raise NotImplementedError

    def _create(self, shape: JavaShape, keys: str, capacity: int, error_rate: float) -> None:
        self._require_key_type(keys)
        if shape.bits > 64 * MAX_WORDS:
            raise ValueError(
                f"this needs {shape.bits:,} bits, and the format holds at most {64 * MAX_WORDS:,}"
            )
        self._start(_layout(shape, keys, capacity, error_rate, allocate(shape.bits // 8), 0))

    @classmethod
    def _require_key_type(cls, keys: str) -> None:
        if keys not in cls._key_types:
            raise ValueError(
                f"keys must be one of {', '.join(map(repr, cls._key_types))}, not {keys!r}"
            )

    @classmethod
    def load(cls, path: StrPath, *, keys: str, error_rate: float | None = None) -> Self:
        """Reads a file that Java's `writeTo`, or `save`, wrote.

        Args:
            path: The local file.
            keys: The type of key that the writer used, as for the constructor. The file does not
                record it, and with another type its keys are not found.
            error_rate: The rate that the writer asked for, which the file does not record either.
                It decides only when `add` raises FilterFullError. The default is the highest rate
                that fits the file's number of hashes.

        Returns:
            A writable filter in memory.

        Raises:
            CorruptFileError: The file is truncated, or is not of this library's format.
            ValueError: `keys` or `error_rate` is invalid.
        """
        with open(path, "rb") as file:
            source = file if file.seekable() else io.BytesIO(file.read())
            return cls._read(source, os.fspath(path), keys, error_rate)

    @classmethod
    def from_bytes(
        cls, data: bytes | bytearray | memoryview, *, keys: str, error_rate: float | None = None
    ) -> Self:
        """Reads the bytes that Java's `writeTo`, or `to_bytes`, gave.

        Args:
            data: The serialized filter. It is copied.
            keys: As for `load`.
            error_rate: As for `load`.

        Returns:
            A writable filter in memory.

        Raises:
            CorruptFileError: The data is truncated, or is not of this library's format.
            ValueError: `keys` or `error_rate` is invalid.
        """
        return cls._read(io.BytesIO(data), "the data", keys, error_rate)

    @classmethod
    def _read(cls, file: BinaryIO, name: str, keys: str, error_rate: float | None) -> Self:
        cls._require_key_type(keys)
        if error_rate is not None:
            error_rate = probability("error_rate", error_rate)
        try:
            shape = cls._read_shape(file)
        except ValueError as error:
            raise CorruptFileError(f"{name} is not what {cls._writer} writes: {error}") from None
        words = allocate(shape.bits // 8)
        if file.readinto(words) != words.nbytes:  # type: ignore[attr-defined]
            raise CorruptFileError(f"{name} was cut while it was being read")
        words.view(np.uint64).byteswap(inplace=True)
        error_rate = error_rate or _implied_rate(shape.hashes)
        capacity, set_bits = _capacity(shape, error_rate), geometry.count_set_bits(words)
        return cls._from_layout(_layout(shape, keys, capacity, error_rate, words, set_bits))

    @classmethod
    def _read_shape(cls, file: BinaryIO) -> JavaShape:
        """Reads the header and checks it against the file's length. The words come next."""
        size_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        shape = cls._read_header(file)
        if not 0 < shape.hashes <= cls._max_hashes:
            raise ValueError(f"it claims {shape.hashes} hashes, not 1 to {cls._max_hashes}")
        if shape.bits <= 0:
            raise ValueError(f"it claims {shape.bits} bits")
        if size_bytes != (expected_bytes := file.tell() + shape.bits // 8):
            raise ValueError(f"it has {size_bytes} bytes and should have {expected_bytes}")
        return shape

    def _pieces(self, layout: Layout) -> Iterator[bytes]:
        yield self._header()
        for (piece,) in in_chunks(layout.sections[1]):
            yield piece.view(np.uint64).byteswap().tobytes()

    def save(self, path: StrPath) -> None:
        """Writes a file that Java's `readFrom` takes.

        The write is atomic: after a crash, `path` holds either the old file or the whole new one.

        Args:
            path: The local file to create or replace.

        Raises:
            OSError: The file cannot be written.
        """
        with files.replacing(path) as file, self._reading() as layout:
            file.writelines(self._pieces(layout))

    def to_bytes(self) -> bytes:
        """Serializes the filter in the Java library's format.

        Returns:
            The bytes that `save` would write.
        """
        with self._reading() as layout:
            return b"".join(self._pieces(layout))

    def __reduce__(self) -> tuple[Any, ...]:
        # Java's format would lose the type of the keys, the capacity and the rate.
        with self._reading() as layout:
            return self._unpickle, (b"".join(container.serialize(self._contents(layout))), None, {})

    @property
    def _shape(self) -> JavaShape:
        params = self._params
        return JavaShape(Scheme(params["scheme"]), self.bits, self.hashes, params["seed"])

    @property
    def key_type(self) -> str:
        """The type of the filter's keys, as it was given in `keys=`."""
        return list(KEY_TYPES)[int(self._params["key_type"])]

    @property
    def capacity(self) -> int:
        """The number of distinct keys up to which `error_rate` holds."""
        return int(self._params["capacity"])

    @property
    def estimated_error_rate(self) -> float:
        """The approximate chance of a false positive with the keys that the filter holds now.

        In a small filter it can be far above a very low `error_rate`, as it is in Java.
        """
        # A key's bits lie a fixed step apart, and a few steps lead back to the same bits. The
        # factors are measured, in filters of 100 to 10,000 keys at rates of 1e-6 and 1e-9.
        factor = 3.0 if self._shape.scheme == Scheme.SPARK_2 else 0.4
        fill = geometry.count_set_bits(self._layout.sections[1]) / self._reachable_bits
        return min(min(fill, 1.0) ** self.hashes + factor * fill / self._reachable_bits, 1.0)

    @property
    def _reachable_bits(self) -> int:
        return self._shape.reachable_bits

    def _identity(self) -> dict[str, object]:
        """Returns the values that must agree for the bits of two filters to mean the same."""
        return {"keys": self.key_type, "bits": self.bits, "hashes": self.hashes}

    def _require_compatible(self, other: Structure, *names: str) -> None:
        # `names` is ignored: it has the capacity and the rate, which a loaded filter only infers.
        super()._require_compatible(other)
        assert isinstance(other, JvmBloomFilter)
        for name, mine in self._identity().items():
            if mine != (theirs := other._identity()[name]):
                raise IncompatibleError(f"{name} differs: {mine} and {theirs}")

    def _are_equal(self, mine: Layout, theirs: Layout) -> bool:
        names = (*JavaShape._fields, "key_type")
        mine, theirs = (
            layout._replace(params={name: layout.params[name] for name in names})
            for layout in (mine, theirs)
        )
        return super()._are_equal(mine, theirs)

    def _repr_fields(self) -> dict[str, object]:
        return {**self._identity(), **super()._repr_fields()}

    def _refuse(self, state: str) -> NoReturn:
        raise FilterFullError(
            f"this {type(self).__name__} {state}: it holds {self.capacity:,} keys at an error rate "
            f"of {self.error_rate:.3g}; make a larger one, or load it with a higher error_rate"
        )

    def _plain_key(self, key: object) -> str | bytes | int:
        """Converts a key whose type native code does not read itself, or raises TypeError."""
        if (arrow := sys.modules.get("pyarrow")) and isinstance(key, arrow.Scalar):
            key = key.as_py()
        wanted = KEY_TYPES[self.key_type]
        if wanted == "str" and isinstance(key, str):
            return key
        if wanted == "bytes" and isinstance(key, bytes | bytearray | memoryview):
            return bytes(memoryview(key))
        if wanted == "bytes" and isinstance(key, np.void) and key.dtype.names is None:
            return key.tobytes()
        is_integer = isinstance(key, int | np.integer) and not isinstance(
            key, bool | np.timedelta64
        )
        if wanted == "int" and is_integer:
            return self._within_range(int(key))  # type: ignore[call-overload]
        if is_null(key):
            raise TypeError(f"{key} is not a key; skip missing values, as skip_nulls=True does")
        return self._refuse_type(type(key).__name__)

    def _within_range(self, number: int) -> int:
        width = 32 if self.key_type == "int" else 64
        if not -(2 ** (width - 1)) <= number < 2 ** (width - 1):
            shown = number if number.bit_length() <= 128 else "this integer"
            raise ValueError(
                f"{shown} does not fit a Java {self.key_type}, which has {width} bits and a sign"
            )
        return number

    def _refuse_type(self, type_name: str) -> NoReturn:
        raise TypeError(
            f"{type_name} is not a key; a filter with keys={self.key_type!r} "
            f"takes only {KEY_TYPES[self.key_type]}"
        )


def _implied_rate(hashes: int) -> float:
    """Returns the highest rate whose best number of hashes, -log2(rate), rounds to `hashes`."""
    return min(max(math.exp2(0.5 - hashes), LOWEST_ERROR_RATE), geometry.HIGHEST_RATE)


def _capacity(shape: JavaShape, error_rate: float) -> int:
    """Returns the number of keys at which a filter of this shape reaches the error rate."""
    set_bits = int(shape.reachable_bits * error_rate ** (1 / shape.hashes))
    return max(geometry.estimate_count(set_bits, shape.reachable_bits, shape.hashes), 1)


def _layout(
    shape: JavaShape, keys: str, capacity: int, error_rate: float, words: Section, set_bits: int
) -> Layout:
    reachable = shape.reachable_bits
    set_bits_limit = int(reachable * geometry.overfill_rate(error_rate) ** (1 / shape.hashes))
    params = {
        **shape._asdict(),
        "key_type": list(KEY_TYPES).index(keys),
        "capacity": capacity,
        "error_rate": error_rate,
        # Each key that is counted sets a bit, so a higher count would never be reached.
        "limit": min(capacity, set_bits_limit),
        "set_bits_limit": set_bits_limit,
    }
    counts = allocate(16)
    counts.view(np.uint64)[:] = geometry.estimate_count(set_bits, reachable, shape.hashes), set_bits
    return Layout(params, (counts, words), None)
