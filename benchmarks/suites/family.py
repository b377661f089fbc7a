"""Cuckoo, counting, fuse and window filters.

One million URLs at an error rate of 1%, unless a row says otherwise. Half of the keys that are
looked up are present. Times are per key, include the Python loop, and are medians of five
interleaved runs on one thread. pyfusefilter runs in an environment of its own, and is compared at
its own rate of 1/256. The window filter is timed on the system clock; its space is the peak over
four windows of a simulated one.
"""

import json
import math
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, peer_python, timed

KEYS = 1_000_000
REPEATS = 5

FUSE_PEER = """
import gc, json, sys, time
from pyfusefilter import Fuse8

def main(keys, asked):
    gc.disable()
    start = time.perf_counter()
    built = Fuse8(keys)
    middle = time.perf_counter()
    for key in asked:
        key in built
    print(json.dumps([middle - start, time.perf_counter() - middle]))

main(*json.load(open(sys.argv[1])))
"""


def mixed_numbers() -> list[int]:
    """Shuffled, so that no branch predictor knows which are present."""
    return np.random.default_rng(0).permutation(np.arange(KEYS // 2, 3 * KEYS // 2)).tolist()


def add_each(target: Any, keys: list[str]) -> None:
    for key in keys:
        target.add(key)


def remove_each(target: Any, keys: list[str]) -> None:
    for key in keys:
        target.remove(key)


def ask_each(target: Any, keys: list[str]) -> None:
    for key in keys:
        key in target  # noqa: B015


def ask_many(target: Any, keys: Any) -> None:
    target.contains_many(keys, threads=1)


def per_key(seconds: float) -> str:
    return f"{seconds / KEYS * 1e9:.0f} ns"


def race(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    times = interleave({"ours": ours, "theirs": theirs}, REPEATS)
    return times["ours"], times["theirs"]


def timing(work: Callable[[Any, Any], object], make: Callable[[], Any], keys: Any) -> Any:
    return lambda: timed(partial(work, make(), keys))


def beside_bloom(work: str, times: tuple[float, float], target: float) -> Row:
    peer = f"BloomFilter {per_key(times[1])}"
    return at_most(work, per_key(times[0]), peer, times[0] / times[1], target, "x the time")


def beside_peer(work: str, peer: str, times: tuple[float, float], target: float) -> Row:
    ours, theirs = times
    return at_least(work, per_key(ours), f"{peer} {per_key(theirs)}", theirs / ours, target)


def space(work: str, full: Any, target: float, size_bytes: int | None = None) -> Row:
    errors = full.contains_many(np.arange(-4 * KEYS, 0)).mean()
    bits = 8 * (size_bytes or full.size_bytes) / KEYS
    row = at_most(work, f"{errors:.3%} false positives", "", bits, target, " bits/key")
    return row._replace(met=row.met and errors <= full.error_rate)


def holding(empty: Any, keys: Any) -> Any:
    empty.update(keys)
    return empty


def cuckoo_rows(keys: list[str], asked: list[str]) -> Iterator[Row]:
    ours, bloom = holding(ms.CuckooFilter(KEYS), keys), holding(ms.BloomFilter(KEYS), keys)
    yield space("cuckoo at 1%", ours, 11)
    yield space("cuckoo at 0.1%", holding(ms.CuckooFilter(KEYS, 0.001), keys), 14.2)
    for name, work, batch, target in [
        ("`in`", ask_each, asked, 1.5),
        ("`contains_many`, list", ask_many, asked, 3),
        ("`contains_many`, NumPy integers", ask_many, np.arange(KEYS), 3),
    ]:
        times = race(timing(work, lambda: ours, batch), timing(work, lambda: bloom, batch))
        yield beside_bloom(f"cuckoo {name}", times, target)


def counting_rows(keys: list[str], asked: list[str]) -> Iterator[Row]:
    from fastbloom_rs import CountingBloomFilter as Peer

    def peer_holding() -> Any:
        peer = Peer(KEYS, 0.01)
        peer.add_str_batch(keys)
        return peer

    empty = partial(ms.CountingBloomFilter, KEYS), partial(Peer, KEYS, 0.01)
    full = lambda: holding(ms.CountingBloomFilter(KEYS), keys), peer_holding
    yield space("counting at 1%", full[0](), 48)
    for name, works, makers, batch in [
        ("`add`", (add_each, add_each), empty, keys),
        ("`in`", (ask_each, ask_each), full, asked),
        ("`remove`", (remove_each, remove_each), full, keys),
        ("`update`, list", (holding, Peer.add_str_batch), empty, keys),
        ("`contains_many`, list", (ask_many, Peer.contains_str_batch), full, asked),
    ]:
        times = race(*map(timing, works, makers, (batch, batch)))
        yield beside_peer(f"counting {name}", "fastbloom-rs", times, 4)
    # One key at a time, a filter that outgrows the second-level cache waits for a miss.
    as_large = partial(
        ms.BloomFilter, int(KEYS * empty[0]().size_bytes / ms.BloomFilter(KEYS).size_bytes)
    )
    ours, floor = race(*(timing(add_each, make, keys) for make in (empty[0], as_large)))
    peer = f"BloomFilter of the same bytes {per_key(floor)}"
    yield Row("counting `add`", per_key(ours), peer, f"{ours / floor:.3g}x the time")


def fuse_rows(bench: Bench, keys: list[str], asked: list[str]) -> Iterator[Row]:
    for rate in (1e-2, 1e-12):
        target = round(1.15 * math.ceil(-math.log2(rate)), 2)
        yield space(f"fuse at {rate:g}", ms.FuseFilter(keys, rate), target)

    python = peer_python(bench, "pyfusefilter", "pyfusefilter", "xxhash<4")
    (inputs := bench.scratch / "keys.json").write_text(json.dumps([keys, asked]))
    ours, runs = ms.FuseFilter(keys, 1 / 256), []
    for _ in range(REPEATS):
        theirs = json.loads(subprocess.check_output([python, "-c", FUSE_PEER, inputs]))
        works = partial(ms.FuseFilter, keys, 1 / 256), partial(ask_each, ours, asked)
        runs.append(list(zip(map(timed, works), theirs, strict=True)))
    for name, times in zip(("build", "`in`"), np.median(runs, axis=0).tolist(), strict=True):
        yield beside_peer(f"fuse {name}", "pyfusefilter", times, 6)


def traffic(pattern: str) -> Iterator[tuple[float, np.ndarray]]:
    """Times in windows, and the keys that come then: never over KEYS distinct ones in a window."""
    for window in range(4):
        if pattern == "in bursts":
            yield 1.001 * window, np.arange(KEYS) + window * KEYS
            continue
        first = window * KEYS if pattern == "evenly" else 0
        for step, keys in enumerate(np.arange(first, first + KEYS).reshape(50, -1)):
            yield window + step / 50, keys


def window_space(pattern: str) -> Row:
    now = peak = 0
    recent = ms.WindowFilter(KEYS, window=1, clock=lambda: now)
    for now, keys in traffic(pattern):  # noqa: B007
        recent.update(keys)
        peak = max(peak, recent.size_bytes)
    return space(f"window, keys come {pattern}", recent, 30, peak)


def window_rows(keys: list[str]) -> Iterator[Row]:
    yield from map(window_space, ("evenly", "again and again", "in bursts"))
    makers = partial(ms.WindowFilter, KEYS, window=3600), partial(ms.BloomFilter, KEYS)
    yield beside_bloom("window `add`", race(*(timing(add_each, make, keys) for make in makers)), 3)


def run(bench: Bench) -> Iterator[Row]:
    keys, asked = data.urls(range(KEYS)), data.urls(mixed_numbers())
    yield from cuckoo_rows(keys, asked)
    yield from counting_rows(keys, asked)
    yield from fuse_rows(bench, keys, asked)
    yield from window_rows(keys)
