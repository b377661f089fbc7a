"""SeenSet.

20M URLs, 30% of them repeats, arrive as lists of 100,000 new strings; reading them is not timed,
and the last commit is. Each contender has a process of its own. Python's `set` gets `update`, which
gives no answers. SQLite and RocksDB (rocksdict) store 16-byte hashes, take each batch sorted, have
64 MB for caches and do not wait for the disk. SQLite has a table without rowids and gives no
answers either; RocksDB has Bloom filters, batched reads and writes, and no log. Those two run once,
and the others give a median of three. Memory is the peak over that of a process which only reads.

With `ttl`, 10,000 integers arrive at each of 1,000 ticks of a simulated clock, which make ten
lifetimes, and every fifth tick commits. Keys are all new, or half or all of them return once in a
lifetime. Disk is the folder's peak, taken whenever it is about to lose a file, over the size of a
set without `ttl` that holds one lifetime's keys. The same traffic is timed without `ttl`.
"""

import gc
import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, Usage, at_least, at_most, interleave, run_process, timed

URLS, REPEATS, BATCH = 20_000_000, 0.3, 100_000
BUDGET_MB = 64
LIFETIMES, TICKS, TICK_KEYS = 10, 100, 10_000


def with_seen_set(folder, batches, memory):
    with ms.SeenSet(folder, memory) as seen:
        return sum(int(seen.add_many(urls).sum()) for urls in batches)


def with_set(folder, batches):
    seen = set()
    for urls in batches:
        seen.update(urls)
    return seen


def digests(urls):
    from xxhash import xxh3_128_digest

    return sorted(map(xxh3_128_digest, map(str.encode, urls)))


def with_sqlite(folder, batches):
    with closing(sqlite3.connect(folder / "seen.db")) as db:
        db.executescript(
            f"PRAGMA cache_size = -{BUDGET_MB * 1000}; PRAGMA synchronous = OFF;"
            "PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE;"
            "CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID"
        )
        for urls in batches:
            db.executemany("INSERT OR IGNORE INTO seen VALUES (?)", zip(digests(urls)))
        db.commit()
        return db.total_changes


