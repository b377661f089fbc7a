"""Redis.

One `redis-server` on loopback, through redis-py. 500,000 distinct URLs go in batches of 1,000 into
a filter for that many at 1%, and into an exact set by `SADD`, which says only how many were new.
Memory is the rise in the server's `used_memory`.

The growing filter starts at its defaults, 65,536 keys and 1%, and is given 100 times that many.
Then it and a fixed filter that holds the same keys each take 100,000 new URLs and are asked for
100,000 absent ones, in turn. The window filter is timed with five quarters of a window alive.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed
from maybeset.integrations.redis import (
    RedisBloomFilter,
    RedisScalableBloomFilter,
    RedisWindowFilter,
)
from tests.support import redis_server

KEYS = 500_000
BATCH_KEYS = 1000
GROWTH = 100
TIMED_KEYS = 100_000
REPEATS = 3


def run(bench: Bench) -> Iterator[Row]:
    yield from _beside_a_set()
    yield from _beside_the_fixed_filter()


def _beside_a_set() -> Iterator[Row]:
    batches = [data.urls(range(at, at + BATCH_KEYS)) for at in range(0, KEYS, BATCH_KEYS)]
    memory = {}

    with redis_server.server() as port, redis_server.client(port) as client:

        def fill(name, make_adder) -> float:
            client.flushall()
            before = client.info("memory")["used_memory"]
            add = make_adder()
            seconds = timed(lambda: [add(batch) for batch in batches])
            memory[name] = (client.info("memory")["used_memory"] - before) / KEYS
            return seconds

        seconds = interleave(
            {
                "ours": lambda: fill("ours", lambda: RedisBloomFilter(client, "f", KEYS).add_many),
                "large": lambda: fill(
                    "large", lambda: RedisBloomFilter(client, "f", 10**8).add_many
                ),
                "set": lambda: fill("set", lambda: lambda batch: client.sadd("s", *batch)),
            },
            REPEATS,
        )
    speed = {name: f"{KEYS / value / 1000:.0f}k keys/s" for name, value in seconds.items()}
    for name, work in (("ours", "`add_many`"), ("large", "`add_many`, capacity 100M")):
        yield at_least(
            work, speed[name], f"SADD {speed['set']}", seconds["set"] / seconds[name], 0.4
        )
    ours, peer = (f"{memory[name]:.3g} bytes/key" for name in ("ours", "set"))
    share = memory["ours"] / memory["set"]
    yield at_most("Server memory", ours, f"SADD {peer}", share, 0.033, "x the memory")


def _beside_the_fixed_filter() -> Iterator[Row]:
    starts = count(0, BATCH_KEYS)

    def time_new_keys(call) -> float:
        firsts = [next(starts) for _ in range(TIMED_KEYS // BATCH_KEYS)]
        batches = [data.urls(range(at, at + BATCH_KEYS)) for at in firsts]
        return timed(lambda: [call(batch) for batch in batches])

    with redis_server.server() as port, redis_server.client(port) as client:
        growing = RedisScalableBloomFilter(client, "growing")
        held = np.arange(GROWTH * growing.initial_capacity)
        growing.update(held)
        grown_bytes = growing.size_bytes
        rate = growing.contains_many(np.arange(-500_000, 0)).mean()

        local = ms.BloomFilter(len(held) + REPEATS * TIMED_KEYS)
        local.update(held)
        fixed = RedisBloomFilter(client, "fixed", local.capacity)
        fixed.upload(local)

        now = 0
        window = RedisWindowFilter(client, "window", 1_200_000, window=4, clock=lambda: now)
        for now in range(4):
            window.update(np.arange(now * TIMED_KEYS, (now + 1) * TIMED_KEYS))
        now = 4

        filters = {"growing": growing, "fixed": fixed, "window": window}
        for call in ("add_many", "contains_many"):
            calls = {name: getattr(each, call) for name, each in filters.items()}
            seconds = interleave(
                {name: lambda each=each: time_new_keys(each) for name, each in calls.items()},
                REPEATS,
            )
            speed = {
                name: f"{TIMED_KEYS / each / 1000:.0f}k keys/s" for name, each in seconds.items()
            }
            beside = f"fixed {speed['fixed']}"
            ratio = {name: seconds["fixed"] / each for name, each in seconds.items()}
            yield at_least(
                f"grown 100-fold, `{call}`", speed["growing"], beside, ratio["growing"], 0.5
            )
            yield Row(
                f"window, `{call}`", speed["window"], beside, f"{ratio['window']:.3g}x the speed"
            )
    yield at_most("grown 100-fold, false positives", f"{rate:.3%}", "", 100 * rate, 1, "%")
    per_key = f"{grown_bytes / len(held):.3g} bytes/key"
    yield Row(
        "grown 100-fold, size", per_key, f"fixed {fixed.size_bytes / local.capacity:.3g} bytes/key"
    )
