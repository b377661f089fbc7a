import asyncio
import pickle
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import redis.asyncio
from support import redis_server
from support.keys import urls
from support.processes import in_child
from support.racing import race

import maybeset as ms
from maybeset.integrations.redis import RedisBloomFilter

STORED = urls(0, 1000)
ASKED = np.random.default_rng(0).permutation(urls(0, 20_000)).tolist()  # 95% are absent.


class Sqlite:
    def __init__(self):
        self.db, self.lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()
        self.db.execute("CREATE TABLE pages (url TEXT PRIMARY KEY, body BLOB)")
        self.lookups = 0

    def set(self, key, value):
        with self.lock:
            self.db.execute("INSERT INTO pages VALUES (?, ?)", (key, value))

    def get(self, key):
        return self.mget([key]).get(key)

    def mget(self, keys):
        with self.lock:
            self.lookups += len(keys)
            marks = ",".join("?" * len(keys))
            return dict(self.db.execute(f"SELECT * FROM pages WHERE url IN ({marks})", keys))

    def scan_iter(self):
        return self.db.execute("SELECT url FROM pages")

    def close(self):
        self.db.close()


def lookups(store):
    if isinstance(store, Sqlite):
        return store.lookups
    return sum(store.info("stats")[name] for name in ("keyspace_hits", "keyspace_misses"))


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.system)])
def store(request):
    port = request.getfixturevalue("port") if request.param == "redis" else None
    with closing(redis_server.client(port) if port else Sqlite()) as store:
        if port:
            store.flushall()
        for key in STORED:
            store.set(key, key.encode())
        yield store


def expected(keys, default=None):
    stored = set(STORED)
    return [key.encode() if key in stored else default for key in keys]


@pytest.mark.parametrize("way", ["get", "get_many", "lookup_many", "filter"])
def test_it_answers_as_the_store_does_and_skips_most_lookups(store, way):
    if way == "filter":
        gate = ms.Gate(store.get, filter=ms.BloomFilter(len(STORED)))
        gate.update(STORED)
    else:
        many = store.mget if way == "lookup_many" else None
        gate = ms.Gate(store.get, keys=store.scan_iter(), lookup_many=many)
    before = lookups(store)
    answers = [gate.get(key, 0) for key in ASKED] if way == "get" else gate.get_many(ASKED, 0)
    assert answers == expected(ASKED, 0)
    assert gate.stats.skipped == len(ASKED) - (lookups(store) - before) >= 0.935 * len(ASKED)
    assert gate.stats.found == len(STORED)
    assert gate.stats.skipped + gate.stats.false_positives == len(ASKED) - len(STORED)


def test_a_key_is_found_as_soon_as_another_thread_has_written_it(store):
    gate = ms.Gate(store.get, filter=ms.ScalableBloomFilter(initial_capacity=16))
    new, written = urls(1000, 2000), []

    def write():
        for key in new:
            gate.add(key)
            store.set(key, b"new")
            written.append(key)

    def read(get):
        while len(written) < len(new):
            assert not written or get(written[-1]) == b"new"

    race(write, lambda: read(gate.get), lambda: read(lambda key: gate.get_many([key])[0]))
    assert gate.get_many(new) == [b"new"] * len(new)


@pytest.mark.parametrize("store", ["redis"], indirect=True)
@pytest.mark.system
def test_an_asynchronous_lookup(store, port):
    async def ask():
        async with redis.asyncio.Redis(host=redis_server.HOST, port=port) as client:
            one = ms.Gate(client.get, keys=store.scan_iter())
            many = ms.Gate(client.get, filter=one.filter, lookup_many=client.mget)
            assert [await one.aget(key) for key in ASKED] == expected(ASKED)
            assert one.stats.skipped >= 0.935 * len(ASKED)
            assert await one.aget_many(ASKED[:999]) == expected(ASKED[:999])
            assert await many.aget_many(ASKED) == expected(ASKED)
            with pytest.raises(TypeError, match=r"await gate\.aget"):
                one.get(STORED[0])

    asyncio.run(ask())


@pytest.mark.parametrize(
    "row", [None, sqlite3.Row, lambda _, row: [*row], lambda _, row: {"url": row[0]}]
)
def test_the_rows_of_a_cursor_are_found_through_every_way_in(row, tmp_path):
    with closing(Sqlite()) as store:
        for key in [*STORED, None]:
            store.set(key, b"body")
        store.db.row_factory, table, rows = row, dict.fromkeys(STORED, 1), store.scan_iter
        updated, added, awaited = (ms.Gate(table.get, keys=[]) for _ in range(3))
        updated.update(rows())
        for each in rows():
            added.add(each)
        asyncio.run(awaited.aupdate(rows()))
        with ms.Gate.open(tmp_path / "gate", table.get, keys=rows) as opened:
            for gate in (
                *(updated, added, awaited, opened),
                ms.Gate(table.get, keys=rows()),
                ms.Gate(table.get, keys=rows),
                ms.Gate(table.get, keys=rows().fetchall()),
                ms.Gate(table.get, keys=rows, filter=ms.BloomFilter(len(STORED))),
            ):
                assert sum(gate.get_many(ASKED, 0)) == len(STORED) and gate.stats.skipped > 18_000


