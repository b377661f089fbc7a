"""A cache that admits an object on its second request, so one-hit wonders evict nothing.

A false positive admits an object one request early, and does no other harm.
"""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np

import maybeset as ms


class Cache:
    def __init__(self, fetch: Callable[[str], bytes], slots: int, *, picky: bool = True) -> None:
        self.fetch, self.slots, self.picky = fetch, slots, picky
        self.requested = ms.WindowFilter(capacity=100_000, window=24 * 3600)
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


def main() -> None:
    requests = [f"/video/{n}" for n in np.random.default_rng(0).zipf(1.1, 100_000)]
    for label, picky in (("first request", False), ("second request", True)):
        cache = Cache(str.encode, slots=1000, picky=picky)
        for url in requests:
            cache.get(url)
        print(f"admitted on the {label}: {cache.hits} hits, {cache.writes} writes")


if __name__ == "__main__":
    main()
