"""Scrapy's duplicate filter.

Ours, with its default 32 MB, and Scrapy's `RFPDupeFilter` each take 10M requests, with a `JOBDIR`.
To get there quickly, those requests carry a ready 20-byte fingerprint, so that row times the
filters alone. Then both are timed in turn on real requests with Scrapy's fingerprinter, half of
them repeats: a median of five rounds of 10,000. RAM is the growth of anonymous memory.
"""

import os
import random
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace

from scrapy import Request
from scrapy.dupefilters import RFPDupeFilter
from scrapy.utils.request import RequestFingerprinter

from benchmarks import data
from benchmarks.harness import Bench, Row, anonymous_bytes, at_most, interleave, timed
from maybeset.integrations.scrapy import DupeFilter

REQUESTS, ROUND = 10_000_000, 10_000


def count_seen(dupe_filter: RFPDupeFilter, requests: list) -> float:
    return timed(lambda: sum(map(dupe_filter.request_seen, requests)))


def fill(dupe_filter: RFPDupeFilter) -> tuple[float, float]:
    """Seconds, and the peak of megabytes."""
    dupe_filter.fingerprinter = SimpleNamespace(fingerprint=bytes)
    before, seconds, peak = anonymous_bytes(os.getpid()), 0.0, 0
    source = random.Random(0)
    for _ in range(REQUESTS // ROUND):
        seconds += count_seen(dupe_filter, [source.randbytes(20) for _ in range(ROUND)])
        peak = max(peak, anonymous_bytes(os.getpid()) - before)
    dupe_filter.fingerprinter = RequestFingerprinter()
    return seconds, peak / 1e6


def real_round(dupe_filter: RFPDupeFilter, starts: Iterator[int]) -> float:
    start = next(starts)
    return count_seen(dupe_filter, list(map(Request, data.urls(range(start, start + ROUND)))))


def run(bench: Bench) -> Iterator[Row]:
    filters = {"ours": DupeFilter(str(bench.scratch)), "peer": RFPDupeFilter(str(bench.scratch))}
    (our_seconds, our_mb), (seconds, mb) = map(fill, filters.values())
    rounds = {
        name: partial(real_round, each, iter(range(0, REQUESTS, ROUND // 2)))
        for name, each in filters.items()
    }
    ours, peer = (each / ROUND * 1e6 for each in interleave(rounds, 5).values())
    for each in filters.values():
        each.close("finished")
    yield at_most("RAM", f"{our_mb:.0f} MB", f"{mb:.0f} MB", our_mb / mb, 0.1, "x the RAM")
    yield at_most(
        "`request_seen`", f"{ours:.3g} µs", f"{peer:.3g} µs", ours / peer, 1.2, "x the time"
    )
    alone = (f"{each / REQUESTS * 1e9:.0f} ns" for each in (our_seconds, seconds))
    yield at_most(
        "the same without fingerprinting", *alone, our_seconds / seconds, 1.2, "x the time"
    )
