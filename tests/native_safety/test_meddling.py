"""Whatever happens during a batch, no structure crashes or hangs. tests/core has BloomFilter's
finer points."""

import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
import pytest
from contract.each import KINDS, every_mutable
from support.keys import Meddler
from support.processes import in_child

import maybeset as ms
from maybeset._native import fuse
from maybeset.core.keys import hash_many
from maybeset.lsm.runs import SortedRun
from maybeset.storage.memory import allocate

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
KEYS = np.arange(3000)


@dataclass
class Batch:
    new: object
    method: str

    def bound(self):
        return getattr(self.new(), self.method)


def _batches():
    makers = {kind.name: partial(kind.holding, KEYS, 20_000) for kind in KINDS}
    makers["seen-set"] = lambda: ms.SeenSet(memory="100kB")
    makers["blocklist"] = lambda: ms.Blocklist.build(entries=["evil.example"])
    for name, new in makers.items():
        kind = ms.SeenSet if name == "seen-set" else type(new())
        for method in "update", "contains_many", "count_many", "allow_many":
            if hasattr(kind, method):
                yield pytest.param(Batch(new, method), id=f"{name}.{method}")
    yield pytest.param(Batch(lambda: ms, "FuseFilter"), id="fuse.build")


every_batch = pytest.mark.parametrize("batch", list(_batches()))


def interrupt_after(seconds, handler=signal.default_int_handler):
    signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


@every_batch
def test_a_list_may_change(batch):
    for change in list.clear, lambda keys: keys.extend(map(str, range(1500))):
        keys = [f"key{n}.example" for n in range(1500)]
        keys.insert(1100, Meddler(partial(change, keys)))
        answers = batch.bound()(keys)
        assert not isinstance(answers, np.ndarray) or len(answers) > 1100


@every_batch
def test_another_thread_may_resize_or_overwrite_the_keys(batch):
    memory, done, call = bytearray(8 * 3000), threading.Event(), batch.bound()
    texts = KEYS.astype("U8")

    def meddle():
        while not done.wait(0.0001):
            texts.view(np.uint32)[::3] ^= 0x10F000
            with suppress(BufferError):
                memory.extend(bytes(8))

    (thread := threading.Thread(target=meddle)).start()
    try:
        for _ in range(2):
            call(np.frombuffer(memory, np.int64)[:3000]), call(texts)
    finally:
        done.set()
        thread.join()
    memory.clear()  # No batch has kept the buffer.


@every_batch
def test_ctrl_c_stops_it(batch):
    def interrupted():
        call = batch.bound()
        for endless in repeat("cat.example"), np.broadcast_to(7, 10**8):
            interrupt_after(0.005)
            with pytest.raises(KeyboardInterrupt):
                call(endless)
        call(["dog.example"])

    in_child(interrupted)


@every_batch
def test_a_child_may_use_it_after_a_fork(batch):
    call, done = batch.bound(), threading.Event()
    of_seen_set = isinstance(getattr(call, "__self__", None), ms.SeenSet)

    def busy():
        while not done.is_set():
            call(KEYS)

    def child():
        # A child may not add to a SeenSet.
        with suppress(*(ms.MaybesetError,) * of_seen_set):
            call(KEYS)

    call(KEYS)
    (thread := threading.Thread(target=busy)).start()
    try:
        in_child(child), in_child(child)
    finally:
        done.set()
        thread.join()


def test_a_seen_set_may_be_closed_under_its_batches():
    seen = ms.SeenSet(memory="100kB")
    with pytest.raises(ValueError, match="closed"):
        seen.update([*range(9000), Meddler(seen.close), "dog"])
    for use in seen.update, seen.contains_many, seen.add, seen.__contains__:
        with pytest.raises(ValueError, match="closed"):
            use(b"cat" if use in (seen.add, seen.__contains__) else KEYS)
    seen = ms.SeenSet(memory="100kB")
    threading.Timer(0.01, seen.close).start()
    with pytest.raises(ValueError, match="closed"):
        seen.update(np.broadcast_to(7, 10**12))


