"""RedisSeenSet and RedisFilterMap.

One `redis-server` on loopback, through redis-py. Memory is the rise in the server's `used_memory`.

`RedisSeenSet` and `SADD`, which says only how many were new, take 10 million distinct URLs in
batches of 1,000, in turn. Each figure is the worst of the ten millions. The set with a `ttl`, and
`unseen`, take one million.

`RedisFilterMap` at 1% and a Redis set for each user get 1,000 reel ids of 11 characters for each of
500 users, 10 at a time. Then each user's are checked against 500 candidates, the set's by
`SMISMEMBER`. Both get an expiry with each add.
"""

from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed
from maybeset.integrations.redis import RedisFilterMap, RedisSeenSet
from tests.support import redis_server

MILLION = 1_000_000
MILLIONS = 10
BATCH_KEYS = 1000
USERS, REELS, PAGE_REELS, CANDIDATES = 500, 1000, 10, 500
TTL_SECONDS = 3600


def run(bench: Bench) -> Iterator[Row]:
    yield from _seen_set()
    yield from _filter_map()


def _cost(client: Any, work: Callable[[], object]) -> tuple[float, int]:
    """The seconds that the work takes, and the bytes that it adds to the server."""
    before = client.info("memory")["used_memory"]
    return timed(work), client.info("memory")["used_memory"] - before


def _seen_set() -> Iterator[Row]:
    with redis_server.server() as port, redis_server.client(port) as client:
        seen, expiring, claimed = (
            RedisSeenSet(client, name, ttl=ttl)
            for name, ttl in (("seen", None), ("expiring", TTL_SECONDS), ("claimed", None))
        )

        def claim(batch: list[str]) -> None:
            with claimed.unseen(batch):
                pass

        first_only = {"ttl": expiring.add_many, "unseen": claim}
        adders = {"ours": seen.add_many, "set": lambda batch: client.sadd("set", *batch)}
        seconds: dict[str, list[float]] = {name: [] for name in adders | first_only}
        sizes: dict[str, list[int]] = {name: [] for name in seconds}
        for first in range(0, MILLIONS * MILLION, MILLION):
            starts = range(first, first + MILLION, BATCH_KEYS)
            batches = [data.urls(range(at, at + BATCH_KEYS)) for at in starts]
            for name, add in (adders if first else adders | first_only).items():
                took, size = _cost(client, lambda add=add, work=batches: list(map(add, work)))
                seconds[name].append(took)
                sizes[name].append(size)

    def speed(name: str, million: int) -> str:
        return f"{MILLION / seconds[name][million] / 1000:.0f}k keys/s"

    def bytes_a_key(name: str) -> float:
        return max(sum(sizes[name][:n]) / (n * MILLION) for n in range(1, len(sizes[name]) + 1))

    ratios = [peer / ours for peer, ours in zip(seconds["set"], seconds["ours"], strict=True)]
    worst = ratios.index(min(ratios))
    beside = f"SADD {speed('set', worst)}"
    yield at_least("`RedisSeenSet.add_many`", speed("ours", worst), beside, ratios[worst], 0.45)
    for name, work in ("ttl", "with a `ttl`"), ("unseen", "`unseen`, which claims and then marks"):
        ratio = f"{seconds['set'][0] / seconds[name][0]:.3g}x the speed"
        yield Row(work, speed(name, 0), f"SADD {speed('set', 0)}", ratio)
    beside = f"SADD {bytes_a_key('set'):.3g} bytes/key"
    for name, work in ("ours", "Server memory"), ("ttl", "Server memory with a `ttl`"):
        size = bytes_a_key(name)
        yield at_most(work, f"{size:.3g} bytes/key", beside, size, 25, " bytes/key")


def _filter_map() -> Iterator[Row]:
    reels = [f"r{n * 7919:010}" for n in range(REELS + CANDIDATES)]
    pages = [reels[at : at + PAGE_REELS] for at in range(0, REELS, PAGE_REELS)]
    candidates = reels[REELS:]
    with redis_server.server() as port, redis_server.client(port) as client:
        seen = RedisFilterMap(client, "seen", ttl=TTL_SECONDS)

        def add_to_set(user: int, page: list[str]) -> None:
            both = client.pipeline(transaction=False).sadd(f"set:{user}", *page)
            both.expire(f"set:{user}", TTL_SECONDS).execute()

        def fill(add: Callable[[int, list[str]], object], users: range) -> None:
            for user in users:
                for page in pages:
                    add(user, page)

        adders = {"ours": lambda user, page: seen[user].add_many(page), "set": add_to_set}
        adds, sizes = {}, {}
        for name, add in adders.items():
            # The server makes a table of latencies when it first runs a command.
            fill(add, range(-1, 0))
            took, size = _cost(client, lambda add=add: fill(add, range(USERS)))
            adds[name], sizes[name] = took / USERS / len(pages), size / USERS / 1000

        def check_all(check: Callable[[int], object]) -> float:
            return timed(lambda: list(map(check, range(USERS)))) / USERS

        checks = interleave(
            {
                "ours": lambda: check_all(lambda user: seen[user].contains_many(candidates)),
                "set": lambda: check_all(lambda user: client.smismember(f"set:{user}", candidates)),
            },
            repeats=3,
        )
        rate = seen[0].contains_many(range(200_000)).mean()

    ours, peer = f"{sizes['ours']:.3g} kB", f"set {sizes['set']:.3g} kB"
    yield at_most("`RedisFilterMap`, memory for a user", ours, peer, sizes["ours"], 4.5, " kB")
    for work, each in ("checking 500 candidates", checks), ("adding 10 reels", adds):
        ours, peer = f"{each['ours'] * 1e6:.0f} µs", f"set {each['set'] * 1e6:.0f} µs"
        yield Row(work, ours, peer, f"{each['set'] / each['ours']:.3g}x the speed")
    yield at_most("false positives", f"{rate:.3%}", "", 100 * rate, 1, "%")
