"""Bloom filters.

Times are nanoseconds a key at an error rate of 1%, with the Python loop where there is one: medians
of interleaved runs. The URLs are about 64 characters long, and their `hash()` is already cached,
which helps abloom's default mode and rbloom; neither of those can be saved. Keys are asked in the
order in which they were made, except in the row that says shuffled. A peer gets a NumPy array
through `tolist`. The bare loop reads random cache lines of as much memory as the filter has.
"""

import ctypes
import math
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import abloom
import fastbloom_rs
import numpy as np
import pyarrow as pa
import rbloom

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed
from maybeset.filters import geometry
from maybeset.filters.scalable import size_layer
from maybeset.storage.memory import allocate

KEYS = 1_000_000
LARGE_KEYS = 100_000_000
LARGE_BATCH = 10_000_000
OURS, SAVABLE, DEFAULT = "maybeset", "abloom, `serializable=True`", "abloom, default mode"
FILTERS: dict[str, Callable[[], Any]] = {
    OURS: lambda: ms.BloomFilter(KEYS, 0.01),
    SAVABLE: lambda: abloom.BloomFilter(KEYS, 0.01, serializable=True),
    DEFAULT: lambda: abloom.BloomFilter(KEYS, 0.01),
    "rbloom": lambda: rbloom.Bloom(KEYS, 0.01),
    "fastbloom-rs": lambda: fastbloom_rs.BloomFilter(KEYS, 0.01),
}


def add_each(seen: Any, keys: list[str]) -> None:
    for key in keys:
        seen.add(key)


def ask_each(seen: Any, keys: list[str]) -> None:
    for key in keys:
        key in seen  # noqa: B015


def update(seen: Any, keys: Any) -> None:
    if isinstance(seen, fastbloom_rs.BloomFilter):
        seen.add_str_batch(keys)
    else:
        seen.update(keys)


def on_new_filter(name: str, work: Any, keys: Any, holding: Any = None) -> float:
    seen = FILTERS[name]()
    if holding is not None:
        update(seen, holding)
    # The interpreter specialises a loop for the types that it meets, so each gets its own copy.
    own = FunctionType(work.__code__.replace(), globals())
    for _ in range(16):
        own(seen, keys[:0])
    return timed(lambda: own(seen, keys))


def ns(seconds: float, keys: int = KEYS) -> str:
    return (
        f"{seconds / keys * 1e9:.1f} ns"
        if seconds < keys * 1e-7
        else f"{seconds / keys * 1e9:.0f} ns"
    )


def beside(work: str, seconds: dict[str, float], targets: dict[str, float]) -> Iterator[Row]:
    for peer in filter(lambda name: name != OURS, seconds):
        cells = work, ns(seconds[OURS]), f"{peer}: {ns(seconds[peer])}"
        ratio = seconds[peer] / seconds[OURS]
        if peer in targets:
            yield at_least(*cells, ratio, targets[peer])
        else:
            yield Row(*cells, f"{ratio:.3g}x the speed")


def url_rows() -> Iterator[Row]:
    urls = data.urls(range(KEYS))
    set(urls)
    single = {SAVABLE: 1.25, DEFAULT: 0.95}
    for label, work, holding, targets in (
        ("`add`, 1M URLs", add_each, None, single),
        ("`in`, 1M URLs", ask_each, urls, single),
        ("`update(list)`, 1M URLs", update, None, {SAVABLE: 2.5}),
    ):
        runs = {name: partial(on_new_filter, name, work, urls, holding) for name in FILTERS}
        yield from beside(label, interleave(runs, 5), targets)
    shuffled = random.Random(0).sample(urls, KEYS)
    runs = {
        name: partial(on_new_filter, name, ask_each, shuffled, urls)
        for name in (OURS, SAVABLE, DEFAULT)
    }
    yield from beside("`in`, 1M URLs, shuffled", interleave(runs, 3), {})
    runs = {OURS: partial(on_new_filter, OURS, update, pa.array(urls))}
    yield Row("`update`, 1M URLs in Arrow", ns(interleave(runs, 5)[OURS]))


def integer_rows() -> Iterator[Row]:
    keys = np.random.default_rng(0).integers(0, 2**63, KEYS, np.uint64)

    def update_from_array(seen: Any, keys: Any) -> None:
        seen.update(keys.tolist())

    def ask_many(seen: Any, keys: Any) -> object:
        return seen.contains_many(keys, threads=1)

    def ask_from_array(seen: Any, keys: Any) -> object:
        return [key in seen for key in keys.tolist()]

    for label, ours, theirs, holding in (
        ("`update`", update, update_from_array, None),
        ("`contains_many`, one thread", ask_many, ask_from_array, keys.tolist()),
    ):
        runs = {
            name: partial(on_new_filter, name, ours if name == OURS else theirs, keys, holding)
            for name in (OURS, SAVABLE, DEFAULT)
        }
        targets = {SAVABLE: 8.0, DEFAULT: 8.0}
        yield from beside(f"{label}, 1M NumPy integers", interleave(runs, 7), targets)

    def grow() -> float:
        return timed(partial(ms.ScalableBloomFilter().update, keys))

    yield Row(
        "`ScalableBloomFilter.update`, 1M NumPy integers", ns(interleave({OURS: grow}, 5)[OURS])
    )