def on_signal(handler):
    signal.signal(signal.SIGUSR1, lambda *_: handler())
    signal.raise_signal(signal.SIGUSR1)


@every_mutable
def test_a_signal_handler_is_refused_what_would_wait_for_its_own_thread(kind):
    def interrupted():
        structure = kind.holding(KEYS, 20_000)
        changes = [structure.clear, partial(kind.add, structure, "cat")]
        changes.append(partial(kind.update, structure, KEYS))
        for hold, refused in (
            (structure._reading, changes),
            (structure._writing, [*changes, structure.to_bytes]),
        ):
            for use in refused:
                with hold(), pytest.raises(RuntimeError, match="signal handler"):
                    on_signal(use)
        with structure._reading():
            on_signal(structure.to_bytes)
        assert all(kind.answers(structure, KEYS[:9]))

    in_child(interrupted)


def test_a_signal_handler_is_refused_a_seen_set_that_its_thread_is_changing():
    def interrupted():
        seen = ms.SeenSet(memory="1MB")
        uses = partial(seen.add, 1), seen.commit, lambda: seen.unseen(KEYS).__enter__()
        for use in uses:
            with seen._exclusive(), pytest.raises(RuntimeError, match="signal handler"):
                on_signal(use)
        assert seen.add(1)
        seen.close()

    in_child(interrupted)


def test_a_signal_handler_cannot_commit_in_the_middle_of_a_commit(monkeypatch):
    def interrupted():
        seen = ms.SeenSet(memory="1MB")
        seen.add("cat")
        monkeypatch.setattr(seen._place, "store", lambda _: on_signal(seen.commit))
        with pytest.raises(RuntimeError, match="signal handler"):
            seen.commit()
        monkeypatch.undo()
        seen.commit()
        assert not seen.stats.uncommitted
        seen.close()

    in_child(interrupted)


def test_ctrl_c_leaves_nothing_locked_even_while_it_is_handled():
    def interrupted():
        seen, one, other = ms.SeenSet(memory="1MB"), ms.BloomFilter(100), ms.BloomFilter(100)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for attempt in range(1500):
            use = [seen.__len__, one.clear, lambda: one == other][attempt % 3]
            try:
                signal.setitimer(signal.ITIMER_REAL, (20 + attempt % 50) * 1e-6)
                while True:
                    use()
            except KeyboardInterrupt:
                assert seen.add(attempt)
                one.clear(), other.clear()
        seen.close()

    in_child(interrupted)


def test_ctrl_c_stops_a_fuse_build_inside_a_step():
    def interrupted():
        hashes = hash_many(np.arange(1 << 16), None)
        for doubling in range(9):
            # Until the step is so long that it looks for signals.
            out = allocate((hashes := np.concatenate([hashes, hashes[::-1] + doubling])).nbytes)
            interrupt_after(0.001)
            with suppress(KeyboardInterrupt):
                fuse.arrange(hashes, out, 1)
                time.sleep(0)
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            if not out.view(np.uint64).all():
                return
        pytest.fail("each step ran to its end")

    in_child(interrupted)


def test_ctrl_c_stops_a_merge_and_loses_no_key(monkeypatch):
    def interrupted():
        seen, windows, write = ms.SeenSet(memory="100kB"), [], SortedRun.write

        def write_with_ctrl_c(path, count, values, fill, *rest):
            def fill_once(*arguments):
                windows.append(fill(*arguments))
                signal.raise_signal(signal.SIGINT)

            return write(path, count, values, fill_once if count > 10_000 else fill, *rest)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(SortedRun, "write", write_with_ctrl_c)
            seen.update(keys := np.arange(30_000))
        held = len(seen)
        assert windows == [True] and held > 10_000
        assert np.array_equal(seen.add_many(keys), keys >= held)
        seen.close()

    in_child(interrupted)
