"""RedisSeenSet.

It and `SADD`, which says only how many were new, each have a `redis-server` on loopback, through
redis-py. Both grow to 10 million distinct URLs in batches of 1,000, and are timed in turn on the
last 300,000 of the first and of the tenth million. Memory is the rise in the server's
`used_memory` for each key, at whichever million that is highest. A set with a `ttl` takes one
million, and `unseen` 100,000.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, timed
from maybeset.integrations.redis import RedisSeenSet
from tests.support import redis_server

MILLION = 1_000_000
MILLIONS = 10
BATCH_KEYS = 1000
TIMED_KEYS, REPEATS = 100_000, 3

Adder = Callable[[list[str]], object]


def _batches(first: int, keys: int) -> list[list[str]]:
    return [data.urls(range(at, at + BATCH_KEYS)) for at in range(first, first + keys, BATCH_KEYS)]


def _add_all(add: Adder, batches: list[list[str]]) -> None:
    for batch in batches:
        add(batch)


def _add_a_million(adders: dict[str, Adder], first: int, repeats: int) -> dict[str, float]:
    """Gives each adder's seconds for TIMED_KEYS. The keys that are not timed go in side by side."""
    untimed = MILLION - repeats * TIMED_KEYS
    batches = _batches(first, untimed)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda add: _add_all(add, batches), adders.values()))
    shares = [
        _batches(at, TIMED_KEYS) for at in range(first + untimed, first + MILLION, TIMED_KEYS)
    ]

    def contender(add: Adder) -> Callable[[], float]:
        rest = iter(shares)
        return lambda: timed(lambda: _add_all(add, next(rest)))

    contenders = {name: contender(add) for name, add in adders.items()}
    return interleave(contenders, repeats) if repeats else {}


def _speed(seconds: float) -> str:
    return f"{TIMED_KEYS / seconds / 1000:.0f}k keys/s"


def run(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        clients = {
            name: stack.enter_context(
                redis_server.client(stack.enter_context(redis_server.server()))
            )
            for name in ("ours", "ttl", "set")
        }
        empty = {name: client.info("memory")["used_memory"] for name, client in clients.items()}
        adders: dict[str, Adder] = {
            "ours": RedisSeenSet(clients["ours"], "seen").add_many,
            "ttl": RedisSeenSet(clients["ttl"], "seen", ttl=3600).add_many,
            "set": lambda batch: clients["set"].sadd("seen", *batch),
        }
        sizes = dict.fromkeys(adders, 0.0)
        for million in range(1, MILLIONS + 1):
            repeats = REPEATS if million in (1, MILLIONS) else 0
            seconds = _add_a_million(adders, (million - 1) * MILLION, repeats)
            for name in adders:
                used = clients[name].info("memory")["used_memory"] - empty[name]
                sizes[name] = max(sizes[name], used / million / MILLION)
            if not seconds:
                continue
            beside, ratio = f"SADD {_speed(seconds['set'])}", seconds["set"] / seconds["ours"]
            yield at_least(
                f"`add_many` at {million}M", _speed(seconds["ours"]), beside, ratio, 0.45
            )
            if adders.pop("ttl", None):
                others = {"with a `ttl`": seconds["ttl"], "`unseen`": _time_unseen(clients["ttl"])}
                for work, each in others.items():
                    yield Row(work, _speed(each), beside, f"{seconds['set'] / each:.3g}x the speed")
    beside = f"SADD {sizes['set']:.3g} bytes/key"
    for name, work in ("ours", "Server memory"), ("ttl", "with a `ttl`"):
        yield at_most(work, f"{sizes[name]:.3g} bytes/key", beside, sizes[name], 25, " bytes/key")


def _time_unseen(client) -> float:
    seen, batches = RedisSeenSet(client, "claimed"), _batches(0, TIMED_KEYS)

    def claim_and_mark(batch: list[str]) -> None:
        with seen.unseen(batch):
            pass

    return timed(lambda: _add_all(claim_and_mark, batches))
