"""A billion keys.

The first billion integers go into one `BloomFilter` at 1%, in batches of 20M. It is saved, and
then loaded and mapped; each copy is asked for every key, and for 100M absent ones.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import maybeset as ms
from benchmarks.harness import Bench, Row, at_most, timed
from maybeset.core.arguments import format_size

KEYS, ABSENT, BATCH = 10**9, 10**8, 20_000_000


def batches(start: int, count: int) -> Iterator[np.ndarray]:
    keys = np.arange(start, start + BATCH)
    for _ in range(count // BATCH):
        yield keys
        keys += BATCH


def found(seen: ms.BloomFilter, start: int, count: int) -> int:
    return sum(np.count_nonzero(seen.contains_many(keys)) for keys in batches(start, count))


def run(bench: Bench) -> Iterator[Row]:
    seen, path = ms.BloomFilter(KEYS, 0.01), bench.scratch / "billion.mset"
    seconds = sum(timed(partial(seen.update, keys)) for keys in batches(0, KEYS))
    size = f"{format_size(seen.size_bytes)}, {seen.bits / 2**32:.2f} x 2³² bits"
    yield Row("`update`, two cores", f"{seconds:.1f} s", "", size)
    yield at_most("Measured error rate", "", "", 100 * found(seen, KEYS, ABSENT) / ABSENT, 1, "%")
    yield Row("`save`", f"{timed(partial(seen.save, path)):.1f} s")
    for label, mmap in (("`load`", False), ("`load(mmap=True)`", True)):
        seconds = timed(partial(ms.load, path, mmap=mmap))
        again = ms.load(path, mmap=mmap)
        assert again == seen and found(again, KEYS, ABSENT) == found(seen, KEYS, ABSENT)
        yield at_most(
            f"{label}, verified",
            f"{seconds:.1f} s",
            "",
            KEYS - found(again, 0, KEYS),
            0,
            " keys lost",
        )
