"""The Bloom filter of Apache Spark, `org.apache.spark.util.sketch.BloomFilter`, without Java."""

import math
import operator
import struct
from typing import BinaryIO, Literal

from maybeset.core.arguments import positive_int, probability
from maybeset.integrations import jvm
from maybeset.integrations.jvm import JavaShape, JvmBloomFilter, Scheme

_SCHEMES = {1: Scheme.SPARK_1, 2: Scheme.SPARK_2}


class SparkBloomFilter(JvmBloomFilter):
    """A Bloom filter that sets the bits that Spark's would, and reads and writes its files.

    It never forgets a key, and raises FilterFullError when full. A new filter has the size that
    `BloomFilter.create(capacity, error_rate)` gives, so either side can merge the two.

    Args:
        capacity: The number of distinct keys up to which `error_rate` holds.
        error_rate: The chance of a false positive at capacity.
        keys: "text" for `putString`, "bytes" for `putBinary`, or "long" for integers of any width.
            A key of another type is a TypeError.
        version: The version of the format. 1 is for a Spark that does not read 2.
        seed: The seed of the hash. Version 1 has none.

    Raises:
        ValueError: An argument is out of range, or the filter is too large for the format.

    Example:
        >>> from maybeset.integrations.spark import SparkBloomFilter
        >>> ids = SparkBloomFilter(1000, keys="long")
        >>> ids.update([7, 42])
        >>> 42 in SparkBloomFilter.from_bytes(ids.to_bytes(), keys="long")
        True
    """

    _kind = "spark"
    _writer = "Spark's BloomFilter.writeTo"
    _key_types = ("text", "bytes", "long")
    # The format allows two billion, at which one look-up would take seconds.
    _max_hashes = 65_535

    def __init__(
        self,
        capacity: int,
        error_rate: float = 0.01,
        *,
        keys: Literal["text", "bytes", "long"],
        version: Literal[1, 2] = 2,
        seed: int = 0,
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate)
        if version not in _SCHEMES:
            raise ValueError(f"version must be 1 or 2, not {version!r}")
        if not -(2**31) <= (seed := operator.index(seed)) < 2**31:
            raise ValueError(f"seed must fit a Java int, and {seed} does not")
        if seed and version == 1:
            raise ValueError("version 1 has no seed")
        bits = jvm.java_bits(capacity, error_rate)
        hashes = max(jvm.java_round(bits / capacity * math.log(2)), 1)
        shape = JavaShape(_SCHEMES[version], jvm.whole_words(bits), hashes, seed)
        if shape.reachable_bits < shape.bits:
            raise ValueError(
                f"this needs {shape.bits:,} bits, and version 1 uses only the first "
                f"{shape.reachable_bits:,}; pass version=2"
            )
        self._create(shape, keys, capacity, error_rate)

    @property
    def version(self) -> int:
        """The version of Spark's format, which also decides a key's bits."""
        return 1 if self._shape.scheme == Scheme.SPARK_1 else 2

    @property
    def seed(self) -> int:
        """The seed of the hash; 0 in version 1."""
        return self._shape.seed

    @staticmethod
    def _read_header(file: BinaryIO) -> JavaShape:
        version, hashes = jvm.read_fields(file, ">ii")
        if version not in _SCHEMES:
            raise ValueError(f"its version is {version}, not 1 or 2")
        (seed,) = jvm.read_fields(file, ">i") if version == 2 else (0,)
        (words,) = jvm.read_fields(file, ">i")
        return JavaShape(_SCHEMES[version], 64 * words, hashes, seed)

    def _header(self) -> bytes:
        if self.version == 1:
            return struct.pack(">iii", 1, self.hashes, self.bits // 64)
        return struct.pack(">iiii", 2, self.hashes, self.seed, self.bits // 64)

    def _identity(self) -> dict[str, object]:
        return {**super()._identity(), "version": self.version, "seed": self.seed}
