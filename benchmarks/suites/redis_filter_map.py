"""RedisFilterMap.

One `redis-server` on loopback, through redis-py. A map at 1%, and a Redis set for each user, get
1,000 reel ids of 11 characters for each of 300 users, 10 at a time, with an expiry at each add.
Then each user's are checked against 500 candidates, the set's by `SMISMEMBER`. Memory is the rise
in the server's `used_memory`.
"""

from collections.abc import Callable, Iterator

from benchmarks.harness import Bench, Row, at_most, interleave, timed
from maybeset.integrations.redis import RedisFilterMap
from tests.support import redis_server

USERS, REELS, PAGE_REELS, CANDIDATES = 300, 1000, 10, 500
TTL_SECONDS = 3600


def run(bench: Bench) -> Iterator[Row]:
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
            before = client.info("memory")["used_memory"]
            took = timed(lambda add=add: fill(add, range(USERS)))
            size = client.info("memory")["used_memory"] - before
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
    yield at_most("Server memory for a user", ours, peer, sizes["ours"], 4.5, " kB")
    for work, each in ("checking 500 candidates", checks), ("adding 10 reels", adds):
        ours, peer = f"{each['ours'] * 1e6:.0f} µs", f"set {each['set'] * 1e6:.0f} µs"
        yield Row(work, ours, peer, f"{each['set'] / each['ours']:.3g}x the speed")
    yield at_most("false positives", f"{rate:.3%}", "", 100 * rate, 1, "%")
