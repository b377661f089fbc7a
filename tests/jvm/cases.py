"""Every scheme with every type of key, and keys that reach each branch of their hashes."""

import struct
from typing import NamedTuple

from maybeset.integrations.guava import GuavaBloomFilter
from maybeset.integrations.spark import SparkBloomFilter

WORDS, HASHES = 499, 7

TEXTS = ["7", "07", "a\0b", "é", "ÿ" * 3, "日本語", "한글 힣", "🐈" * 300, "\uffff\U0010ffff"]
TEXTS += ["abcdefghijklmnopqrstuvwxyzé0123456789"[:length] for length in range(38)]
# A batch of more than 1,024 keys takes the path without the GIL.
TEXTS += [f"https://example.com/{n}" for n in range(1100)]
# Java's strings can hold these, and Arrow's cannot.
SURROGATES = [
    "\ud800",
    "a\udc00b",
    "\ud83d" + "\udc08",
    "\udc08\ud83d",
    "\ud83d\ud83d" + "\udc08힣",
]
BLOBS = [text.encode() for text in TEXTS] + [b"\xff\x80\0"[:n] + b"\x80" * n for n in range(1, 20)]
INTS = [-(2**31), 2**31 - 1, *range(-550, 550)]
KEYS = {
    "text": TEXTS + SURROGATES,
    "utf16": TEXTS + SURROGATES,
    "bytes": BLOBS,
    "int": INTS,
    "long": [-(2**63), 2**63 - 1, 2**31, 2**32, -(2**40), *INTS],
}


def absent(key_type, count=5000):
    numbers = range(10_000, 10_000 + count)
    if key_type in ("int", "long"):
        return list(numbers)
    return [f"other {n}".encode() if key_type == "bytes" else f"other {n}" for n in numbers]


class Case(NamedTuple):
    name: str
    kind: type
    key_type: str
    header: bytes

    @property
    def keys(self):
        return KEYS[self.key_type]

    @property
    def empty_file(self):
        return self.header + bytes(8 * WORDS)

    def read(self, data):
        return self.kind.from_bytes(data, keys=self.key_type)

    def empty(self):
        return self.read(self.empty_file)

    def filled(self):
        (made := self.empty()).update(self.keys)
        return made

    def __str__(self):
        return self.name


GUAVA = [
    Case(f"guava{n}-{key_type}", GuavaBloomFilter, key_type, struct.pack(">BBi", n, HASHES, WORDS))
    for n in (0, 1)
    for key_type in KEYS
]
SPARK = [
    Case(f"spark{name}-{key_type}", SparkBloomFilter, key_type, header)
    for name, header in {
        "1": struct.pack(">iii", 1, HASHES, WORDS),
        "2": struct.pack(">iiii", 2, HASHES, 0, WORDS),
        "2seeded": struct.pack(">iiii", 2, HASHES, -77, WORDS),
    }.items()
    for key_type in ("text", "bytes", "long")
]
CASES = GUAVA + SPARK
# Capacities and rates. At (1, 0.01) and (3, 0.0055) the two libraries choose different hashes.
SIZES = [(n, p) for n in (1, 3, 100, 12_345) for p in (0.5, 0.03, 0.01, 0.0055, 1e-6, 1e-20)]