@pytest.mark.parametrize(
    "column", [list, iter, pd.Series, pa.array, lambda keys: pd.Series(list(zip(keys)))]
)
def test_a_column_of_keys_or_rows_may_hold_nulls(column):
    table, keys = {"a": 1, "b": 2}, ["a", None, "b"]
    (updated := ms.Gate(table.get, keys=[])).update(column(keys), skip_nulls=True)
    listed, read = (ms.Gate(table.get, keys=it) for it in (column(keys), lambda: column(keys)))
    for gate in updated, listed, read:
        assert gate.get_many(["a", "b", "c"]) == [1, 2, None] and gate.stats.skipped == 1
    with pytest.raises(TypeError, match="None is not a key"):
        updated.add(None)


def test_tuples_are_keys_too():
    table = {("cat",): 1, ("cat", 2): 2}
    gate = ms.Gate(table.get, keys=table)
    assert gate.get_many(list(table)) == [gate.get(key) for key in table] == [1, 2]
    assert gate.get(("dog", 2)) is None and gate.stats.skipped == 1


def test_a_private_gate_asks_the_store_once_forks_may_write_to_it(tmp_path):
    def is_taken(name):
        return (tmp_path / name).exists() or None

    def take(name):
        gate.add(name)
        (tmp_path / name).touch()

    def in_a_worker():
        (tmp_path / "by a sibling").touch()
        assert gate.get("by a sibling") and gate.get_many(["by a sibling"]) == [True]
        assert not fixed.get("cat") and fixed.stats.skipped == 1

    gate, fixed = ms.Gate(is_taken, keys=[]), ms.Gate(is_taken, filter=ms.FuseFilter(["a"]))
    in_child(in_a_worker)
    assert not gate.get("cat") and gate.stats.skipped == 1
    in_child(lambda: take("cat"))
    assert gate.get("cat")


def test_refill_finds_what_was_written_past_the_gate():
    table = {}
    gate = ms.Gate(table.get, keys=table.keys)
    table["cat"] = 1
    gate.refill()
    assert gate.get("cat") == 1
    with pytest.raises(TypeError, match="is a function"):
        ms.Gate(table.get, keys=table).refill()


def test_key_errors_mean_absent_and_false_values_are_found():
    table = {"zero": 0, "empty": ""}
    gate = ms.Gate(table.__getitem__, keys=table)
    gate.add("gone")
    assert gate.get_many(["zero", "empty", "gone", "never"], "no") == [0, "", "no", "no"]
    assert asyncio.run(gate.aget("gone", "no")) == "no"
    assert (gate.stats.found, gate.stats.false_positives, gate.stats.skipped) == (2, 2, 1)


@pytest.mark.parametrize(
    "kind", ["BloomFilter", "ClassicBloomFilter", "CountingBloomFilter", "CuckooFilter"]
)
def test_with_a_full_filter_no_gate_skips_anything(kind):
    table, small = {}, getattr(ms, kind)(100)
    writer, reader = ms.Gate(table.get, filter=small), ms.Gate(table.get, filter=small)
    for key in STORED:
        writer.add(key)
        table[key] = key.encode()
    assert reader.get_many(ASKED) == [reader.get(key) for key in ASKED] == expected(ASKED)
    assert reader.stats.skipped == 0
    if hasattr(small, "remove"):  # It has room again, and still lacks keys.
        small.remove_many(gone := STORED[:50])
        table = {key: value for key, value in table.items() if key not in gone}
    for copy in (
        small.copy(),
        ms.from_bytes(small.to_bytes()),
        pickle.loads(pickle.dumps(small)),
        getattr(ms, kind)(100) | small,
    ):
        assert ms.Gate(table.get, filter=copy).get_many(list(table)) == list(table.values())
    small.clear()
    gate = ms.Gate({}.get, filter=small)
    assert gate.get("absent") is None and gate.stats.skipped == 1


def test_a_shared_file_that_another_writer_filled_skips_nothing(tmp_path):
    table = dict.fromkeys(STORED, 1)
    with ms.BloomFilter.open(tmp_path / "f", 100) as a, ms.BloomFilter.open(tmp_path / "f") as b:
        reader = ms.Gate(table.get, filter=a)
        ms.Gate(table.get, filter=b).update(STORED)
        assert reader.get_many(STORED) == [1] * len(STORED)
    assert ms.Gate(table.get, filter=ms.load(tmp_path / "f")).get(STORED[-1]) == 1


@pytest.mark.system
def test_a_full_filter_in_redis_stops_the_write(port):
    with redis_server.client(port) as client, pytest.raises(ms.FilterFullError):
        ms.Gate({}.get, filter=RedisBloomFilter(client, "gate", 100)).update(STORED)


def test_what_could_give_a_wrong_answer_is_refused():
    for options in {}, {"keys": [], "filter": ms.BloomFilter(1)}:
        with pytest.raises(TypeError, match="must know what its store holds"):
            ms.Gate({}.get, **options)
    with pytest.raises(TypeError, match="never forgets"):
        ms.Gate({}.get, filter=ms.WindowFilter(10, window=1))
    with pytest.raises(TypeError, match="takes no more keys"):
        ms.Gate({}.get, filter=ms.FuseFilter(["a"])).add("b")
    with pytest.raises(ValueError, match="1 values for 2 keys"):
        ms.Gate({}.get, keys=["a", "b"], lookup_many=lambda keys: [1]).get_many(["a", "b"])
