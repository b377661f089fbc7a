"""Sketches.

Count-Min has 5 rows of 2,719 counters (epsilon 0.001, delta 0.01) on both sides and takes 1M
distinct keys; Apache DataSketches has no batch call, so its Python loop stands beside ours.
`TopK(100)` and `collections.Counter` take a list of 10M Zipf(1.1) items and give their top 100.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import datasketches
import numpy as np

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed

KEYS = 1_000_000
ITEMS = 10_000_000


def in_a_loop(call, keys) -> float:
    def loop():
        for key in keys:
            call(key)

    return timed(loop)


def count_min(label: str, keys: list, batch) -> Iterator[Row]:
    seconds = interleave(
        {
            "add": lambda: in_a_loop(ms.CountMinSketch().add, keys),
            "update": lambda: timed(partial(ms.CountMinSketch().update, batch)),
            "peer": lambda: in_a_loop(datasketches.count_min_sketch(5, 2719).update, keys),
        },
        5,
    )
    shown = {name: f"{value / KEYS * 1e9:.1f} ns" for name, value in seconds.items()}
    for call, target in (("add", 1), ("update", 5)):
        work, ratio = f"Count-Min `{call}`, {label}", seconds["peer"] / seconds[call]
        yield at_least(work, shown[call], f"DataSketches {shown['peer']}", ratio, target)


def top_k(label: str, items: list) -> Iterator[Row]:
    top, true = ms.TopK(100), []

    def ours():
        top.clear()
        top.update(items)
        return top.top()

    def exact():
        counter = Counter(items)
        true[:] = counter.most_common(100)
        return counter

    seconds = interleave({"ours": lambda: timed(ours), "peer": lambda: timed(exact)}, 3)
    shown = f"{seconds['ours']:.2f} s", f"Counter {seconds['peer']:.2f} s"
    yield at_least(f"TopK, {label}", *shown, seconds["peer"] / seconds["ours"], 1)
    found = len({hitter.key for hitter in top.top()} & dict(true).keys())
    yield Row(f"TopK recall, {label}", "", "", f"{found} of 100", "≥ 99", found >= 99)
    yield at_most(f"TopK memory, {label}", "", "", top.size_bytes / 1e6, 1, " MB")


def rate_limiter(keys: list) -> Row:
    limiter = ms.RateLimiter(10, 60, KEYS)
    seconds = in_a_loop(limiter.allow, keys)
    size = f"{limiter.size_bytes / KEYS:.0f} bytes/key"
    return Row(
        "RateLimiter `allow`, 10 a minute, 1M URLs", f"{seconds / KEYS * 1e9:.0f} ns, {size}"
    )


def run(bench: Bench) -> Iterator[Row]:
    urls = data.urls(range(KEYS))
    yield from count_min("URLs", urls, urls)
    yield from count_min("integers", list(range(KEYS)), np.arange(KEYS))
    stream = np.random.default_rng(0).zipf(1.1, ITEMS).tolist()
    yield from top_k("integers", stream)
    yield from top_k("URLs", data.urls(stream))
    yield rate_limiter(urls)
