"""Redis.

One `redis-server` on loopback, through redis-py. 500,000 distinct URLs go in batches of 1,000 into
a filter for that many at 1%, and into an exact set by `SADD`, which says only how many were new.
Memory is the rise in the server's `used_memory`.
"""

from collections.abc import Iterator

from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed
from maybeset.integrations.redis import RedisBloomFilter
from tests.support import redis_server

KEYS = 500_000
BATCH_KEYS = 1000


def run(bench: Bench) -> Iterator[Row]:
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
            3,
        )
    speed = {name: f"{KEYS / value / 1000:.0f}k keys/s" for name, value in seconds.items()}
    for name, work in (("ours", "`add_many`"), ("large", "`add_many`, capacity 100M")):
        yield at_least(
            work, speed[name], f"SADD {speed['set']}", seconds["set"] / seconds[name], 0.4
        )
    ours, peer = (f"{memory[name]:.3g} bytes/key" for name in ("ours", "set"))
    share = memory["ours"] / memory["set"]
    yield at_most("Server memory", ours, f"SADD {peer}", share, 0.033, "x the memory")
