"""A cache that admits an object on its second request, so one-hit wonders evict nothing.

Each worker process keeps objects of its own. The workers share the filter of requested URLs, so a
second request counts whichever worker had the first. A false positive admits an object one request
early, and does no other harm.
"""

import tempfile
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import maybeset as ms

WORKERS = 4


class Cache:
    def __init__(
        self, fetch: Callable[[str], bytes], slots: int, filter_path: Path, *, picky: bool = True
    ) -> None:
        self.fetch, self.slots, self.picky = fetch, slots, picky
        # For workers on several machines, use RedisWindowFilter(client, "requested", ...) here.
        self.requested = ms.WindowFilter.open(filter_path, capacity=100_000, window=24 * 3600)
        self.objects: OrderedDict[str, bytes] = OrderedDict()
        self.hits = self.writes = 0

    def get(self, url: str) -> bytes:
        first_request = self.requested.add(url)
        if url in self.objects:
            self.hits += 1
            self.objects.move_to_end(url)
            return self.objects[url]
        body = self.fetch(url)
        if not (self.picky and first_request):
            self.writes += 1
            self.objects[url] = body
            if len(self.objects) > self.slots:
                self.objects.popitem(last=False)
        return body


def serve(filter_path: Path, picky: bool, urls: list[str]) -> tuple[int, int]:
    """Runs one worker, and returns its hits and writes."""
    cache = Cache(str.encode, 1000, filter_path, picky=picky)
    for url in urls:
        cache.get(url)
    return cache.hits, cache.writes


def main() -> None:
    requests = [f"/video/{n}" for n in np.random.default_rng(0).zipf(1.1, 100_000)]
    shares = [requests[worker::WORKERS] for worker in range(WORKERS)]
    for label, picky in (("first request", False), ("second request", True)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(WORKERS) as pool:
            counts = pool.map(partial(serve, Path(folder, "requested.mset"), picky), shares)
            hits, writes = np.sum(list(counts), axis=0)
        print(f"admitted on the {label}: {hits} hits, {writes} writes")


if __name__ == "__main__":
    main()
