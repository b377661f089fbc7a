"""Gates and rate limits for services.

The gate holds a million names, as do an indexed SQLite table (WAL, one open connection, all pages
cached) and a `redis-server` on loopback; each is asked for absent names, one call at a time. For
the limits, three processes call at once for a second, each on the same 10,000 keys in turn, at 100
calls a minute. The peer is the moving window of the `limits` package on that Redis.
"""

import multiprocessing
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, cycle, islice

import maybeset as ms
from benchmarks.harness import Bench, Row, at_least, interleave, timed
from tests.support import redis_server

USERS = 1_000_000
PROCESSES, CALLERS, LIMIT = 3, 10_000, 100


def run(bench: Bench) -> Iterator[Row]:
    with redis_server.server() as port, redis_server.client(port) as client:
        yield from _gates(bench, client)
        yield _limits(bench, client, port)


def _name(number: int) -> str:
    return f"user-{number * 2_654_435_761 % 2**32:010}"


def _gates(bench: Bench, client) -> Iterator[Row]:
    names = list(map(_name, range(USERS)))
    absent = list(map(_name, range(USERS, USERS + 100_000)))
    for at in range(0, USERS, 10_000):
        client.mset(dict.fromkeys(names[at : at + 10_000], 1))
    with closing(sqlite3.connect(bench.scratch / "users.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA cache_size = -200000")
        db.execute("CREATE TABLE users (name TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID")
        db.executemany("INSERT INTO users VALUES (?, ?)", zip(sorted(names), count()))
        db.commit()

        def find(name):
            return db.execute("SELECT id FROM users WHERE name = ?", [name]).fetchone()

        def seconds_a_call(get, calls):
            asked = absent[:calls]
            return lambda: timed(lambda: [get(name) for name in asked]) / calls

        path = bench.scratch / "users.mset"
        with ms.Gate.open(path, find, keys=lambda: db.execute("SELECT name FROM users")) as gate:
            contenders = {
                "gate": seconds_a_call(gate.get, len(absent)),
                "SQLite": seconds_a_call(find, len(absent)),
                "Redis GET": seconds_a_call(client.get, 5000),
            }
            seconds = interleave(contenders, 5)
    shown = {name: f"{value * 1e6:.3g} µs" for name, value in seconds.items()}
    for peer, target in ("SQLite", 3), ("Redis GET", 30):
        work, ratio = "`Gate.open`, `get` of an absent key", seconds[peer] / seconds["gate"]
        yield at_least(work, shown["gate"], f"{peer} {shown[peer]}", ratio, target)


def _limits(bench: Bench, client, port: int) -> Row:
    import limits

    def ours():
        return ms.RateLimiter.open(bench.scratch / "calls.mset", LIMIT, window=60).allow

    def peer():
        storage = limits.storage.RedisStorage(f"redis://{redis_server.HOST}:{port}")
        hit, rate = (
            limits.strategies.MovingWindowRateLimiter(storage).hit,
            limits.parse("100/minute"),
        )
        return lambda key: hit(rate, key)

    def afresh(connect):
        client.flushall()
        (bench.scratch / "calls.mset").unlink(missing_ok=True)
        return _calls_a_second(connect)

    rates = interleave({"ours": lambda: afresh(ours), "peer": lambda: afresh(peer)}, 3)
    shown = {name: f"{rate / 1000:,.0f}k calls/s" for name, rate in rates.items()}
    work = "Shared `RateLimiter.allow`, three processes"
    return at_least(
        work, shown["ours"], f"limits {shown['peer']}", rates["ours"] / rates["peer"], 20
    )


def _calls_a_second(connect: Callable[[], Callable[[str], bool]]) -> float:
    """Of all the processes together."""
    context = multiprocessing.get_context("fork")
    together, rates = context.Barrier(PROCESSES), context.Queue()

    def call() -> None:
        allow, keys, calls = connect(), cycle(map(_name, range(CALLERS))), 0
        allow("warm")
        together.wait()
        start = time.perf_counter()
        while (seconds := time.perf_counter() - start) < 1:
            calls += len([allow(key) for key in islice(keys, 100)])
        rates.put(calls / seconds)

    processes = [context.Process(target=call) for _ in range(PROCESSES)]
    for process in processes:
        process.start()
    total = sum(rates.get(timeout=60) for _ in processes)
    for process in processes:
        process.join()
    return total