def with_rocksdb(folder, batches):
    import rocksdict

    tables, options = rocksdict.BlockBasedOptions(), rocksdict.Options(raw_mode=True)
    tables.set_bloom_filter(10, False)
    tables.set_block_cache(rocksdict.Cache(BUDGET_MB * 10**6 // 2))
    options.set_block_based_table_factory(tables)
    options.set_write_buffer_size(BUDGET_MB * 10**6 // 4)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    unlogged = rocksdict.WriteOptions()
    unlogged.disable_wal = True
    count = 0
    with closing(rocksdict.Rdict(str(folder), options)) as db:
        for urls in batches:
            keys, writes = list(dict.fromkeys(digests(urls))), rocksdict.WriteBatch(raw_mode=True)
            for key, value in zip(keys, db.get(keys), strict=True):
                if value is None:
                    writes.put(key, b"")
            count += len(writes)
            db.write(writes, unlogged)
    return count


CONTENDERS = {
    "in memory": partial(with_seen_set, memory="1GB"),
    "spilling": partial(with_seen_set, memory=f"{BUDGET_MB}MB"),
    "set": with_set,
    "SQLite": with_sqlite,
    "RocksDB": with_rocksdb,
    "reading": lambda folder, batches: sum(map(len, batches)),
}


def work(name: str, lines: str, folder: str, report: str) -> None:
    reading = 0.0

    def batches() -> Iterator[list[str]]:
        nonlocal reading
        urls: list[str] = []
        with open(lines) as file:
            while True:
                start = time.perf_counter()
                urls[:] = islice(file, BATCH)
                reading += time.perf_counter() - start
                if not urls:
                    return
                yield urls

    gc.disable()
    start = time.perf_counter()
    result = CONTENDERS[name](Path(folder), batches())
    seconds = time.perf_counter() - start - reading
    Path(report).write_text(json.dumps([seconds, len(result) if name == "set" else result]))


def single_keys() -> Iterator[Row]:
    def loop(make, look_up):
        seen = make()
        if look_up:
            seen.update(data.urls(range(0, 2_000_000, 2)))
        urls = data.urls(range(1_000_000))

        def add():
            for url in urls:
                seen.add(url)

        return timed((lambda: [url in seen for url in urls]) if look_up else add)

    for name, look_up in ("add", False), ("in", True):
        times = interleave({kind: partial(loop, kind, look_up) for kind in (ms.SeenSet, set)}, 3)
        ours, peer = times.values()
        figures = f"{ours * 1000:.0f} ns", f"`set` {peer * 1000:.0f} ns"
        yield Row(f"`{name}` from a loop, 1M URLs", *figures, f"{peer / ours:.3g}x the speed")


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


class Watched(ms.SeenSet):
    peak_bytes = 0

    def _remove_unneeded(self) -> None:
        self.peak_bytes = max(self.peak_bytes, folder_bytes(self._folder))
        super()._remove_unneeded()


def traffic(scratch: Path, returning: float, ttl: int | None, lifetimes: int) -> tuple[float, int]:
    """Nanoseconds a key, and the folder's bytes: at their peak or, without `ttl`, at the end."""
    tick, old = 0, int(TICK_KEYS * returning)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        start = time.perf_counter()
        with Watched(folder, f"{BUDGET_MB}MB", ttl=ttl, clock=lambda: tick) as seen:
            for tick in range(lifetimes * TICKS):
                keys = np.arange(tick * TICK_KEYS, (tick + 1) * TICK_KEYS)
                keys[:old] %= TICKS * TICK_KEYS
                seen.update(keys)
                if tick % 5 == 4:
                    seen.commit()
        seconds = time.perf_counter() - start
        size = max(seen.peak_bytes if ttl else 0, folder_bytes(Path(folder)))
    return seconds / (lifetimes * TICKS * TICK_KEYS) * 1e9, size


def forgetting(scratch: Path) -> Iterator[Row]:
    _, live = traffic(scratch, 0, None, 1)
    for name, returning in ("new keys", 0), ("half return", 0.5), ("all return", 1):
        (ours, peak), (plain, _) = (
            traffic(scratch, returning, t, LIFETIMES) for t in (TICKS, None)
        )
        figures = (
            f"{peak / 1e6:.3g} MB, {ours:.0f} ns a key",
            f"{live / 1e6:.3g} MB, {plain:.0f} ns",
        )
        yield at_most(f"disk with `ttl`, {name}", *figures, peak / live, 3, "x the live keys")


def run(bench: Bench) -> Iterator[Row]:
    lines, report = data.url_lines(bench.data, URLS, REPEATS), bench.scratch / "report.json"

    def measure(name: str) -> Usage:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            usage = run_process([sys.executable, "-m", __name__, name, lines, folder, report])
        seconds, count = json.loads(report.read_text())
        assert count == (URLS if name == "reading" else round(URLS * (1 - REPEATS))), name
        return usage._replace(seconds=seconds)

    got = interleave({name: partial(measure, name) for name in list(CONTENDERS)[:3]}, 3)
    got |= {name: measure(name) for name in list(CONTENDERS)[3:]}

    def megabytes(name: str) -> float:
        return (got[name].anonymous_bytes - got["reading"].anonymous_bytes) / 1e6

    def shown(name: str) -> str:
        return f"{got[name].seconds:.3g} s, {megabytes(name):.0f} MB"

    rows = [("in memory", "set", 2), ("spilling", "SQLite", 10), ("spilling", "RocksDB", 10)]
    for ours, peer, target in rows:
        work = f'`add_many`, `memory="{CONTENDERS[ours].keywords["memory"]}"`'
        ratio = got[peer].seconds / got[ours].seconds
        yield at_least(work, shown(ours), f"{peer} {shown(peer)}", ratio, target)
    peak = megabytes("spilling")
    yield at_most("anonymous memory while spilling", f"{peak:.0f} MB", "", peak, BUDGET_MB, " MB")
    yield from single_keys()
    yield from forgetting(bench.scratch)


if __name__ == "__main__":
    work(*sys.argv[1:])