def bare_loop(folder: Path, size_bytes: int) -> Callable[[], object]:
    source, library = Path(__file__).with_name("line_reads.cpp"), folder / "line_reads.so"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
    read_lines = ctypes.CDLL(str(library)).read_lines
    read_lines.argtypes = [ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint64]
    memory = allocate(size_bytes)
    memory.fill(1)
    return lambda: read_lines(memory.ctypes.data, size_bytes // 64, LARGE_BATCH)


def large_rows(folder: Path) -> Iterator[Row]:
    seen = ms.BloomFilter(LARGE_KEYS, 0.01)
    starts = iter(range(0, LARGE_KEYS, LARGE_BATCH))
    asked = np.arange(LARGE_BATCH)

    def add_batch(threads: int) -> float:
        return timed(partial(seen.update, asked + next(starts), threads=threads))

    seen.clear()  # Touches every page, as the bare loop's set-up does.
    runs = {
        "`update`": partial(add_batch, 1),
        "two writers": partial(add_batch, 2),
        "`contains_many`": partial(timed, lambda: seen.contains_many(asked, threads=1)),
        "two": partial(timed, lambda: seen.contains_many(asked, threads=2)),
        "bare": partial(timed, bare_loop(folder, seen.bits // 8)),
    }
    seconds = interleave(runs, 5)
    shown = {name: ns(taken, LARGE_BATCH) for name, taken in seconds.items()}
    for call in ("`update`", "`contains_many`"):
        cells = (
            f"{call}, filter of 100M keys, one thread",
            shown[call],
            f"bare loop: {shown['bare']}",
        )
        yield at_most(*cells, seconds[call] / seconds["bare"], 1.25, "x the time")
    cells = "`contains_many`, the same, two cores", shown["two"], f"one: {shown['`contains_many`']}"
    yield at_least(*cells, seconds["`contains_many`"] / seconds["two"], 1.7)
    for call, name in (("`update`", "two writers"), ("`contains_many`", "two")):
        cells = f"{call}, the same, two cores", shown[name], f"bare loop: {shown['bare']}"
        yield at_least(*cells, seconds["bare"] / seconds[name], 1.5)


def size_rows() -> Iterator[Row]:
    ratio, rate = max(
        (8 * geometry.size(keys, rate).size_bytes / geometry.classic_bits(keys, rate), rate)
        for keys in (10**5, 10**9)
        for rate in np.geomspace(0.04, 1e-15, 400).tolist()
    )
    per_key = -math.log(rate) / math.log(2) ** 2
    yield at_most(
        "Size from 100,000 keys, the worst rate from 0.04 to 1e-15",
        f"{ratio * per_key:.1f} bits a key at {rate:.1e}",
        f"classic optimum: {per_key:.1f}",
        ratio,
        1.12,
        "x the size",
    )
    first = ms.ScalableBloomFilter().capacity
    layers = [size_layer(first, 0.01, index) for index in range(16)]
    optimum = geometry.classic_bits(1, 0.01)
    for when, ahead, target in (("after", 1, 5.0), ("before", 0, 2.2)):
        worst = max(
            8
            * sum(layer.size_bytes for layer in layers[: full + ahead])
            / sum(layer.limit for layer in layers[:full])
            for full in range(1, len(layers))
        )
        work = f"Scalable size just {when} it grows, the worst up to 1 billion keys"
        cells = work, f"{worst:.1f} bits a key", f"classic optimum: {optimum:.1f}"
        yield at_most(*cells, worst / optimum, target, "x the size")


def import_row() -> Row:
    def import_seconds(module: str) -> float:
        code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    seconds = interleave({name: partial(import_seconds, name) for name in (OURS, "numpy")}, 9)
    ours, numpy = (f"{taken * 1e3:.0f} ms" for taken in seconds.values())
    ratio = seconds[OURS] / seconds["numpy"]
    return at_most("`import maybeset`", ours, f"`import numpy`: {numpy}", ratio, 1.5, "x the time")


def run(bench: Bench) -> Iterator[Row]:
    yield from url_rows()
    yield from integer_rows()
    yield from large_rows(bench.scratch)
    yield from size_rows()
    yield import_row()
