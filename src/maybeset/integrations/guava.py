"""The Bloom filter of Google's Guava, `com.google.common.hash.BloomFilter`, without Java."""

import math
import struct
from typing import BinaryIO, Literal

from maybeset.core.arguments import positive_int, probability
from maybeset.integrations import jvm
from maybeset.integrations.jvm import JavaShape, JvmBloomFilter, Scheme

# The strategy, the number of hashes and the number of words.
_HEADER = ">BBi"
_STRATEGIES = Scheme.GUAVA_32, Scheme.GUAVA_64


class GuavaBloomFilter(JvmBloomFilter):
    """A Bloom filter that sets the bits that Guava's would, and reads and writes its files.

    It never forgets a key, and raises FilterFullError when full. A new filter has the size that
    `BloomFilter.create(funnel, capacity, error_rate)` gives, so either side can merge the two.

    Args:
        capacity: The number of distinct keys up to which `error_rate` holds.
        error_rate: The chance of a false positive at capacity.
        keys: The funnel: "text" is `stringFunnel(UTF_8)`, "utf16" is `unencodedCharsFunnel()`, and
            "bytes", "long" and "int" are `byteArrayFunnel()`, `longFunnel()` and `integerFunnel()`.
            A key of another type is a TypeError.

    Raises:
        ValueError: An argument is out of range, or the filter is too large for the format.

    Example:
        >>> from maybeset.integrations.guava import GuavaBloomFilter
        >>> users = GuavaBloomFilter(1000, keys="text")
        >>> users.update(["ada", "bob"])
        >>> users.save("users.bloom")
        >>> "ada" in GuavaBloomFilter.load("users.bloom", keys="text")
        True
    """

    _kind = "guava"
    _writer = "Guava's BloomFilter.writeTo"
    _key_types = ("text", "bytes", "long", "int", "utf16")
    _max_hashes = 255

    def __init__(
        self,
        capacity: int,
        error_rate: float = 0.01,
        *,
        keys: Literal["text", "bytes", "long", "int", "utf16"],
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate)
        bits = jvm.whole_words(jvm.java_bits(capacity, error_rate))
        hashes = max(jvm.java_round(-math.log(error_rate) / math.log(2)), 1)
        self._create(JavaShape(Scheme.GUAVA_64, bits, hashes), keys, capacity, error_rate)

    @property
    def strategy(self) -> int:
        """1 for Guava's MURMUR128_MITZ_64, or 0 for the MURMUR128_MITZ_32 of old files."""
        return _STRATEGIES.index(self._shape.scheme)

    @staticmethod
    def _read_header(file: BinaryIO) -> JavaShape:
        strategy, hashes, words = jvm.read_fields(file, _HEADER)
        if strategy >= len(_STRATEGIES):
            raise ValueError(f"its strategy is {strategy}, not 0 or 1")
        if strategy == hashes == 0:
            raise ValueError("it starts with two zero bytes, as Spark's files do")
        return JavaShape(_STRATEGIES[strategy], 64 * words, hashes)

    def _header(self) -> bytes:
        return struct.pack(_HEADER, self.strategy, self.hashes, self.bits // 64)

    def _identity(self) -> dict[str, object]:
        return {**super()._identity(), "strategy": self.strategy}
