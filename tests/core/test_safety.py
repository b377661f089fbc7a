"""Native code under abuse: it neither leaks, crashes nor hangs."""

import gc
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref
from contextlib import suppress
from itertools import repeat

import numpy as np
import pyarrow as pa
import pytest
from support.keys import AN_ID, Meddler
from support.processes import in_child

import maybeset as ms


def test_references_and_memory_do_not_leak():
    keys = ["é" * 2000, "x" * 50, b"x" * 50, 10**30, 10**15, ("a", (10**15,)), AN_ID, np.int8(7)]
    bad, array = 1.5, np.arange(2000)
    batches = [keys, [*keys, bad], [(keys[0], bad)], array, array.astype("U"), array.astype(object)]
    seen, small = ms.ScalableBloomFilter(initial_capacity=10), ms.BloomFilter(10)

    def work():
        for key in keys:
            seen.add(key), key in seen
        columns = pa.array(range(2000)), pa.chunked_array([["a"], [None, "b"]]), pa.array([1.5])
        for batch in (*batches, *columns, iter(keys)):
            for call in (seen.add_many, seen.contains_many, small.update):
                with suppress(TypeError, ValueError, ms.FilterFullError):
                    call(batch)
        seen.copy(), seen.to_bytes(), seen.clear()

    def counts():
        gc.collect()
        # The type cache keeps the names of attributes.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        watched = [*keys, *batches, bad, seen, small, type(seen)]
        return [*map(sys.getrefcount, watched), pa.total_allocated_bytes()]

    work()
    before, bools = counts(), sys.getrefcount(True) + sys.getrefcount(False)
    tracemalloc.start()
    work(), counts()  # Without the GIL, the collector keeps some memory of its own.
    settled = tracemalloc.get_traced_memory()[0]
    for _ in range(30):
        work()
    after, traced = counts(), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert after == before and traced - settled < 3000
    assert abs(sys.getrefcount(True) + sys.getrefcount(False) - bools) < 20


def test_a_dropped_filter_frees_its_memory_at_once():
    seen = ms.BloomFilter(10**6)
    seen.update(np.arange(5000))
    watched = weakref.ref(seen), weakref.ref(seen._layout.sections[1])
    del seen
    assert [watch() for watch in watched] == [None, None]


@pytest.mark.parametrize("call", ["update", "add_many", "contains_many"])
def test_a_list_may_change_during_its_batch(call):
    for change in (list.clear, lambda keys: keys.extend(map(str, range(5000)))):
        keys, seen = [f"key {n}" for n in range(3000)], ms.BloomFilter(10_000)
        keys.insert(1500, Meddler(lambda change=change, keys=keys: change(keys)))
        answers = getattr(seen, call)(keys)
        assert answers is None or len(answers) == (len(keys) or 1501)
        assert call == "contains_many" or "key 1499" in seen


def test_a_generator_may_use_the_filter_that_reads_it():
    seen = ms.ScalableBloomFilter(initial_capacity=10)
    seen.update(key for key in range(5000) if seen.add(-key) or seen.to_bytes())
    assert seen.contains_many(range(-4999, 5000)).all()


def test_a_buffer_cannot_be_resized_under_a_batch():
    memory, refusals = bytearray(8 * 5000), []

    class Resizing(ms.ScalableBloomFilter):
        def _make_room(self):
            with pytest.raises(BufferError) as refused:
                memory.clear()
            refusals.append(refused)
            super()._make_room()

    keys = np.frombuffer(memory, np.int64)
    keys[:] = range(5000)
    Resizing(initial_capacity=1000).update(keys)
    assert refusals


def test_every_use_after_close_raises():
    seen, other = ms.BloomFilter(100), ms.BloomFilter(100)
    with pytest.raises(ValueError, match="closed"):
        seen.update(["cat", Meddler(seen.close), "dog"])
    seen.close()
    for use in (
        lambda: seen.add("cat"),
        lambda: "cat" in seen,
        lambda: seen.update([]),
        lambda: seen.contains_many(np.arange(5000)),
        lambda: seen.estimated_count,
        lambda: other | seen,
        lambda: seen == other,
        *(seen.clear, seen.copy, seen.flush, seen.to_bytes),
    ):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert repr(seen) == "<closed BloomFilter>"


@pytest.mark.parametrize("shared", [False, True])
def test_a_fork_during_a_batch_or_a_union_gives_the_child_a_working_filter(shared, tmp_path):
    seen = ms.BloomFilter.open(tmp_path / "seen.mset", 10**6) if shared else ms.BloomFilter(10**6)
    keys, done = np.arange(500_000), threading.Event()
    seen.update(keys)

    def busy():
        while not done.is_set():
            seen.update(keys)
            seen.contains_many(keys, threads=2)
            seen.__ior__(seen)

    def child():
        seen.add("cat")
        assert seen.contains_many(keys).all() and "cat" in seen | seen

    worker = threading.Thread(target=busy)
    worker.start()
    try:
        for _ in range(8):
            in_child(child)
    finally:
        done.set()
        worker.join()
    assert ("cat" in seen) == shared


@pytest.mark.parametrize("call", ["update", "contains_many"])
@pytest.mark.parametrize("endless", [repeat("cat"), np.broadcast_to(7, 2 * 10**9)], ids=type)
def test_ctrl_c_stops_a_long_batch(call, endless):
    def interrupted():
        seen = ms.BloomFilter(100)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt) as stopped:
            getattr(seen, call)(endless)
        assert 0 < stopped.value.consumed < 10**9 and seen.add("dog")

    in_child(interrupted)


def test_ctrl_c_never_leaves_a_filter_locked():
    def interrupted():
        seen = ms.BloomFilter(100)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for attempt in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, (20 + attempt % 50) * 1e-6)
                while True:
                    seen.clear()
            except KeyboardInterrupt:
                pass
            assert seen.add(attempt)
            seen.clear()

    in_child(interrupted)


def test_the_interpreter_exits_under_a_daemon_thread_in_a_batch():
    code = """
import threading, time, numpy, maybeset
seen, keys = maybeset.BloomFilter(10**5), numpy.arange(10**5)
def work():
    while True:
        seen.update(keys)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.02)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
